// Compiles CUDA source with NVRTC: in parallel, and through a cache keyed by content.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_COMPILER_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_COMPILER_H

#include "builder/ir/work.h"
#include "builder/targets/cuda/device.h"

// A file of kernels/, which the build embeds in the library. Sources include them by name.
typedef struct KernelFile {
    const char *name;
    const char *text;
} KernelFile;

extern const KernelFile KERNEL_FILES[];
extern const int KERNEL_FILE_COUNT;

typedef struct CompileJob {
    const char *name; // for messages
    const char *source;
    const char *layer; // for messages too: the first that launches it, or NULL
    // It has instructions that later GPUs lack, so it is compiled for the likes of sm_90a.
    bool is_architecture_specific;

    // The results, which last as long as the Work. Code that the driver could not load is empty.
    const void *cubin;
    size_t cubin_size;
    const char *ptx;
    size_t ptx_size; // with its terminating zero
    int registers;   // for each thread
    int stack_bytes; // spills included; anything but 0 is also logged as a warning
} CompileJob;

// Whether an NVRTC that can compile for the GPU is installed. If not, says what to install.
thimble_status cuda_compiler_check(GpuChoice gpu, thimble_error *error);

// `cache_directory` may be NULL. Returns the compiler's version: 13000 for NVRTC 13.0.
int cuda_compile(Work *work, GpuChoice gpu, const char *cache_directory, CompileJob *jobs,
                 int job_count);

#endif
