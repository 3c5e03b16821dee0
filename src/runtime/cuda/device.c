// The public calls for device memory, streams and events.
#include "base/options.h"
#include "runtime/cuda/gpu.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/device.h>

struct thimble_gpu {
    Gpu attached;
};

// Returns the status of one driver call, made in the GPU's context.
#define RETURN_CALL(action, call)                                                                  \
    do {                                                                                           \
        CHECK_NOT_NULL(gpu, error);                                                                \
        TRY(gpu_enter(&gpu->attached, error));                                                     \
        CudaResult result = gpu->attached.driver->call;                                            \
        gpu_leave(&gpu->attached);                                                                 \
        return cuda_check(gpu->attached.driver, result, (action), error);                          \
    } while (0)

#define RELEASE(object, call)                                                                      \
    do {                                                                                           \
        if (gpu && (object)) {                                                                     \
            bool has_entered = gpu_enter_to_clean_up(&gpu->attached);                              \
            gpu->attached.driver->call;                                                            \
            gpu_leave_if(&gpu->attached, has_entered);                                             \
        }                                                                                          \
    } while (0)

// ---- GPUs ----

thimble_status thimble_gpu_open(int ordinal, thimble_gpu **gpu, thimble_error *error) {
    CHECK_NOT_NULL(gpu, error);
    *gpu = calloc(1, sizeof **gpu);
    if (!*gpu) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = gpu_attach(&(*gpu)->attached, ordinal, NULL, error);
    if (status != THIMBLE_OK) {
        free(*gpu);
        *gpu = NULL;
    }
    return status;
}

void thimble_gpu_close(thimble_gpu *gpu) {
    if (gpu) {
        gpu_detach(&gpu->attached);
        free(gpu);
    }
}

int thimble_gpu_current(void) {
    const CudaDriver *driver = NULL;
    CudaContext context = NULL;
    CudaDevice current = 0;
    int count = 0;
    if (cuda_driver_open(&driver, NULL) != THIMBLE_OK ||
        driver->cuCtxGetCurrent(&context) != CUDA_OK || !context ||
        driver->cuCtxGetDevice(&current) != CUDA_OK ||
        driver->cuDeviceGetCount(&count) != CUDA_OK) {
        return 0;
    }
    for (int ordinal = 1; ordinal < count; ordinal++) {
        CudaDevice device = 0;
        if (driver->cuDeviceGet(&device, ordinal) == CUDA_OK && device == current) {
            return ordinal;
        }
    }
    return 0;
}

thimble_status thimble_gpu_check_current(const thimble_gpu *gpu, thimble_error *error) {
    CHECK_NOT_NULL(gpu, error);
    const Gpu *own = &gpu->attached;
    CudaContext context = NULL;
    TRY(cuda_check(own->driver, own->driver->cuCtxGetCurrent(&context),
                   "find this thread's CUDA context", error));
    if (!context || context == own->context) {
        return THIMBLE_OK;
    }
    int current = thimble_gpu_current();
    if (current != own->ordinal) {
        return FAIL(error, THIMBLE_ERROR_DEVICE, "this thread is using GPU %d, and not GPU %d",
                    current, own->ordinal);
    }
    return FAIL(error, THIMBLE_ERROR_DEVICE,
                "this thread is using another CUDA context than the one that was current when the "
                "engine was loaded or the GPU was opened. Make that one current");
}

thimble_status thimble_gpu_enter(const thimble_gpu *gpu, thimble_error *error) {
    CHECK_NOT_NULL(gpu, error);
    return gpu_enter(&gpu->attached, error);
}

void thimble_gpu_leave(const thimble_gpu *gpu) {
    gpu_leave(&gpu->attached);
}

// ---- Memory ----

thimble_status thimble_gpu_allocate(const thimble_gpu *gpu, size_t bytes, void **memory,
                                    thimble_error *error) {
    CHECK_NOT_NULL(memory, error);
    *memory = NULL;
    CHECK_NOT_NULL(gpu, error);
    TRY(gpu_enter(&gpu->attached, error));
    CudaAddress address = 0;
    CudaResult result = gpu->attached.driver->cuMemAlloc_v2(&address, bytes ? bytes : 1);
    gpu_leave(&gpu->attached);
    TRY(cuda_check(gpu->attached.driver, result, "allocate device memory", error));
    *memory = (void *)(uintptr_t)address;
    return THIMBLE_OK;
}

