#include "survey.h"

#include "builder/cuda/nvrtc.h"
#include "child.h"
#include "gauge.h"
#include "runtime/cuda/gpu.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct ContextRequest {
    int ordinal;
    bool as_thimble;
} ContextRequest;

int64_t system_memory(const char *key) {
    int64_t bytes = THIMBLE_UNKNOWN;
    FILE *file = fopen("/proc/meminfo", "re");
    if (file) {
        char line[256];
        while (fgets(line, sizeof line, file)) {
            if (starts_with(line, key)) {
                bytes = 1024 * strtoll(line + strlen(key), NULL, 10);
            }
        }
        fclose(file);
    }
    return bytes;
}

static thimble_status query_gpu(const void *ordinal, void *info, thimble_error *error) {
    return thimble_gpu_query(*(const int *)ordinal, info, error);
}

static thimble_status find_compiler(const void *architecture, void *result, thimble_error *error) {
    CompilerSurvey *survey = result;
    Nvrtc nvrtc;
    TRY(nvrtc_open(&nvrtc, *(const int *)architecture, error));
    survey->version = nvrtc.version;
    snprintf(survey->path, sizeof survey->path, "%s", nvrtc.path);
    return THIMBLE_OK;
}

void survey_compiler(int architecture, CompilerSurvey *survey) {
    *survey = (CompilerSurvey){0};
    call_in_child("the search for NVRTC", find_compiler, &architecture, survey, sizeof *survey,
                  &survey->problem);
}

// As any other CUDA program would start.
static thimble_status attach_plainly(Gpu *gpu, int ordinal, thimble_error *error) {
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
    TRY(cuda_driver_open(&gpu->driver, error));
    const CudaDriver *driver = gpu->driver;
    TRY(cuda_check(driver, driver->cuDeviceGet(&gpu->device, ordinal), "find the GPU", error));
    return cuda_check(driver, driver->cuDevicePrimaryCtxRetain(&gpu->context, gpu->device),
                      "start a CUDA context", error);
}

static thimble_status measure_context(const void *argument, void *result, thimble_error *error) {
    const ContextRequest *request = argument;
    Gauge gauge;
    gauge_start(&gauge, request->ordinal);
    int64_t available_before = system_memory("MemAvailable:");

    Gpu gpu = {0};
    const thimble_logger logger = gauge_logger(&gauge);
    thimble_status status = request->as_thimble ? gpu_attach(&gpu, request->ordinal, &logger, error)
                                                : attach_plainly(&gpu, request->ordinal, error);
    gauge_read(&gauge);
    int64_t taken = available_before - system_memory("MemAvailable:");
    *(ContextCost *)result = (ContextCost){
        .host = gauge.host,
        .device = gauge.device,
        .device_peak = gauge.device_peak,
        .is_whole_device = gauge.is_whole_device,
        .system = taken > 0 ? taken : THIMBLE_UNKNOWN,
    };
    gpu_detach(&gpu);
    gauge_stop(&gauge);
    return status;
}

static thimble_status measure_contexts(int ordinal, GpuSurvey *survey) {
    TRY(call_in_child("a CUDA context", measure_context, &(ContextRequest){ordinal, false},
                      &survey->by_default, sizeof(ContextCost), &survey->problem));
    return call_in_child("a CUDA context", measure_context, &(ContextRequest){ordinal, true},
                         &survey->with_thimble, sizeof(ContextCost), &survey->problem);
}

thimble_status survey_gpu(int ordinal, GpuSurvey *survey, thimble_error *error) {
    *survey = (GpuSurvey){0};
    TRY(call_in_child("the NVIDIA driver", query_gpu, &ordinal, &survey->info, sizeof survey->info,
                      error));
    survey_compiler(survey->info.architecture, &survey->compiler);
    survey->problem.status = measure_contexts(ordinal, survey);
    return THIMBLE_OK;
}
