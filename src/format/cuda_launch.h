// The words of a launch step in a CUDA plan.
//
// A kernel's parameters are 8 bytes each: a pointer for each of the step's operands, then the Value
// of each size that follows the fixed words. A launch with an empty grid is skipped.
#ifndef THIMBLE_FORMAT_CUDA_LAUNCH_H
#define THIMBLE_FORMAT_CUDA_LAUNCH_H

#include <stdint.h>

enum {
    CUDA_WORD_KERNEL,       // an index into PlanTarget.kernels
    CUDA_WORD_BLOCKS,       // a SizeId; the grid has one dimension
    CUDA_WORD_THREADS,      // so has a block; beside it may be CUDA_STARTS_EARLY
    CUDA_WORD_SHARED_BYTES, // dynamic shared memory
    CUDA_FIXED_WORDS
};

enum {
    CUDA_MAX_PARAMETERS = 256,
    // The kernel may start before the one before it has ended, since it waits for that itself.
    CUDA_STARTS_EARLY = 1 << 16
};

static inline uint32_t cuda_block_threads(const uint32_t *words) {
    return words[CUDA_WORD_THREADS] & ~(uint32_t)CUDA_STARTS_EARLY;
}

#endif
