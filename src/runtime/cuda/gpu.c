#include "runtime/cuda/gpu.h"

#include "base/options.h"

static thimble_status find_device(int ordinal, Gpu *gpu, thimble_error *error) {
    *gpu = (Gpu){.ordinal = ordinal};
    TRY(cuda_driver_open(&gpu->driver, error));
    const CudaDriver *driver = gpu->driver;
    int count = 0;
    TRY(cuda_check(driver, driver->cuDeviceGetCount(&count), "count the GPUs", error));
    if (ordinal < 0 || ordinal >= count) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "there is no GPU %d: the driver sees %d, numbered from 0", ordinal, count);
    }
    return cuda_check(driver, driver->cuDeviceGet(&gpu->device, ordinal), "find the GPU", error);
}

static thimble_status get_attribute(const Gpu *gpu, int attribute, int *value,
                                    thimble_error *error) {
    CudaResult result = gpu->driver->cuDeviceGetAttribute(value, attribute, gpu->device);
    return cuda_check(gpu->driver, result, "describe the GPU", error);
}

// A Jetson's driver reports another clock and width than its memory has: a Nano's says 0.2 GB/s.
// These are from the modules' data sheets, each for the fastest with so many multiprocessors.
static int64_t integrated_bytes_per_second(const thimble_gpu_info *info) {
    static const struct {
        int architecture;
        int most_multiprocessors;
        int64_t megabytes;
    } MODULES[] = {{53, 2, 25600},   {62, 2, 59700},    {72, 6, 59700},
                   {72, 8, 136500},  {87, 4, 51200},    {87, 8, 102400},
                   {87, 16, 204800}, {101, 20, 273000}, {110, 20, 273000}};
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        if (MODULES[i].architecture == info->architecture &&
            MODULES[i].most_multiprocessors >= info->multiprocessors) {
            return 1000000 * MODULES[i].megabytes;
        }
    }
    return 0;
}

static thimble_status query_speeds(const Gpu *gpu, thimble_gpu_info *info, thimble_error *error) {
    int kilohertz = 0;
    int memory_kilohertz = 0;
    int bus_bits = 0;
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_KILOHERTZ, &kilohertz, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_MEMORY_KILOHERTZ, &memory_kilohertz, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_MEMORY_BUS_BITS, &bus_bits, error));
    info->clock_hertz = INT64_C(1000) * kilohertz;
    // Memory transfers twice in a clock.
    info->memory_bytes_per_second = info->integrated
                                        ? integrated_bytes_per_second(info)
                                        : INT64_C(2000) * memory_kilohertz * (bus_bits / 8);
    return THIMBLE_OK;
}

thimble_status thimble_gpu_query(int ordinal, thimble_gpu_info *info, thimble_error *error) {
    CHECK_NOT_NULL(info, error);
    Gpu gpu;
    *info = (thimble_gpu_info){0};
    TRY(find_device(ordinal, &gpu, error));
    const CudaDriver *driver = gpu.driver;
    int major = 0;
    int minor = 0;
    int integrated = 0;
    size_t bytes = 0;
    TRY(get_attribute(&gpu, CUDA_ATTRIBUTE_MAJOR, &major, error));
    TRY(get_attribute(&gpu, CUDA_ATTRIBUTE_MINOR, &minor, error));
    TRY(get_attribute(&gpu, CUDA_ATTRIBUTE_INTEGRATED, &integrated, error));
    TRY(get_attribute(&gpu, CUDA_ATTRIBUTE_MULTIPROCESSORS, &info->multiprocessors, error));
    TRY(cuda_check(driver, driver->cuDeviceGetName(info->name, sizeof info->name - 1, gpu.device),
                   "get the GPU's name", error));
    TRY(cuda_check(driver, driver->cuDeviceTotalMem_v2(&bytes, gpu.device),
                   "get the GPU's memory size", error));
    TRY(cuda_check(driver, driver->cuDriverGetVersion(&info->driver_version),
                   "get the driver's version", error));
    info->architecture = major * 10 + minor;
    info->integrated = integrated != 0;
    info->memory_bytes = (int64_t)bytes;
    return query_speeds(&gpu, info, error);
}

thimble_status gpu_attach(Gpu *gpu, int ordinal, const thimble_logger *logger,
                          thimble_error *error) {
    TRY(find_device(ordinal, gpu, error));
    const CudaDriver *driver = gpu->driver;
    unsigned flags = 0;
    int was_active = 0;
    CudaContext context = NULL;
    TRY(cuda_check(driver, driver->cuDevicePrimaryCtxGetState(gpu->device, &flags, &was_active),
                   "query the CUDA context", error));
    TRY(cuda_check(driver, driver->cuDevicePrimaryCtxRetain(&context, gpu->device),
                   "start the CUDA context", error));
    gpu->context = context;
    log_message(logger, THIMBLE_LOG_VERBOSE, "%s the CUDA context on GPU %d",
                was_active ? "joined" : "started", ordinal);
    return THIMBLE_OK;
}

