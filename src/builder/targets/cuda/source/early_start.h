// What a kernel does while the one before it still runs, and when it lets the next one start.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_EARLY_START_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_EARLY_START_H

#include "builder/targets/cuda/source/kernel.h"

// Nothing in a run writes it.
bool is_resident_weight(const Tensor *tensor);
// The lines of the entry that come before any wait.
void append_early_work(Text *source, const Kernel *kernel, const KernelLaunch *launch);
// For CUDA_WORD_THREADS. `blocks` are those that are launched.
uint32_t early_start_flags(const Kernel *kernel, const KernelLaunch *launch, const Expr *blocks);

#endif
