// The calls of libcudart that Polygraphy makes, over the driver, for use on the stand-in GPU.
#include <stddef.h>

enum {
    HOST_TO_DEVICE = 1,
    DEVICE_TO_HOST = 2,
    INVALID_VALUE = 1
};

int cuMemAlloc_v2(void **address, size_t bytes);
int cuMemFree_v2(void *address);
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream);
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamDestroy_v2(void *stream);
int cuStreamSynchronize(void *stream);

int cudaMalloc(void **address, size_t bytes) {
    return cuMemAlloc_v2(address, bytes);
}

int cudaFree(void *address) {
    return cuMemFree_v2(address);
}

int cudaStreamCreate(void **stream) {
    return cuStreamCreate(stream, 0);
}

int cudaStreamDestroy(void *stream) {
    return cuStreamDestroy_v2(stream);
}

int cudaStreamSynchronize(void *stream) {
    return cuStreamSynchronize(stream);
}

int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *stream) {
    if (kind == HOST_TO_DEVICE) {
        return cuMemcpyHtoDAsync_v2(to, from, bytes, stream);
    }
    return kind == DEVICE_TO_HOST ? cuMemcpyDtoHAsync_v2(to, from, bytes, stream) : INVALID_VALUE;
}

int cudaMemcpy(void *to, const void *from, size_t bytes, int kind) {
    int result = cudaMemcpyAsync(to, from, bytes, kind, NULL);
    return result ? result : cuStreamSynchronize(NULL);
}
