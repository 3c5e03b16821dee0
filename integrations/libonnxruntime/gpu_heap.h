// Device and pinned memory for values. A run makes new outputs each time, and the driver is slow to
// allocate and waits to free, so blocks are used again. Any thread may call these.
#ifndef THIMBLE_LIBONNXRUNTIME_GPU_HEAP_H
#define THIMBLE_LIBONNXRUNTIME_GPU_HEAP_H

#include "memory_info.h"

#include <thimble/device.h>

enum {
    MOST_GPUS = 64
};

// The GPU stays open, with its spare blocks, while it is held or has a block in use.
OrtStatus *gpu_hold(int ordinal, const thimble_gpu **gpu);
void gpu_let_go(int ordinal);

OrtStatus *gpu_heap_take(const OrtMemoryInfo *where, size_t bytes, void **memory);
void gpu_heap_give_back(int ordinal, void *memory);

// Between any two places. It is complete on return.
OrtStatus *copy_bytes(void *to, const OrtMemoryInfo *to_memory, const void *from,
                      const OrtMemoryInfo *from_memory, size_t bytes);

#endif
