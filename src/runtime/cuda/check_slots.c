#include "runtime/cuda/check_slots.h"

#include "base/pages.h"
#include "runtime/cuda/run.h"

#include <string.h>

static size_t slot_bytes(const thimble_context *context) {
    return align_up(context->engine->plan.check_count * sizeof(int64_t), page_size());
}

// Returns NULL where the driver cannot, as on a Jetson Nano or TX2.
static void *register_pages(const CudaDriver *driver, size_t bytes) {
    void *pages = pages_allocate(bytes);
    if (pages && driver->cuMemHostRegister_v2(pages, bytes, CUDA_HOST_MAPPED) != CUDA_OK) {
        pages_release(pages, bytes);
        return NULL;
    }
    return pages;
}

thimble_status map_check_slots(thimble_context *context, thimble_error *error) {
    static const char action[] = "map memory for a run's checks";
    CudaRunner *runner = context->backend_state;
    const CudaDriver *driver = context->engine->gpu.driver;
    size_t bytes = slot_bytes(context);
    if (bytes == 0) {
        return THIMBLE_OK;
    }
    // The driver's own allocation is the second choice, because it takes 2 MiB.
    void *slots = register_pages(driver, bytes);
    runner->has_registered_slots = slots != NULL;
    if (!slots) {
        CudaResult result = driver->cuMemHostAlloc(&slots, bytes, CUDA_HOST_MAPPED);
        TRY(cuda_check(driver, result, action, error));
    }
    context->check_slots = memset(slots, 0, bytes);
    CudaAddress address = 0;
    CudaResult result = driver->cuMemHostGetDevicePointer_v2(&address, slots, 0);
    context->check_slots_for_kernels = (void *)(uintptr_t)address;
    return cuda_check(driver, result, action, error);
}

void unmap_check_slots(thimble_context *context) {
    const CudaRunner *runner = context->backend_state;
    const CudaDriver *driver = context->engine->gpu.driver;
    void *slots = (void *)context->check_slots;
    if (runner->has_registered_slots) {
        driver->cuMemHostUnregister(slots);
        pages_release(slots, slot_bytes(context));
    } else if (slots) {
        driver->cuMemFreeHost(slots);
    }
}
