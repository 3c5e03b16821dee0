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
    int most_bytes; // of shared memory that it may take; 0 if the block has nothing else there by
                    // then
} ImageTiles;

// Adds what kernels/statistics.cuh needs, to a kernel of the node that is being lowered. Returns
// the bytes of shared memory that the block must have for that, or `shared_bytes` if it is more.
int emit_statistics(Kernel *kernel, const ImageTiles *tiles, int shared_bytes);

// Any map. At the sizes at which its producer has left totals for it, it only joins those.
void lower_with_statistics(const Lowering *lowering, const Node *map);
// If there are totals at all sizes, gives a map with the same outputs that reads only those.
bool find_only_join(const Lowering *lowering, const Node *map, Node *join);

#endif
