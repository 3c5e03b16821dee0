// Turns PTX into cubins with the driver's linker, for an NVRTC that cannot. That takes the very GPU
// that the code is for.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_LINKER_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_LINKER_H

#include "builder/ir/work.h"
#include "builder/targets/cuda/compiler/kernel_cache.h"

enum {
    LINK_LOG_CAPACITY = 4096
};

typedef struct Linker Linker;

// Holds a CUDA context on that GPU until the Work ends.
Linker *linker_open(Work *work, int gpu);
// On any thread. Returns the kernel with its cubin and its PTX, or NULL. `log` gets the assembler's
// report, or the reason.
CompiledKernel *linker_link(const Linker *linker, const CompiledKernel *only_ptx,
                            char log[LINK_LOG_CAPACITY]);

#endif