void gpu_detach(Gpu *gpu) {
    if (gpu_is_attached(gpu)) {
        if (gpu->driver->cuDevicePrimaryCtxRelease_v2) {
            gpu->driver->cuDevicePrimaryCtxRelease_v2(gpu->device);
        } else {
            gpu->driver->cuDevicePrimaryCtxRelease(gpu->device);
        }
    }
    *gpu = (Gpu){0};
}

// Any other limit is the program's choice, or has grown for a kernel that needs it.
static CudaResult lower_default_stack_limit(const CudaDriver *driver,
                                            const thimble_logger *logger) {
    size_t limit = 0;
    CudaResult result = driver->cuCtxGetLimit(&limit, CUDA_LIMIT_STACK);
    if (result != CUDA_OK || limit != CUDA_DEFAULT_STACK_BYTES) {
        return result;
    }
    result = driver->cuCtxSetLimit(CUDA_LIMIT_STACK, 0);
    if (result == CUDA_OK) {
        log_message(logger, THIMBLE_LOG_VERBOSE, "gave back the driver's stack reservation");
    }
    return result;
}

void gpu_give_back_stacks(const Gpu *gpu, const thimble_logger *logger) {
    thimble_error error;
    thimble_status status = gpu_enter(gpu, &error);
    if (status == THIMBLE_OK) {
        status = cuda_check(gpu->driver, lower_default_stack_limit(gpu->driver, logger),
                            "give back the driver's stack reservation", &error);
        gpu_leave(gpu);
    }
    if (status != THIMBLE_OK) {
        log_message(logger, THIMBLE_LOG_WARNING, "%s", error.message);
    }
}

thimble_status gpu_enter(const Gpu *gpu, thimble_error *error) {
    if (!gpu_is_attached(gpu)) {
        return THIMBLE_OK;
    }
    return cuda_check(gpu->driver, gpu->driver->cuCtxPushCurrent_v2(gpu->context),
                      "make the CUDA context current", error);
}

void gpu_leave(const Gpu *gpu) {
    if (gpu_is_attached(gpu)) {
        CudaContext popped = NULL;
        gpu->driver->cuCtxPopCurrent_v2(&popped);
    }
}

bool gpu_enter_to_clean_up(const Gpu *gpu) {
    return gpu_enter(gpu, NULL) == THIMBLE_OK;
}

void gpu_leave_if(const Gpu *gpu, bool has_entered) {
    if (has_entered) {
        gpu_leave(gpu);
    }
}

thimble_status gpu_check_capture(const Gpu *gpu, CudaStream stream, bool *is_capturing,
                                 thimble_error *error) {
    int capture = CUDA_CAPTURE_NONE;
    if (gpu_is_attached(gpu) && stream) {
        TRY(cuda_check(gpu->driver, gpu->driver->cuStreamIsCapturing(stream, &capture),
                       "use the caller's stream", error));
    }
    *is_capturing = capture != CUDA_CAPTURE_NONE;
    return THIMBLE_OK;
}

void *gpu_allocate(size_t bytes) {
    const CudaDriver *driver = NULL;
    CudaAddress address = 0;
    if (cuda_driver_open(&driver, NULL) != THIMBLE_OK ||
        driver->cuMemAlloc_v2(&address, bytes) != CUDA_OK) {
        return NULL;
    }
    return (void *)(uintptr_t)address;
}

void gpu_free(void *memory) {
    const CudaDriver *driver = NULL;
    if (cuda_driver_open(&driver, NULL) == THIMBLE_OK) {
        driver->cuMemFree_v2((uintptr_t)memory);
    }
}

void *gpu_allocate_managed(size_t bytes) {
    const CudaDriver *driver = NULL;
    CudaAddress address = 0;
    if (cuda_driver_open(&driver, NULL) != THIMBLE_OK ||
        driver->cuMemAllocManaged(&address, bytes, CUDA_ATTACH_TO_HOST) != CUDA_OK) {
        return NULL;
    }
    return (void *)(uintptr_t)address;
}

bool gpu_pin(void *memory, size_t bytes) {
    const CudaDriver *driver = NULL;
    return cuda_driver_open(&driver, NULL) == THIMBLE_OK &&
           driver->cuMemHostRegister_v2(memory, bytes, 0) == CUDA_OK;
}

void gpu_unpin(void *memory) {
    const CudaDriver *driver = NULL;
    if (cuda_driver_open(&driver, NULL) == THIMBLE_OK) {
        driver->cuMemHostUnregister(memory);
    }
}
