#include "support_ledger.h"

#include "base/system.h"
#include "support_gpu.h"

#include <string.h>

static void *allocate(void *user, thimble_location location, size_t bytes, size_t alignment) {
    Ledger *ledger = user;
    ledger->requests++;
    bool is_past = ledger->failing_request > 0 && ledger->requests > ledger->failing_request;
    if (ledger->requests == ledger->failing_request || (is_past && ledger->keeps_failing)) {
        ledger->refusals++;
        return NULL;
    }
    assert_true(bytes > 0);
    void *memory = NULL;
    if (location == THIMBLE_DEVICE) {
        CudaAddress address = 0;
        if (gpu.cuMemAlloc_v2(&address, bytes) != CUDA_OK) {
            return NULL;
        }
        memory = (void *)(uintptr_t)address;
    } else {
        memory = memset(host_allocate(bytes, alignment), 0xa5, bytes);
    }
    ledger->held[location] += (int64_t)bytes;
    if (ledger->held[location] > ledger->peak[location]) {
        ledger->peak[location] = ledger->held[location];
    }
    if (ledger->held[THIMBLE_HOST] + ledger->held[THIMBLE_DEVICE] > ledger->total_peak) {
        ledger->total_peak = ledger->held[THIMBLE_HOST] + ledger->held[THIMBLE_DEVICE];
    }
    return memory;
}

static void release(void *user, thimble_location location, void *memory, size_t bytes) {
    Ledger *ledger = user;
    ledger->held[location] -= (int64_t)bytes;
    if (location == THIMBLE_DEVICE) {
        assert_cuda(gpu.cuMemFree_v2((uintptr_t)memory));
    } else {
        host_release(memory);
    }
}

thimble_allocator ledger_allocator(Ledger *ledger) {
    return (thimble_allocator){allocate, release, ledger};
}

void assert_ledger_is_empty(const Ledger *ledger) {
    assert_int_equal(ledger->held[THIMBLE_HOST], 0);
    assert_int_equal(ledger->held[THIMBLE_DEVICE], 0);
}
