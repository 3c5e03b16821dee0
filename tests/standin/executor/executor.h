// Runs a kernel that was built for the host. The driver's lock keeps it to one at a time.
#ifndef THIMBLE_STANDIN_EXECUTOR_H
#define THIMBLE_STANDIN_EXECUTOR_H

#include "base/status.h"
#include "device/machine.cuh"

enum {
    WARP_SIZE = 32,
    MOST_BLOCK_THREADS = 1024
};

typedef struct LaunchShape {
    unsigned blocks;
    unsigned threads;
    unsigned shared_bytes;
} LaunchShape;

// What a tensor map describes, in bytes. It has no padding, so that two can be compared whole.
typedef struct TiledTensor {
    uint64_t start;
    uint64_t extents[5];
    uint64_t strides[5];
    uint32_t box[5];
    int rank;
    // For im2col. The box is then a line, and has the steps along x and y.
    uint64_t pixels;
    int first_corner[2];
    int last_corner[2];
} TiledTensor;

void run_kernel(const HostKernel *kernel, LaunchShape shape, const unsigned long long *parameters,
                long long stack_limit);

// For what would crash a GPU, hang it or go unnoticed there. It names the running kernel, if there
// is one, and aborts: an error code could be mistaken for a refusal that the test expects.
_Noreturn void fault(const char *format, ...) PRINTF_LIKE(1);

#endif
