// A program's own kernel, whose need for stack the driver cannot know.
#include "ptx.cuh"

__device__ __noinline__ long long nth(long long n) {
    return n < 2 ? n : nth(n - 1) + nth(n - 2);
}

extern "C" __global__ void __launch_bounds__(32, 1) fibonacci(long long *results, long long n) {
    results[threadIdx.x] = nth(n);
}
