// The words of a launch step in a CUDA plan.
//
// A kernel's parameters are 8 bytes each: a pointer for each of the step's operands, then the Value
// of each size that follows the fixed words. The last sizes may instead describe tensor maps, which
// are then the last parameters. A launch with an empty grid is skipped.
#ifndef THIMBLE_FORMAT_CUDA_LAUNCH_H
#define THIMBLE_FORMAT_CUDA_LAUNCH_H

#include <stdint.h>

enum {
    CUDA_WORD_KERNEL,       // an index into PlanTarget.kernels
    CUDA_WORD_BLOCKS,       // a SizeId; the grid has one dimension
    CUDA_WORD_THREADS,      // so has a block; the flags below are beside it
    CUDA_WORD_SHARED_BYTES, // dynamic shared memory
    CUDA_FIXED_WORDS
};

enum {
    CUDA_MAX_PARAMETERS = 256,
    // The kernel may start before the one before it has ended, since it waits for that itself.
    CUDA_STARTS_EARLY = 1 << 16,
    // Its blocks share out the work among themselves, so one for each multiprocessor is enough.
    CUDA_IS_PERSISTENT = 1 << 17,
    // Its blocks may be given more shared memory than they use, to spread them evenly.
    CUDA_SPREADS = 1 << 18,
    CUDA_ONE_MAP = 1 << 19, // times the number of tensor maps
    CUDA_MAX_MAPS = 2
};

// The sizes of a tensor map, in bytes. A box lands in shared memory in swizzled lines of 128.
enum {
    CUDA_MAP_MAX_RANK = 5,
    CUDA_MAP_OPERAND = 0, // its position among the step's
    CUDA_MAP_OFFSET,
    CUDA_MAP_RANK,
    CUDA_MAP_EXTENTS, // innermost first, as are the others
    CUDA_MAP_STRIDES = CUDA_MAP_EXTENTS + CUDA_MAP_MAX_RANK,
    CUDA_MAP_BOX = CUDA_MAP_STRIDES + CUDA_MAP_MAX_RANK,
    // If this is not 0, a box has that many pixels of an image with four axes (im2col). They lie
    // between two corners, and the box's second and third sizes are the steps from one to the next.
    CUDA_MAP_PIXELS = CUDA_MAP_BOX + CUDA_MAP_MAX_RANK,
    CUDA_MAP_CORNERS, // x and y of the first from the image's first, then of the last from its last
    CUDA_MAP_WORDS = CUDA_MAP_CORNERS + 4
};

static inline uint32_t cuda_block_threads(const uint32_t *words) {
    return words[CUDA_WORD_THREADS] % CUDA_STARTS_EARLY;
}

static inline uint32_t cuda_map_count(const uint32_t *words) {
    return words[CUDA_WORD_THREADS] / CUDA_ONE_MAP;
}

#endif
