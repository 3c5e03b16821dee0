#include "ptx.cuh"

// The name comes from a macro, and the parameters are of every kind.
#define NAME scale

extern "C" __global__ void __launch_bounds__(64, 1)
    NAME(float *__restrict__ values, double factor, long long count, double addend) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) {
        values[index] = values[index] * (float)factor + (float)addend;
    }
}
