// Where no profile bounds a GEMM's rows, its tile was chosen for a guess. This finds the tiles for
// far fewer and far more rows, and where they take over.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_OTHER_SIZES_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_OTHER_SIZES_H

#include "builder/targets/cuda/products/tiling.h"

typedef struct OtherSize {
    Problem problem;
    Tiling tile;
    int64_t rows; // over the whole batch, from which on `tile` is the better one
} OtherSize;

// Returns false unless another tile is so much faster than `usual` that it is worth compiling.
bool find_other_size(Work *work, const Problem *problem, const Tiling *usual,
                     const DeviceTraits *device, bool is_larger, OtherSize *other);

#endif
