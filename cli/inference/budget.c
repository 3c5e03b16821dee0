#include "inference/budget.h"

#include "base/values.h"
#include "output/log.h"

#define ASK_FOR_COST "give --fixed-cost SIZE, which `thimble doctor` prints on the target"

static bool builds_for(const Options *options, int architecture) {
    bool is_listed = options->build.architecture_count == 0;
    for (int i = 0; i < options->build.architecture_count; i++) {
        is_listed |= options->build.architectures[i] == architecture;
    }
    return is_listed;
}

static thimble_status measure_gpu(int ordinal, GpuSurvey *gpu, thimble_error *error) {
    TRY(survey_gpu(ordinal, SURVEY_THIMBLE_ONLY, gpu, error));
    *error = gpu->problem;
    return gpu->problem.status;
}

static thimble_status measure_target(const Options *options, Budget *budget, thimble_error *error) {
    int64_t idle = idle_process_bytes();
    GpuSurvey gpu;
    thimble_error why = {0};
    bool has_gpu = options->build.device != THIMBLE_DEVICE_CPU &&
                   measure_gpu(options->build.gpu, &gpu, &why) == THIMBLE_OK;
    if (has_gpu && options->build.device == THIMBLE_DEVICE_AUTO) {
        CompilerSurvey compiler;
        survey_compiler(&gpu.info, &compiler);
        has_gpu = compiler.version != 0;
        why = compiler.problem;
    }
    if (options->build.device == THIMBLE_DEVICE_AUTO) {
        log_message(&LOGGER, THIMBLE_LOG_INFO, "building for the %s: %s", has_gpu ? "GPU" : "CPU",
                    has_gpu ? gpu.info.name : why.message);
        budget->device = has_gpu ? THIMBLE_DEVICE_CUDA : THIMBLE_DEVICE_CPU;
    }
    if (budget->device == THIMBLE_DEVICE_CPU) {
        budget->fixed = cpu_fixed_cost(idle);
    } else if (!has_gpu) {
        return FAIL(error, why.status, "the GPU's fixed cost cannot be measured here (%s); %s",
                    why.message, ASK_FOR_COST);
    } else if (!builds_for(options, gpu.info.architecture)) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "this machine's GPU is an sm_%d, so its fixed cost is not the target's; %s",
                    gpu.info.architecture, ASK_FOR_COST);
    } else {
        budget->fixed = gpu_fixed_cost(&gpu, idle);
    }
    if (budget->fixed.allowed == THIMBLE_UNKNOWN) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "this system does not report a process's memory%s; give --fixed-cost SIZE",
                    has_gpu ? " on the GPU, which takes NVML" : "");
    }
    return THIMBLE_OK;
}

static void warn_of_start_up(const FixedCost *fixed, int64_t process_budget) {
    if (fixed->start_up_peak > process_budget) {
        log_message(&LOGGER, THIMBLE_LOG_WARNING,
                    "the process takes %s for a moment while the driver starts, which is above its "
                    "budget of %s",
                    size_text(fixed->start_up_peak).text, size_text(process_budget).text);
    }
}

thimble_status budget_from_options(const Options *options, Budget *budget, thimble_error *error) {
    *budget = (Budget){options->build.budget, options->build.device, UNKNOWN_FIXED_COST};
    if (options->process_budget == 0) {
        return THIMBLE_OK;
    }
    if (options->fixed_cost != THIMBLE_UNKNOWN) {
        budget->fixed.allowed = options->fixed_cost;
    } else {
        TRY(measure_target(options, budget, error));
    }
    budget->engine = options->process_budget - budget->fixed.allowed;
    if (budget->engine <= 0) {
        return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                    "a process budget of %s leaves nothing for the engine, since the fixed cost is "
                    "%s; raise it%s",
                    size_text(options->process_budget).text, size_text(budget->fixed.allowed).text,
                    budget->device == THIMBLE_DEVICE_CUDA ? ", or build with --device cpu" : "");
    }
    warn_of_start_up(&budget->fixed, options->process_budget);
    return THIMBLE_OK;
}

thimble_status check_process_budget(const thimble_engine *engine, const Options *options,
                                    thimble_error *error) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    if (info->process_budget == 0) {
        return THIMBLE_OK;
    }
    int64_t idle = idle_process_bytes();
    FixedCost fixed = cpu_fixed_cost(idle);
    if (info->device == THIMBLE_DEVICE_CUDA) {
        GpuSurvey gpu;
        TRY(measure_gpu(options->build.gpu, &gpu, error));
        fixed = gpu_fixed_cost(&gpu, idle);
    }
    if (fixed.measured == THIMBLE_UNKNOWN) {
        log_message(&LOGGER, THIMBLE_LOG_WARNING,
                    "the process budget is not checked: this system does not report the memory");
        return THIMBLE_OK;
    }
    thimble_memory largest;
    const thimble_usage usage = {.threads = options->threads};
    TRY(thimble_engine_predict(engine, &usage, &largest, NULL, error));
    // Without the allowance, so that noise between two measurements refuses nothing.
    if (fixed.measured + largest.total > info->process_budget) {
        return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                    "the engine cannot keep its process budget of %s here: it takes up to %s, and "
                    "this machine's fixed cost is %s; build it again with --fixed-cost %lldMiB",
                    size_text(info->process_budget).text, size_text(largest.total).text,
                    size_text(fixed.measured).text, (long long)(fixed.allowed / MIB));
    }
    warn_of_start_up(&fixed, info->process_budget);
    return THIMBLE_OK;
}
