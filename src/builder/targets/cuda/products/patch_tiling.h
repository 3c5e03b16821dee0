// The tiles of kernels/conv_patch.cu: which there are, how they lie in shared memory, and their
// cost.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_PATCH_TILING_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_PATCH_TILING_H

#include "builder/targets/cuda/products/tiling.h"

enum {
    PATCH_WIDTH = 16
};

typedef struct PatchLayout {
    int slices;
    int patch_bytes;  // of one stage
    int filter_bytes; // likewise
    int filter_stages;
    int resident_blocks;
} PatchLayout;

// Those that fit the problem and the device, with no names or costs yet.
TilingList list_patch_tilings(Work *work, const Problem *problem, const DeviceTraits *device);
PatchLayout patch_layout(const Tiling *tile, const Problem *problem, const DeviceTraits *device);
// See estimate_clocks.
double estimate_patch_clocks(const Tiling *tile, const Problem *problem,
                             const DeviceTraits *device);

#endif
