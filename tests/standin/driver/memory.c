// Device memory, and copies to and from it.
#include "driver/state.h"

#include "executor/guarded.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEVICE_ALIGNMENT = 256,
    NOT_SUPPORTED = 801
};

typedef struct Allocation {
    struct Allocation *next;
    CudaContext context;
    Guarded memory;
    bool is_managed;
    bool is_with_host; // only of managed memory; kernels then cannot touch it
} Allocation;

static Allocation *allocations;

void allow_device_access(bool is_allowed) {
    for (const Allocation *each = allocations; each; each = each->next) {
        guarded_allow_access(&each->memory, is_allowed != each->is_with_host);
    }
}

bool is_near_device_memory(CudaAddress address) {
    for (const Allocation *each = allocations; each; each = each->next) {
        uintptr_t start = (uintptr_t)each->memory.pages - GUARD_BYTES;
        if (address - start < GUARD_BYTES + each->memory.page_bytes + GUARD_BYTES) {
            return true;
        }
    }
    return false;
}

size_t live_bytes_of(CudaContext context) {
    size_t bytes = 0;
    for (const Allocation *each = allocations; each; each = each->next) {
        if (!context || each->context == context) {
            bytes += each->memory.size;
        }
    }
    return bytes;
}

static size_t available_bytes(void) {
    size_t used = live_bytes_of(current_context());
    return used < device_memory_bytes() ? device_memory_bytes() - used : 0;
}

CudaResult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    *free_bytes = available_bytes();
    *total_bytes = device_memory_bytes();
    return CUDA_OK;
}

static CudaResult add_allocation(CudaAddress *address, size_t bytes, bool is_managed) {
    CHECK(check_no_strict_capture());
    if (bytes == 0) {
        return MISUSE(CUDA_INVALID_VALUE, "an allocation cannot be empty");
    }
    Guarded memory;
    if (bytes > available_bytes() || !guarded_create(&memory, bytes, DEVICE_ALIGNMENT)) {
        return CUDA_OUT_OF_MEMORY;
    }
    guarded_allow_access(&memory, is_managed);
    Allocation *allocation = allocate(1, sizeof *allocation);
    *allocation = (Allocation){allocations, current_context(), memory, is_managed, is_managed};
    allocations = allocation;

    counts.allocations++;
    counts.live_allocations++;
    counts.live_bytes += (long long)bytes;
    if (counts.live_bytes > counts.peak_bytes) {
        counts.peak_bytes = counts.live_bytes;
    }
    *address = (uintptr_t)memory.bytes;
    return CUDA_OK;
}

CudaResult cuMemAlloc_v2(CudaAddress *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return add_allocation(address, bytes, false);
}

// As on a Jetson, where the host and the GPU cannot use it at the same time.
CudaResult cuMemAllocManaged(CudaAddress *address, size_t bytes, unsigned attachment) {
    ENTER(NEEDS_CONTEXT);
    if (attachment != CUDA_ATTACH_TO_HOST) {
        return MISUSE(CUDA_INVALID_VALUE, "any other context's kernel would lock the host out");
    }
    return add_allocation(address, bytes, true);
}

// It counts as releasing, since a caller has no other way to get its memory back.
CudaResult cuStreamAttachMemAsync(CudaStream stream, CudaAddress address, size_t bytes,
                                  unsigned attachment) {
    ENTER(NEEDS_CONTEXT | (attachment == CUDA_ATTACH_TO_HOST ? RELEASES : 0));
    Allocation *allocation = allocations;
    while (allocation && (uintptr_t)allocation->memory.bytes != address) {
        allocation = allocation->next;
    }
    if (!allocation || !allocation->is_managed || bytes != 0 || !stream) {
        return MISUSE(CUDA_INVALID_VALUE, "%#llx is no whole managed allocation", address);
    }
    CHECK(resolve_stream(&stream));
    CHECK(check_not_capturing(stream));
    run_stream(stream);
    allocation->is_with_host = attachment == CUDA_ATTACH_TO_HOST;
    guarded_allow_access(&allocation->memory, allocation->is_with_host);
    return CUDA_OK;
}

