// Allocators, this library's and the caller's.
#ifndef THIMBLE_LIBONNXRUNTIME_ALLOCATOR_H
#define THIMBLE_LIBONNXRUNTIME_ALLOCATOR_H

#include "memory_info.h"

enum {
    HOST_ALIGNMENT = 64 // which ONNX Runtime promises
};

// It lasts as long as the process.
OrtStatus *allocator_of(const OrtMemoryInfo *memory, OrtAllocator **allocator);
bool is_host_allocator(const OrtAllocator *allocator);

OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **memory);
// A copy that the caller frees with `allocator`.
OrtStatus *hand_out_text(OrtAllocator *allocator, const char *text, char **copy);

#endif
