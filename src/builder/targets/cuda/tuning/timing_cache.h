// The fastest tiling of each problem that has been timed, as a text file that can be shared.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_TUNING_TIMING_CACHE_H
#define THIMBLE_BUILDER_TARGETS_CUDA_TUNING_TIMING_CACHE_H

#include "builder/ir/work.h"

typedef struct TimingEntry {
    int architecture;
    int multiprocessors;
    const char *problem;
    const char *tiling;
} TimingEntry;

typedef LIST(TimingEntry) TimingCache;

// With `path` NULL, or absent and `may_be_absent`, the cache is empty.
TimingCache timing_cache_read(Work *work, const char *path, bool may_be_absent);
void timing_cache_write(Work *work, const TimingCache *cache, const char *path);
// Drops other GPUs' timings. With `multiprocessors` 0, any GPU of the architecture will do.
void timing_cache_keep_device(TimingCache *cache, int architecture, int multiprocessors);
// Returns the name of the tiling that was added last, or NULL.
const char *timing_cache_find(const TimingCache *cache, const char *problem);

#endif
