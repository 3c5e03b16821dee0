// Pinned host memory: copies read it only when they run, and kernels can use it if it is mapped.
#include "driver/state.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOT_SUPPORTED = 801
};

typedef struct PinnedRange {
    struct PinnedRange *next;
    uintptr_t begin;
    uintptr_t end;
    bool is_mapped;
    bool is_drivers; // allocated, and not registered
} PinnedRange;

static PinnedRange *pinned_ranges;

static PinnedRange **find_pinned(uintptr_t begin, size_t bytes) {
    PinnedRange **link = &pinned_ranges;
    while (*link && (begin >= (*link)->end || begin + bytes <= (*link)->begin)) {
        link = &(*link)->next;
    }
    return link;
}

bool is_pinned(const void *memory, size_t bytes) {
    return *find_pinned((uintptr_t)memory, bytes) != NULL;
}

bool is_mapped_for_kernels(CudaAddress address) {
    const PinnedRange *range = *find_pinned(address, 1);
    return range && range->is_mapped;
}

static void pin(const void *memory, size_t bytes, unsigned flags, bool is_drivers) {
    PinnedRange *range = allocate(1, sizeof *range);
    *range = (PinnedRange){pinned_ranges, (uintptr_t)memory, (uintptr_t)memory + bytes,
                           flags & CUDA_HOST_MAPPED, is_drivers};
    pinned_ranges = range;
    counts.pinned_bytes += (long long)bytes;
}

static CudaResult unpin(void *memory, bool is_drivers) {
    PinnedRange **link = find_pinned((uintptr_t)memory, 1);
    PinnedRange *range = *link;
    if (!range || range->begin != (uintptr_t)memory || range->is_drivers != is_drivers) {
        return MISUSE(CUDA_INVALID_VALUE, "%p was not %s", memory,
                      is_drivers ? "allocated" : "registered");
    }
    *link = range->next;
    counts.pinned_bytes -= (long long)(range->end - range->begin);
    free(range);
    return CUDA_OK;
}

CudaResult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_no_strict_capture());
    if (device_architecture() == 53 || device_architecture() == 62) {
        return NOT_SUPPORTED;
    }
    if (bytes == 0 || flags & ~(unsigned)CUDA_HOST_MAPPED || is_pinned(memory, bytes)) {
        return MISUSE(CUDA_INVALID_VALUE, "%zu bytes at %p cannot be registered", bytes, memory);
    }
    pin(memory, bytes, flags, false);
    return CUDA_OK;
}

CudaResult cuMemHostUnregister(void *memory) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    return unpin(memory, false);
}

CudaResult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_no_strict_capture());
    if (bytes == 0) {
        return MISUSE(CUDA_INVALID_VALUE, "an allocation cannot be empty");
    }
    *memory = memset(allocate(bytes, 1), 0xff, bytes);
    pin(*memory, bytes, flags, true);
    return CUDA_OK;
}

CudaResult cuMemFreeHost(void *memory) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    CHECK(check_no_strict_capture());
    run_all_streams(); // as the real call does
    CHECK(unpin(memory, true));
    free(memory);
    return CUDA_OK;
}

CudaResult cuMemHostGetDevicePointer_v2(CudaAddress *address, void *memory, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags != 0 || !is_mapped_for_kernels((uintptr_t)memory)) {
        return MISUSE(CUDA_INVALID_VALUE, "%p is not mapped", memory);
    }
    *address = (uintptr_t)memory;
    return CUDA_OK;
}