void thimble_gpu_free(const thimble_gpu *gpu, void *memory) {
    RELEASE(memory, cuMemFree_v2((uintptr_t)memory));
}

thimble_location thimble_gpu_locate(const void *address) {
    const CudaDriver *driver = NULL;
    int attributes[] = {CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED};
    unsigned type = 0;
    unsigned is_managed = 0;
    void *values[] = {&type, &is_managed};
    bool is_known = cuda_driver_open(&driver, NULL) == THIMBLE_OK &&
                    driver->cuPointerGetAttributes(COUNT_OF(attributes), attributes, values,
                                                   (uintptr_t)address) == CUDA_OK;
    return is_known && type == CUDA_MEMORY_OF_DEVICE && !is_managed ? THIMBLE_DEVICE : THIMBLE_HOST;
}

thimble_status thimble_gpu_lock_pages(const thimble_gpu *gpu, void *memory, size_t bytes,
                                      thimble_error *error) {
    RETURN_CALL("page-lock host memory", cuMemHostRegister_v2(memory, bytes, 0));
}

void thimble_gpu_unlock_pages(const thimble_gpu *gpu, void *memory) {
    RELEASE(memory, cuMemHostUnregister(memory));
}

thimble_status thimble_gpu_upload(const thimble_gpu *gpu, void *device, const void *host,
                                  size_t bytes, void *stream, thimble_error *error) {
    if (bytes == 0) {
        return THIMBLE_OK;
    }
    RETURN_CALL("copy to the device", cuMemcpyHtoDAsync_v2((uintptr_t)device, host, bytes, stream));
}

thimble_status thimble_gpu_download(const thimble_gpu *gpu, void *host, const void *device,
                                    size_t bytes, void *stream, thimble_error *error) {
    if (bytes == 0) {
        return THIMBLE_OK;
    }
    RETURN_CALL("copy from the device",
                cuMemcpyDtoHAsync_v2(host, (uintptr_t)device, bytes, stream));
}

thimble_status thimble_gpu_copy(const thimble_gpu *gpu, void *to, const void *from, size_t bytes,
                                void *stream, thimble_error *error) {
    if (bytes == 0) {
        return THIMBLE_OK;
    }
    RETURN_CALL("copy on the device",
                cuMemcpyDtoDAsync_v2((uintptr_t)to, (uintptr_t)from, bytes, stream));
}

// ---- Streams ----

thimble_status thimble_stream_create(const thimble_gpu *gpu, void **stream, thimble_error *error) {
    CHECK_NOT_NULL(stream, error);
    *stream = NULL;
    RETURN_CALL("create a stream", cuStreamCreate((CudaStream *)stream, CUDA_STREAM_NON_BLOCKING));
}

void thimble_stream_destroy(const thimble_gpu *gpu, void *stream) {
    RELEASE(stream, cuStreamDestroy_v2(stream));
}

thimble_status thimble_stream_synchronize(const thimble_gpu *gpu, void *stream,
                                          thimble_error *error) {
    RETURN_CALL("finish a stream's work", cuStreamSynchronize(stream));
}

thimble_status thimble_stream_wait_event(const thimble_gpu *gpu, void *stream, void *event,
                                         thimble_error *error) {
    RETURN_CALL("make a stream wait for an event", cuStreamWaitEvent(stream, event, 0));
}

thimble_status thimble_stream_is_capturing(const thimble_gpu *gpu, void *stream, bool *is_capturing,
                                           thimble_error *error) {
    CHECK_NOT_NULL(gpu, error);
    CHECK_NOT_NULL(is_capturing, error);
    TRY(gpu_enter(&gpu->attached, error));
    thimble_status status = gpu_check_capture(&gpu->attached, stream, is_capturing, error);
    gpu_leave(&gpu->attached);
    return status;
}

