// Compiled kernels on disk, a file for each, named by a digest of all that went into it.
//
// Processes share a directory without locks: an entry appears by rename, and one that is damaged
// counts as absent. Any of it may be deleted at any time.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_KERNEL_CACHE_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_KERNEL_CACHE_H

#include "base/status.h"
#include "builder/support/sha256.h"

// One block of host memory, which is also the content of its file.
typedef struct CompiledKernel {
    Digest checksum; // of the key and everything below
    uint64_t cubin_size;
    uint64_t ptx_size;
    int32_t registers;
    int32_t stack_bytes;
    int32_t spilled_bytes;
    int32_t unused; // keeps the code aligned
    char code[];    // the cubin, then the PTX
} CompiledKernel;

// Returns NULL when there is no memory. The caller fills it in, and frees it with host_release.
CompiledKernel *compiled_kernel_create(size_t cubin_size, size_t ptx_size);

// Returns NULL if there is no sound entry.
CompiledKernel *kernel_cache_load(const char *directory, const Digest *key);
// Sets the checksum.
thimble_status kernel_cache_store(const char *directory, const Digest *key, CompiledKernel *kernel,
                                  thimble_error *error);

#endif
