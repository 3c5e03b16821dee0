// Confines a program to some of the first GPU's multiprocessors, in a green context (CUDA 12.4).
//
//     LD_PRELOAD=libslice.so SLICE_MULTIPROCESSORS=8 thimble bench ENGINE
//
// Thimble builds for the context that is current, and makes its streams there.
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WITH_DEFAULT_STREAM = 1
};

static void require(int is_met, const char *subject) {
    if (!is_met) {
        fprintf(stderr, "no slice of the GPU: %s failed\n", subject);
        exit(EXIT_FAILURE);
    }
}

static void *find(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = driver ? dlsym(driver, name) : NULL;
    require(function != NULL, name);
    return function;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the second argument is a parameter list.
#define CALL(name, types, ...) require(((int(*) types)find(#name))(__VA_ARGS__) == 0, #name)

__attribute__((constructor)) static void enter_slice(void) {
    const char *setting = getenv("SLICE_MULTIPROCESSORS");
    unsigned wanted = setting ? (unsigned)strtoul(setting, NULL, 10) : 0;
    unsetenv("LD_PRELOAD"); // the compiler's processes need no GPU

    int device = 0;
    unsigned slices = 1;
    CudaResource whole = {0};
    CudaResource slice = {0};
    void *description = NULL;
    void *green = NULL;
    void *context = NULL;
    CALL(cuInit, (unsigned), 0);
    CALL(cuDeviceGet, (int *, int), &device, 0);
    CALL(cuDeviceGetDevResource, (int, CudaResource *, int), device, &whole,
         CUDA_RESOURCE_MULTIPROCESSORS);
    CALL(cuDevSmResourceSplitByCount,
         (CudaResource *, unsigned *, CudaResource *, CudaResource *, unsigned, unsigned), &slice,
         &slices, &whole, NULL, 0, wanted);
    require(slice.multiprocessors == wanted, "getting exactly SLICE_MULTIPROCESSORS");
    CALL(cuDevResourceGenerateDesc, (void **, CudaResource *, unsigned), &description, &slice, 1);
    CALL(cuGreenCtxCreate, (void **, void *, int, unsigned), &green, description, device,
         WITH_DEFAULT_STREAM);
    CALL(cuCtxFromGreenCtx, (void **, void *), &context, green);
    CALL(cuCtxSetCurrent, (void *), context);
}