// ---- Events ----

thimble_status thimble_event_create(const thimble_gpu *gpu, int flags, void **event,
                                    thimble_error *error) {
    CHECK_NOT_NULL(event, error);
    *event = NULL;
    if (flags & ~(THIMBLE_EVENT_TIMED | THIMBLE_EVENT_BLOCKING)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%d is no set of THIMBLE_EVENT_ flags", flags);
    }
    unsigned driver_flags = (flags & THIMBLE_EVENT_TIMED ? 0 : CUDA_EVENT_NO_TIMING) |
                            (flags & THIMBLE_EVENT_BLOCKING ? CUDA_EVENT_BLOCKING_SYNC : 0);
    RETURN_CALL("create an event", cuEventCreate((CudaEvent *)event, driver_flags));
}

void thimble_event_destroy(const thimble_gpu *gpu, void *event) {
    RELEASE(event, cuEventDestroy_v2(event));
}

thimble_status thimble_event_record(const thimble_gpu *gpu, void *event, void *stream,
                                    thimble_error *error) {
    RETURN_CALL("record an event", cuEventRecord(event, stream));
}

thimble_status thimble_event_synchronize(const thimble_gpu *gpu, void *event,
                                         thimble_error *error) {
    RETURN_CALL("wait for an event", cuEventSynchronize(event));
}

static thimble_status read_interval(const thimble_gpu *gpu, void *start, void *end, float *interval,
                                    thimble_error *error) {
    RETURN_CALL("read the time between two events", cuEventElapsedTime(interval, start, end));
}

thimble_status thimble_event_elapsed(const thimble_gpu *gpu, void *start, void *end,
                                     double *milliseconds, thimble_error *error) {
    CHECK_NOT_NULL(milliseconds, error);
    float interval = 0;
    thimble_status status = read_interval(gpu, start, end, &interval, error);
    *milliseconds = interval;
    return status;
}

// ---- Code ----

static thimble_status assemble(const CudaDriver *driver, const char *ptx,
                               thimble_cubin_visitor visit, void *user, thimble_error *error) {
    enum {
        REPORT = 3,
        REPORT_CAPACITY = 4,
        ERRORS = 5,
        ERRORS_CAPACITY = 6,
        IS_VERBOSE = 12,
        LOG_BYTES = 4096
    };
    char report[LOG_BYTES] = "";
    char errors[LOG_BYTES] = "";
    void *capacity = (void *)(uintptr_t)(LOG_BYTES - 1);
    int options[] = {REPORT, REPORT_CAPACITY, ERRORS, ERRORS_CAPACITY, IS_VERBOSE};
    void *values[] = {report, capacity, errors, capacity, (void *)(uintptr_t)1};
    CudaLink link = NULL;
    TRY(cuda_check(driver, driver->cuLinkCreate_v2(COUNT_OF(options), options, values, &link),
                   "start the driver's linker", error));
    void *cubin = NULL;
    size_t size = 0;
    CudaResult result = driver->cuLinkAddData_v2(link, CUDA_LINK_INPUT_PTX, (void *)ptx,
                                                 strlen(ptx) + 1, "kernel.ptx", 0, NULL, NULL);
    result = result == CUDA_OK ? driver->cuLinkComplete(link, &cubin, &size) : result;
    thimble_status status = cuda_check(driver, result, "assemble PTX", error);
    if (status == THIMBLE_OK) {
        visit(user, cubin, size, report);
    } else if (errors[0]) {
        error_append(error, "\n%s", errors);
    }
    driver->cuLinkDestroy(link);
    return status;
}

thimble_status thimble_gpu_assemble(const thimble_gpu *gpu, const char *ptx,
                                    thimble_cubin_visitor visit, void *user, thimble_error *error) {
    CHECK_NOT_NULL(gpu, error);
    CHECK_NOT_NULL(ptx, error);
    CHECK_NOT_NULL(visit, error);
    TRY(gpu_enter(&gpu->attached, error));
    thimble_status status = assemble(gpu->attached.driver, ptx, visit, user, error);
    gpu_leave(&gpu->attached);
    return status;
}
