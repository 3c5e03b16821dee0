// Copies to and from device memory.
#include "driver/state.h"

#include <string.h>

static CudaResult check_copy(CudaAddress device, const void *host, size_t bytes) {
    if (!host || (is_near_device_memory((uintptr_t)host) && !is_managed_range(host, bytes))) {
        return MISUSE(CUDA_INVALID_VALUE, "%p is not host memory", host);
    }
    return check_device_range(device, bytes);
}

CudaResult cuMemcpyHtoDAsync_v2(CudaAddress to, const void *from, size_t bytes, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    if (bytes == 0) {
        return CUDA_OK;
    }
    CHECK(check_copy(to, from, bytes));
    Operation operation = {.kind = OPERATION_COPY, .copy = {(void *)(uintptr_t)to, from, bytes}};
    // The real call has read pageable memory when it returns. A graph reads it at each launch, and
    // pinned memory is read only when the copy runs.
    if (!stream->capture && !is_pinned(from, bytes)) {
        operation.owned = memcpy(allocate(bytes, 1), from, bytes);
        operation.owned_bytes = bytes;
        operation.copy.from = NULL;
    }
    counts.bytes_to_device += (long long)bytes;
    return submit(stream, operation);
}

CudaResult cuMemcpyDtoHAsync_v2(void *to, CudaAddress from, size_t bytes, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    if (bytes == 0) {
        return CUDA_OK;
    }
    CHECK(check_copy(from, to, bytes));
    counts.bytes_to_host += (long long)bytes;
    Operation operation = {.kind = OPERATION_COPY, .copy = {to, (void *)(uintptr_t)from, bytes}};
    return submit(stream, operation);
}

CudaResult cuMemcpyDtoDAsync_v2(CudaAddress to, CudaAddress from, size_t bytes, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    if (bytes == 0) {
        return CUDA_OK;
    }
    CHECK(check_device_range(to, bytes));
    CHECK(check_device_range(from, bytes));
    Operation operation = {.kind = OPERATION_COPY,
                           .copy = {(void *)(uintptr_t)to, (void *)(uintptr_t)from, bytes}};
    return submit(stream, operation);
}

CudaResult cuMemcpy2DAsync_v2(const CudaRowCopy *copy, CudaStream stream) {
    if (copy->from.pitch < copy->row_bytes || copy->to.memory_type != CUDA_MEMORY_OF_DEVICE) {
        return CUDA_INVALID_VALUE;
    }
    for (size_t row = 0; row < copy->rows; row++) {
        CudaAddress to = copy->to.device + row * copy->to.pitch;
        size_t from = row * copy->from.pitch;
        CHECK(copy->from.memory_type == CUDA_MEMORY_OF_DEVICE
                  ? cuMemcpyDtoDAsync_v2(to, copy->from.device + from, copy->row_bytes, stream)
                  : cuMemcpyHtoDAsync_v2(to, (const char *)copy->from.host + from, copy->row_bytes,
                                         stream));
    }
    return CUDA_OK;
}

CudaResult cuMemsetD8Async(CudaAddress to, unsigned char value, size_t bytes, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    if (bytes == 0) {
        return CUDA_OK;
    }
    CHECK(check_device_range(to, bytes));
    Operation operation = {
        .kind = OPERATION_FILL, .copy = {(void *)(uintptr_t)to, NULL, bytes}, .fill = value};
    return submit(stream, operation);
}
