// A warp's sums. Of every 16 x 8, a lane has two neighbouring columns, in two rows that are 8
// apart.
#ifndef THIMBLE_LANES_CUH
#define THIMBLE_LANES_CUH

#include "body.cuh"

// Args has IS_INT8, which says that both operands are 8-bit integers.
template <class Args> using Accumulator = Either<Args::IS_INT8, int, float>;

// As the tensor cores have it from Turing on.
struct MmaLanes {
    DEVICE unsigned row() {
        return threadIdx.x % 32 / 4;
    }
    DEVICE unsigned pair() {
        return threadIdx.x % 4;
    }
};

// As Volta's tensor cores have it. It suits plain arithmetic too: shared memory serves a warp's
// wide reads in half the time when the lanes that want the same line are one or two apart.
struct VoltaLanes {
    DEVICE unsigned row() {
        return (threadIdx.x & 1) | (threadIdx.x >> 3 & 2) | (threadIdx.x >> 1 & 4);
    }
    DEVICE unsigned pair() {
        return threadIdx.x / 2 % 4;
    }
};

// Adds both halves of each pair to its sum. Returns false, and adds none, if one is not finite.
template <int STRIPS, int BLOCKS>
DEVICE bool add_pairs_if_finite(float (*sums)[BLOCKS][4], unsigned (*pairs)[BLOCKS][4]) {
    unsigned zero_if_finite = 0;
#pragma unroll
    for (int i = 0; i < STRIPS * BLOCKS * 4; i++) {
        zero_if_finite =
            multiply_add_halves(pairs[i / 4 / BLOCKS][i / 4 % BLOCKS][i % 4], 0, zero_if_finite);
    }
    if (zero_if_finite != 0) {
        return false;
    }
#pragma unroll
    for (int i = 0; i < STRIPS * BLOCKS * 4; i++) {
        const unsigned pair = pairs[i / 4 / BLOCKS][i / 4 % BLOCKS][i % 4];
        sums[i / 4 / BLOCKS][i / 4 % BLOCKS][i % 4] += half_in(pair, 0) + half_in(pair, 1);
    }
    return true;
}

#if __CUDA_ARCH__ >= 750

template <bool LEFT_IS_SIGNED>
DEVICE void add_matrix_product(float *sums, const unsigned *left, const unsigned *right) {
    multiply_matrices(sums, left, right);
}

template <bool LEFT_IS_SIGNED>
DEVICE void add_matrix_product(int *sums, const unsigned *left, const unsigned *right) {
    multiply_int8_matrices<LEFT_IS_SIGNED>(sums, left, right);
}

#endif

#endif
