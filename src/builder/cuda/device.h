// What choosing a kernel needs to know about a GPU.
#ifndef THIMBLE_BUILDER_CUDA_DEVICE_H
#define THIMBLE_BUILDER_CUDA_DEVICE_H

#include <stdbool.h>

typedef struct DeviceTraits {
    int architecture;
    int multiprocessors;
    int shared_bytes;       // the most that one block can opt in to
    bool has_tensor_cores;  // with mma.m16n8k16 and cp.async
    int products_per_clock; // FP16 multiply-adds that one multiprocessor sustains through mma
    bool has_clusters;
    bool has_wgmma;
} DeviceTraits;

// `multiprocessors` is 0 when only the architecture is known; a typical board is then assumed.
DeviceTraits device_traits(int architecture, int multiprocessors);

#endif
