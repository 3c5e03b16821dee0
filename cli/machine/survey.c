#include "machine/survey.h"

#include "base/values.h"
#include "builder/targets/cuda/compiler/nvrtc_search.h"
#include "machine/child.h"
#include "machine/gauge.h"
#include "machine/host.h"
#include "runtime/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>

// What running adds to a process that has no engine.
enum {
    CPU_ALLOWANCE = 3 * MIB, // the kernels' code, thread stacks and the C library's buffers
    GPU_ALLOWANCE = 16 * MIB // the graph, the modules, and allocations rounded up to 2 MiB
};

typedef struct ContextRequest {
    int ordinal;
    bool as_thimble;
} ContextRequest;

static thimble_status query_gpu(const void *ordinal, void *info, thimble_error *error) {
    return thimble_gpu_query(*(const int *)ordinal, info, error);
}

static thimble_status find_compiler(const void *gpu, void *result, thimble_error *error) {
    CompilerSurvey *survey = result;
    Nvrtc nvrtc;
    TRY(nvrtc_find(&nvrtc, *(const GpuChoice *)gpu, error));
    survey->version = nvrtc.version;
    snprintf(survey->path, sizeof survey->path, "%s", nvrtc.path.text);
    return THIMBLE_OK;
}

void survey_compiler(const thimble_gpu_info *gpu, CompilerSurvey *survey) {
    const GpuChoice choice = {gpu->architecture, .driver_version = gpu->driver_version};
    *survey = (CompilerSurvey){0};
    call_in_child("the search for NVRTC", find_compiler, &choice, survey, sizeof *survey,
                  &survey->problem);
}

// As any other CUDA program would start.
static thimble_status attach_plainly(Gpu *gpu, int ordinal, thimble_error *error) {
    set_variable("CUDA_DEVICE_MAX_CONNECTIONS", NULL);
    TRY(cuda_driver_open(&gpu->driver, error));
    const CudaDriver *driver = gpu->driver;
    TRY(cuda_check(driver, driver->cuDeviceGet(&gpu->device, ordinal), "find the GPU", error));
    return cuda_check(driver, driver->cuDevicePrimaryCtxRetain(&gpu->context, gpu->device),
                      "start a CUDA context", error);
}

static thimble_status attach_exclusively(Gpu *gpu, int ordinal, const thimble_logger *logger,
                                         thimble_error *error) {
    TRY(gpu_attach(gpu, ordinal, logger, error));
    gpu_give_back_stacks(gpu, logger);
    return THIMBLE_OK;
}

static thimble_status measure_context(const void *argument, void *result, thimble_error *error) {
    const ContextRequest *request = argument;
    Gauge gauge;
    gauge_start(&gauge, request->ordinal);
    int64_t available_before = host_memory().available;

    Gpu gpu = {0};
    const thimble_logger logger = gauge_logger(&gauge);
    thimble_status status = request->as_thimble
                                ? attach_exclusively(&gpu, request->ordinal, &logger, error)
                                : attach_plainly(&gpu, request->ordinal, error);
    gauge_read(&gauge);
    int64_t taken = available_before - host_memory().available;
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

static thimble_status measure_contexts(int ordinal, SurveyDepth depth, GpuSurvey *survey) {
    if (depth == SURVEY_EVERYTHING) {
        TRY(call_in_child("a CUDA context", measure_context, &(ContextRequest){ordinal, false},
                          &survey->by_default, sizeof(ContextCost), &survey->problem));
    }
    return call_in_child("a CUDA context", measure_context, &(ContextRequest){ordinal, true},
                         &survey->with_thimble, sizeof(ContextCost), &survey->problem);
}

thimble_status survey_gpu(int ordinal, SurveyDepth depth, GpuSurvey *survey, thimble_error *error) {
    *survey = (GpuSurvey){0};
    TRY(call_in_child("the NVIDIA driver", query_gpu, &ordinal, &survey->info, sizeof survey->info,
                      error));
    if (depth == SURVEY_EVERYTHING) {
        survey_compiler(&survey->info, &survey->compiler);
    }
    survey->problem.status = measure_contexts(ordinal, depth, survey);
    return THIMBLE_OK;
}

int64_t idle_process_bytes(void) {
    Gauge gauge;
    gauge_start(&gauge, GAUGE_HOST_ONLY);
    return gauge.host;
}

static int64_t sum_if_known(int64_t a, int64_t b) {
    return a == THIMBLE_UNKNOWN || b == THIMBLE_UNKNOWN ? THIMBLE_UNKNOWN : a + b;
}

static FixedCost with_allowance(int64_t measured, int64_t allowance, int64_t start_up_peak) {
    if (measured == THIMBLE_UNKNOWN) {
        return UNKNOWN_FIXED_COST;
    }
    return (FixedCost){measured, (measured + allowance + MIB - 1) / MIB * MIB, start_up_peak};
}

FixedCost cpu_fixed_cost(int64_t idle_process) {
    return with_allowance(idle_process, CPU_ALLOWANCE, idle_process);
}

FixedCost gpu_fixed_cost(const GpuSurvey *gpu, int64_t idle_process) {
    const ContextCost *cost = &gpu->with_thimble;
    if (cost->device == THIMBLE_UNKNOWN && gpu->info.integrated) {
        return with_allowance(sum_if_known(idle_process, cost->system), GPU_ALLOWANCE,
                              THIMBLE_UNKNOWN);
    }
    return with_allowance(sum_if_known(cost->host, cost->device), GPU_ALLOWANCE,
                          sum_if_known(cost->host, cost->device_peak));
}
