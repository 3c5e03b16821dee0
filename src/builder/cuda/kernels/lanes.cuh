// Of every 16 x 8 sums, a lane has two neighbouring columns, in two rows that are 8 apart.
#ifndef THIMBLE_LANES_CUH
#define THIMBLE_LANES_CUH

#include "ptx.cuh"

#if defined(USES_FLOATS) || defined(USES_HALF_PAIRS) || defined(USES_QUADS)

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
