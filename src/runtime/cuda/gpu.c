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

static thimble_status get_version(const Gpu *gpu, int *version, thimble_error *error) {
    return cuda_check(gpu->driver, gpu->driver->cuDriverGetVersion(version),
                      "get the driver's version", error);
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
    int cache_bytes = 0;
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_KILOHERTZ, &kilohertz, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_MEMORY_KILOHERTZ, &memory_kilohertz, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_MEMORY_BUS_BITS, &bus_bits, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_L2_BYTES, &cache_bytes, error));
    info->cache_bytes = cache_bytes;
    info->clock_hertz = INT64_C(1000) * kilohertz;
    // Memory transfers twice in a clock.
    info->memory_bytes_per_second = info->integrated
                                        ? integrated_bytes_per_second(info)
                                        : INT64_C(2000) * memory_kilohertz * (bus_bits / 8);
    return THIMBLE_OK;
}

static thimble_status find_current(const Gpu *gpu, CudaContext *context, thimble_error *error) {
    static const char action[] = "find this thread's CUDA context";
    CudaDevice device = 0;
    TRY(cuda_check(gpu->driver, gpu->driver->cuCtxGetCurrent(context), action, error));
    // One that has been destroyed stays current, but has no device.
    CudaResult result = *context ? gpu->driver->cuCtxGetDevice(&device) : CUDA_OK;
    *context = result == CUDA_OK && device == gpu->device ? *context : NULL;
    bool is_gone = result == CUDA_INVALID_CONTEXT || result == CUDA_CONTEXT_IS_DESTROYED;
    return is_gone ? THIMBLE_OK : cuda_check(gpu->driver, result, action, error);
}

// A green context has only some of the GPU's.
static thimble_status count_own_multiprocessors(const Gpu *gpu, int *count, thimble_error *error) {
    CudaContext context = NULL;
    CudaResource own = {0};
    TRY(find_current(gpu, &context, error));
    // Some systems have the call but no green contexts, and there it fails.
    if (context && gpu->driver->cuCtxGetDevResource &&
        gpu->driver->cuCtxGetDevResource(context, &own, CUDA_RESOURCE_MULTIPROCESSORS) == CUDA_OK) {
        *count = (int)own.multiprocessors;
    }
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
    TRY(get_version(&gpu, &info->driver_version, error));
    info->architecture = major * 10 + minor;
    info->integrated = integrated != 0;
    info->memory_bytes = (int64_t)bytes;
    TRY(query_speeds(&gpu, info, error));
    return count_own_multiprocessors(&gpu, &info->multiprocessors, error);
}

static void release_primary(const Gpu *gpu) {
    if (gpu->driver->cuDevicePrimaryCtxRelease_v2) {
        gpu->driver->cuDevicePrimaryCtxRelease_v2(gpu->device);
    } else {
        gpu->driver->cuDevicePrimaryCtxRelease(gpu->device);
    }
}

thimble_status gpu_attach(Gpu *gpu, int ordinal, const thimble_logger *logger,
                          thimble_error *error) {
    TRY(find_device(ordinal, gpu, error));
    const CudaDriver *driver = gpu->driver;
    unsigned flags = 0;
    int was_active = 0;
    CudaContext current = NULL;
    CudaContext primary = NULL;
    TRY(get_version(gpu, &gpu->version, error));
    TRY(get_attribute(gpu, CUDA_ATTRIBUTE_MOST_SHARED_BYTES, &gpu->most_shared_bytes, error));
    TRY(find_current(gpu, &current, error));
    TRY(cuda_check(driver, driver->cuDevicePrimaryCtxGetState(gpu->device, &flags, &was_active),
                   "query the CUDA context", error));
    // Only to compare them, the primary one is not started: it takes hundreds of megabytes.
    if (!current || was_active) {
        TRY(cuda_check(driver, driver->cuDevicePrimaryCtxRetain(&primary, gpu->device),
                       "start the CUDA context", error));
    }
    gpu->context = current ? current : primary;
    gpu->is_primary = gpu->context == primary;
    if (!gpu->is_primary) {
        if (primary) {
            release_primary(gpu);
        }
        // PyCUDA detaches from its context whenever Python collects that, perhaps before an engine.
        gpu->is_counted = driver->cuCtxAttach && driver->cuCtxAttach(&current, 0) == CUDA_OK;
    }
    log_message(logger, THIMBLE_LOG_VERBOSE, "%s the %sCUDA context on GPU %d",
                was_active || current ? "joined" : "started",
                gpu->is_primary ? "" : "program's own ", ordinal);
    return THIMBLE_OK;
}

// The last user to detach destroys the context, which also pops it.
static void stop_using_programs_context(const Gpu *gpu) {
    CudaContext current = NULL;
    if (gpu_enter(gpu, NULL) == THIMBLE_OK) {
        gpu->driver->cuCtxDetach(gpu->context);
        gpu_leave_if(gpu,
                     gpu->driver->cuCtxGetCurrent(&current) == CUDA_OK && current == gpu->context);
    }
}

void gpu_detach(Gpu *gpu) {
    if (gpu->is_primary) {
        release_primary(gpu);
    } else if (gpu->is_counted) {
        stop_using_programs_context(gpu);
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
