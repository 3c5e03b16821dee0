// Chooses the tile of a product on tensor cores. A pure function of the problem and the device.
#ifndef THIMBLE_BUILDER_CUDA_MMA_TILE_H
#define THIMBLE_BUILDER_CUDA_MMA_TILE_H

#include "builder/cuda/device.h"

#include <stdint.h>

typedef struct MmaProblem {
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool depth_is_fixed;
    bool right_runs_across;
    int64_t taps; // how often a convolution reads each input; 1 for a matmul
} MmaProblem;

typedef struct MmaTile {
    int m;
    int n;
    int k;
    int warps_m;
    int warps_n;
    int warps_k;
    int stages;
    int shared_bytes;
} MmaTile;

MmaTile choose_mma_tile(const MmaProblem *problem, const DeviceTraits *device);

#endif
