// Device and managed memory.
#include "driver/state.h"

#include "executor/guarded.h"

#include <stdlib.h>

enum {
    DEVICE_ALIGNMENT = 256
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
        // Hiding the host's memory from kernels would hide it from its other threads too.
        if (!each->is_with_host || !has_several_callers()) {
            guarded_allow_access(&each->memory, is_allowed != each->is_with_host);
        }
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
    if (!allocation || !allocation->is_managed || bytes != 0) {
        return MISUSE(CUDA_INVALID_VALUE, "%#llx is no whole managed allocation", address);
    }
    if (attachment == CUDA_ATTACH_TO_STREAM && (uintptr_t)stream <= CUDA_STREAM_LEGACY) {
        return MISUSE(CUDA_INVALID_VALUE, "memory cannot belong to the default stream alone");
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

CudaResult check_device_range(CudaAddress device, size_t bytes) {
    for (const Allocation *each = allocations; each; each = each->next) {
        if (guarded_holds(&each->memory, (uintptr_t)device, bytes)) {
            return CUDA_OK;
        }
    }
    return MISUSE(CUDA_INVALID_VALUE, "no allocation holds %zu bytes at %#llx", bytes, device);
}

bool is_managed_range(const void *memory, size_t bytes) {
    for (const Allocation *each = allocations; each; each = each->next) {
        if (guarded_holds(&each->memory, (uintptr_t)memory, bytes)) {
            return each->is_managed;
        }
    }
    return false;
}
