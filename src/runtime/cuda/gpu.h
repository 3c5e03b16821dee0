// A CUDA context, which Thimble shares with the rest of the process.
#ifndef THIMBLE_RUNTIME_CUDA_GPU_H
#define THIMBLE_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/driver.h"

// A zeroed Gpu is detached. It stands for the CPU: entering and leaving it do nothing.
typedef struct Gpu {
    const CudaDriver *driver;
    int ordinal;
    CudaDevice device;
    CudaContext context;
    int version;           // of the driver
    int most_shared_bytes; // that a block can opt in to
    bool is_primary;
    bool is_counted; // as a user of the program's own context
} Gpu;

// Takes the thread's context if that is on this GPU, as the CUDA runtime does; else the primary
// one.
thimble_status gpu_attach(Gpu *gpu, int ordinal, const thimble_logger *logger,
                          thimble_error *error);
void gpu_detach(Gpu *gpu);
// The driver reserves a stack for every thread that the GPU can hold, which is half of an empty
// context on a large one. Our kernels use none, but another's recursion would overflow without it.
void gpu_give_back_stacks(const Gpu *gpu, const thimble_logger *logger);

static inline bool gpu_is_attached(const Gpu *gpu) {
    return gpu->context != NULL;
}

// Make the context current on this thread, and then put back whatever was.
thimble_status gpu_enter(const Gpu *gpu, thimble_error *error);
void gpu_leave(const Gpu *gpu);
// For cleaning up, which goes ahead even if the context cannot be entered.
bool gpu_enter_to_clean_up(const Gpu *gpu);
void gpu_leave_if(const Gpu *gpu, bool has_entered);

// Whether the caller's stream, which may be NULL, is being captured into a graph.
thimble_status gpu_check_capture(const Gpu *gpu, CudaStream stream, bool *is_capturing,
                                 thimble_error *error);

// Device memory in the current context, aligned to 256. Returns NULL on failure.
void *gpu_allocate(size_t bytes);
// The same for memory that the host uses too. A stream must borrow it before its kernels do.
void *gpu_allocate_managed(size_t bytes);
void gpu_free(void *memory);
// Lets the GPU copy straight to and from whole pages. Returns false where it cannot.
bool gpu_pin(void *memory, size_t bytes);
void gpu_unpin(void *memory);

#endif
