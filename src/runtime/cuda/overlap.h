// How a kernel that starts early shares the multiprocessors with the kernels around it.
#ifndef THIMBLE_RUNTIME_CUDA_OVERLAP_H
#define THIMBLE_RUNTIME_CUDA_OVERLAP_H

#include "runtime/cuda/gpu.h"

typedef struct Overlap {
    bool starts_early;
    bool leaves_room;      // its multiprocessors are to have all the shared memory that they can
    unsigned shared_bytes; // to launch it with, which may be more than it uses
} Overlap;

// `words` are those of a launch step.
Overlap plan_overlap(const Gpu *gpu, const uint32_t *words, int64_t blocks_for_each);
// The most that it is launched with, for any grid.
unsigned most_shared_bytes_of(const Gpu *gpu, const uint32_t *words);

#endif
