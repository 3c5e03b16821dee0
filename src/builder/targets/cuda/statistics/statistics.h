// Statistics that are gathered where their tensor is computed. Each block of the producer leaves
// the totals of its tile, and the reduction that follows only joins those.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_STATISTICS_STATISTICS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_STATISTICS_STATISTICS_H

#include "builder/targets/cuda/source/kernel.h"
#include "builder/targets/cuda/statistics/channel_reduction.h"

// How a kernel's blocks divide the images that it stores.
typedef struct ImageTiles {
    Images images;
    // A rectangle of the last two axes. With a height of 0, a run of a GEMM's rows, which goes on
    // from one image into the next.
    int height;
    int width;
    int channels;
    int64_t channel_step; // every tile's first channel is a multiple of this
    int threads;
} ImageTiles;

// Adds what kernels/statistics.cuh needs, to a kernel of the node that is being lowered. Returns
// the bytes of shared memory that the block must have for that, or `shared_bytes` if it is more.
int emit_statistics(Kernel *kernel, const ImageTiles *tiles, int shared_bytes);

// Adds the launches that finish a reduction from its producer's totals. Returns the sizes at which
// there are such, and the map needs no other launch.
const Expr *join_statistics(const Lowering *lowering, const Node *map);

#endif
