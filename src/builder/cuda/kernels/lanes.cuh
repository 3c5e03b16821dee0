// A warp's sums. Of every 16 x 8, a lane has two neighbouring columns, in two rows that are 8
// apart. Given, for a product of bytes: LEFT_IS_SIGNED.
#ifndef THIMBLE_LANES_CUH
#define THIMBLE_LANES_CUH

#include "ptx.cuh"

#ifdef LEFT_IS_SIGNED
typedef int Total;
#else
typedef float Total;
#endif

#if __CUDA_ARCH__ >= 750

DEVICE void add_matrix_product(Total *sums, const unsigned *left, const unsigned *right) {
#ifdef LEFT_IS_SIGNED
    multiply_byte_matrices<LEFT_IS_SIGNED>(sums, left, right);
#else
    multiply_matrices(sums, left, right);
#endif
}

#endif

#if defined(USES_FLOATS) || defined(USES_BYTE_DOTS) || defined(USES_HALF_PAIRS) ||                 \
    defined(USES_QUADS)

// As Volta's tensor cores have it. It suits plain arithmetic too: shared memory serves a warp's
// wide reads in half the time when the lanes that want the same line are one or two apart.
DEVICE unsigned row_of_lane() {
    return (threadIdx.x & 1) | (threadIdx.x >> 3 & 2) | (threadIdx.x >> 1 & 4);
}

DEVICE unsigned pair_of_lane() {
    return threadIdx.x / 2 % 4;
}

#else

DEVICE unsigned row_of_lane() {
    return threadIdx.x % 32 / 4;
}

DEVICE unsigned pair_of_lane() {
    return threadIdx.x % 4;
}

#endif

#endif
