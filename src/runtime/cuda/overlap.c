#include "runtime/cuda/overlap.h"

#include "format/cuda_launch.h"

// For each multiprocessor. They were measured on an H100.
enum {
    MOST_SPREAD_BLOCKS = 4,
    LEAST_SPREAD_BYTES = 16 << 10, // blocks with less are over too soon for their places to matter
    MOST_THREADS_IN_SHORT_LAUNCH = 512
};

enum {
    RESERVED_BYTES = 1024, // of shared memory, for each block
    FIRST_WITH_EDGES = 12030,
    FIRST_WITH_SHARED_PERCENT = 12080
};

static bool starts_early(const Gpu *gpu, const uint32_t *words) {
    return words[CUDA_WORD_THREADS] & CUDA_STARTS_EARLY && gpu->version >= FIRST_WITH_EDGES &&
           gpu->driver->cuGraphAddDependencies_v2 && gpu->driver->cuLaunchKernelEx;
}

// Early blocks go wherever there is room, so they pile up on the multiprocessors that the kernel
// before leaves free, while the others then idle. With this much, one more block does not fit.
static unsigned spreading_bytes(const Gpu *gpu, const uint32_t *words, int64_t blocks_for_each) {
    unsigned used = words[CUDA_WORD_SHARED_BYTES];
    if (blocks_for_each > MOST_SPREAD_BLOCKS || used * blocks_for_each < LEAST_SPREAD_BYTES) {
        return used;
    }
    unsigned all = (unsigned)gpu->most_shared_bytes + RESERVED_BYTES;
    unsigned share = all / ((unsigned)blocks_for_each + 1) / RESERVED_BYTES * RESERVED_BYTES;
    return share > used ? share : used;
}

Overlap plan_overlap(const Gpu *gpu, const uint32_t *words, int64_t blocks_for_each) {
    Overlap overlap = {starts_early(gpu, words), false, words[CUDA_WORD_SHARED_BYTES]};
    if (overlap.starts_early && words[CUDA_WORD_THREADS] & CUDA_SPREADS) {
        overlap.shared_bytes = spreading_bytes(gpu, words, blocks_for_each);
        // Only an idle multiprocessor can turn its L1 cache into shared memory for the next kernel.
        // A long launch has more use for the cache.
        overlap.leaves_room =
            gpu->version >= FIRST_WITH_SHARED_PERCENT &&
            blocks_for_each * cuda_block_threads(words) <= MOST_THREADS_IN_SHORT_LAUNCH;
    }
    return overlap;
}

unsigned most_shared_bytes_of(const Gpu *gpu, const uint32_t *words) {
    unsigned most = 0;
    for (int blocks = 1; blocks <= MOST_SPREAD_BLOCKS; blocks++) {
        unsigned bytes = plan_overlap(gpu, words, blocks).shared_bytes;
        most = bytes > most ? bytes : most;
    }
    return most;
}
