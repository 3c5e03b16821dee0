// Where a tensor's bytes are.
#ifndef THIMBLE_LIBONNXRUNTIME_MEMORY_INFO_H
#define THIMBLE_LIBONNXRUNTIME_MEMORY_INFO_H

#include "status.h"

enum {
    NVIDIA_VENDOR_ID = 0x10de
};

typedef enum MemoryPlace {
    PLACE_HOST,
    PLACE_PINNED,
    PLACE_DEVICE
} MemoryPlace;

struct OrtMemoryInfo {
    MemoryPlace place;
    int gpu;
    char name[32];
    // These are only given back.
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
};

extern const OrtMemoryInfo HOST_MEMORY;

// As ONNX Runtime's own providers describe it.
OrtMemoryInfo memory_at(MemoryPlace place, int gpu);

#endif
