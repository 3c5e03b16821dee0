#include "ptx.cuh"

// Each block sums a row of blockDim.x numbers. Warps with nothing more to do return early.
extern "C" __global__ void __launch_bounds__(1024, 1) row_sums(const float *rows, float *sums) {
    float *partial = (float *)shared_memory();
    float sum = __ldg(&rows[blockIdx.x * blockDim.x + threadIdx.x]);
    for (int mask = 16; mask > 0; mask /= 2) {
        sum += __uint_as_float(exchange_in_warp(__float_as_uint(sum), mask));
    }
    if (threadIdx.x % 32 == 7) {
        partial[threadIdx.x / 32] = sum;
    }
    block_barrier();
    if (threadIdx.x >= 32) {
        return;
    }
    float total = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
    for (int mask = 16; mask > 0; mask /= 2) {
        total += __uint_as_float(exchange_in_warp(__float_as_uint(total), mask));
    }
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = total;
    }
}
