// What a wheel has in place of each link to the library, since it can hold no links. It is not
// enough to depend on the library: an older glibc wants a symbol in the file that a program names.
#include <thimble/runtime.h>

#include <dlfcn.h>
#include <string.h>

static void *append_provider(const char *name, void *options, int value) {
    void *symbol = dlsym(RTLD_NEXT, name);
    void *(*append)(void *, int);
    memcpy(&append, &symbol, sizeof append);
    return append(options, value);
}

THIMBLE_API const void *OrtGetApiBase(void) {
    void *symbol = dlsym(RTLD_NEXT, __func__);
    const void *(*get)(void);
    memcpy(&get, &symbol, sizeof get);
    return get();
}

THIMBLE_API void *OrtSessionOptionsAppendExecutionProvider_CPU(void *options, int uses_arena) {
    return append_provider(__func__, options, uses_arena);
}

THIMBLE_API void *OrtSessionOptionsAppendExecutionProvider_CUDA(void *options, int gpu) {
    return append_provider(__func__, options, gpu);
}

THIMBLE_API void *OrtSessionOptionsAppendExecutionProvider_Tensorrt(void *options, int gpu) {
    return append_provider(__func__, options, gpu);
}
