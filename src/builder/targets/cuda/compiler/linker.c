#include "builder/targets/cuda/compiler/linker.h"

#include <stdio.h>
#include <string.h>
#include <thimble/device.h>

struct Linker {
    thimble_gpu *gpu;
};

static void close_gpu(void *linker) {
    thimble_gpu_close(((Linker *)linker)->gpu);
}

Linker *linker_open(Work *work, int gpu) {
    Linker *linker = WORK_NEW(work, Linker, 1);
    work_defer(work, close_gpu, linker);
    thimble_error why;
    if (thimble_gpu_open(gpu, &linker->gpu, &why) != THIMBLE_OK) {
        work_fail(work, THIMBLE_ERROR_DEVICE,
                  "could not start the driver's linker, which this NVRTC needs to make cubins: %s",
                  why.message);
    }
    return linker;
}

typedef struct Linking {
    const CompiledKernel *source;
    CompiledKernel *kernel;
    char *log;
} Linking;

static void take_cubin(void *user, const void *cubin, size_t size, const char *report) {
    Linking *linking = user;
    const CompiledKernel *source = linking->source;
    linking->kernel = compiled_kernel_create(size, source->ptx_size);
    if (linking->kernel) {
        memcpy(linking->kernel->code, cubin, size);
        memcpy(linking->kernel->code + size, source->code, source->ptx_size);
    }
    snprintf(linking->log, LINK_LOG_CAPACITY, "%s", linking->kernel ? report : "out of memory");
}

CompiledKernel *linker_link(const Linker *linker, const CompiledKernel *only_ptx,
                            char log[LINK_LOG_CAPACITY]) {
    Linking linking = {only_ptx, NULL, log};
    thimble_error why;
    if (thimble_gpu_assemble(linker->gpu, (const char *)only_ptx->code, take_cubin, &linking,
                             &why) != THIMBLE_OK) {
        snprintf(log, LINK_LOG_CAPACITY, "%s", why.message);
    }
    return linking.kernel;
}
