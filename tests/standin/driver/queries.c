// What kind of memory an address is in.
#include "driver/state.h"

CudaResult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                  CudaAddress address) {
    ENTER(NEEDS_INIT);
    bool is_managed = is_managed_range((const void *)(uintptr_t)address, 1);
    for (unsigned i = 0; i < count; i++) {
        unsigned *value = values[i];
        if (attributes[i] == CUDA_POINTER_MEMORY_TYPE) {
            *value = is_near_device_memory(address) ? CUDA_MEMORY_OF_DEVICE : 0;
        } else if (attributes[i] == CUDA_POINTER_IS_MANAGED) {
            *value = is_managed;
        } else {
            return MISUSE(CUDA_INVALID_VALUE, "the stand-in does not know attribute %d",
                          attributes[i]);
        }
    }
    return CUDA_OK;
}