CudaResult cuMemFree_v2(CudaAddress address) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    CHECK(check_no_strict_capture());
    Allocation **link = &allocations;
    while (*link && (uintptr_t)(*link)->memory.bytes != address) {
        link = &(*link)->next;
    }
    Allocation *allocation = *link;
    if (!allocation) {
        return address ? MISUSE(CUDA_INVALID_VALUE, "%#llx was not allocated", address) : CUDA_OK;
    }
    run_all_streams(); // as the real call does
    size_t bytes = allocation->memory.size;
    if (!guarded_destroy(&allocation->memory)) {
        fault("something wrote just outside an allocation of %zu bytes", bytes);
    }
    *link = allocation->next;
    free(allocation);
    counts.live_allocations--;
    counts.live_bytes -= (long long)bytes;
    return CUDA_OK;
}

typedef struct PinnedRange {
    struct PinnedRange *next;
    uintptr_t begin;
    uintptr_t end;
} PinnedRange;

static PinnedRange *pinned_ranges;

static const PinnedRange *find_pinned(const void *memory, size_t bytes) {
    for (const PinnedRange *each = pinned_ranges; each; each = each->next) {
        if ((uintptr_t)memory < each->end && each->begin < (uintptr_t)memory + bytes) {
            return each;
        }
    }
    return NULL;
}

CudaResult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_no_strict_capture());
    if (device_architecture() == 53 || device_architecture() == 62) {
        return NOT_SUPPORTED;
    }
    if (bytes == 0 || flags != 0 || find_pinned(memory, bytes)) {
        return MISUSE(CUDA_INVALID_VALUE, "%zu bytes at %p cannot be registered", bytes, memory);
    }
    PinnedRange *range = allocate(1, sizeof *range);
    *range = (PinnedRange){pinned_ranges, (uintptr_t)memory, (uintptr_t)memory + bytes};
    pinned_ranges = range;
    counts.pinned_bytes += (long long)bytes;
    return CUDA_OK;
}

CudaResult cuMemHostUnregister(void *memory) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    PinnedRange **link = &pinned_ranges;
    while (*link && (*link)->begin != (uintptr_t)memory) {
        link = &(*link)->next;
    }
    PinnedRange *range = *link;
    if (!range) {
        return MISUSE(CUDA_INVALID_VALUE, "%p was not registered", memory);
    }
    *link = range->next;
    counts.pinned_bytes -= (long long)(range->end - range->begin);
    free(range);
    return CUDA_OK;
}

static CudaResult check_range(CudaAddress device, size_t bytes) {
    for (const Allocation *each = allocations; each; each = each->next) {
        if (guarded_holds(&each->memory, (uintptr_t)device, bytes)) {
            return CUDA_OK;
        }
    }
    return MISUSE(CUDA_INVALID_VALUE, "no allocation holds %zu bytes at %#llx", bytes, device);
}

static bool is_managed(const void *memory, size_t bytes) {
    for (const Allocation *each = allocations; each; each = each->next) {
        if (guarded_holds(&each->memory, (uintptr_t)memory, bytes)) {
            return each->is_managed;
        }
    }
    return false;
}

static CudaResult check_copy(CudaAddress device, const void *host, size_t bytes) {
    if (!host || (is_near_device_memory((uintptr_t)host) && !is_managed(host, bytes))) {
        return MISUSE(CUDA_INVALID_VALUE, "%p is not host memory", host);
    }
    return check_range(device, bytes);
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
    if (!stream->capture && !find_pinned(from, bytes)) {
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

CudaResult cuMemsetD8Async(CudaAddress to, unsigned char value, size_t bytes, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    if (bytes == 0) {
        return CUDA_OK;
    }
    CHECK(check_range(to, bytes));
    Operation operation = {
        .kind = OPERATION_FILL, .copy = {(void *)(uintptr_t)to, NULL, bytes}, .fill = value};
    return submit(stream, operation);
}
