#include "builder/compile/devices.h"

#include "base/cuda_facts.h"
#include "builder/targets/cuda/compiler/compiler.h"

static bool has_valid_fp32_options(const thimble_build_options *options) {
    bool is_valid = options->keep_fp32_count >= 0;
    for (int i = 0; i < options->keep_fp32_count; i++) {
        is_valid &= options->keep_fp32 && options->keep_fp32[i];
    }
    const thimble_samples *samples = options->samples;
    return is_valid && (!samples || (samples->count > 0 && samples->read));
}

void check_build_options(Work *work, const thimble_build_options *options) {
    if (options->device > THIMBLE_DEVICE_CUDA || options->precision > THIMBLE_PRECISION_BF16 ||
        (unsigned)options->calibration_method > THIMBLE_CALIBRATION_ENTROPY ||
        options->architecture_count < 0 || options->budget < THIMBLE_BUDGET_MIN ||
        options->process_budget < 0 || options->threads < 0 || options->cuda_version < 0 ||
        options->scratch_limit < 0 || !has_valid_fp32_options(options) ||
        (options->architecture_count && !options->architectures)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the build options are not valid");
    }
    if (options->calibration_cache && options->precision != THIMBLE_PRECISION_INT8) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "a calibration cache holds INT8's scales; add `precision=int8`, or leave it out");
    }
    bool names_gpu = options->architecture_count > 0 || options->cuda_version > 0;
    if (names_gpu && options->device == THIMBLE_DEVICE_CPU) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "a GPU or its driver was named for a CPU build; leave out one or the other");
    }
}

static void check_gpu(Work *work, GpuChoice gpu) {
    int oldest = oldest_driver_for_gpu(gpu.architecture);
    if (gpu.driver_version && gpu.driver_version < oldest) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "no driver for CUDA %s runs sm_%d, which needs %s; correct `cuda_version`",
                  version_text(gpu.driver_version).text, gpu.architecture,
                  version_text(oldest).text);
    }
    work_check(work, cuda_compiler_check(gpu, work_error(work)));
}

// In order, and each architecture once: as it was first given.
static GpuList named_gpus(Work *work, const thimble_build_options *options) {
    GpuList gpus = {0};
    const int *architectures = options->architectures;
    for (int64_t previous = INT64_MIN;;) {
        int next = -1;
        for (int i = 0; i < options->architecture_count; i++) {
            bool is_earlier = next < 0 || architectures[i] < architectures[next];
            next = architectures[i] > previous && is_earlier ? i : next;
        }
        if (next < 0) {
            return gpus;
        }
        GpuChoice gpu = {architectures[next],
                         options->multiprocessors ? options->multiprocessors[next] : 0,
                         options->cuda_version, options->gpu};
        check_gpu(work, gpu);
        LIST_PUSH(work, gpus, gpu);
        previous = gpu.architecture;
    }
}

static GpuList local_gpu(Work *work, const thimble_build_options *options) {
    GpuList gpus = {0};
    if (options->device == THIMBLE_DEVICE_CPU) {
        return gpus;
    }
    thimble_error *error = work_error(work);
    thimble_gpu_info gpu;
    thimble_status status = thimble_gpu_query(options->gpu, &gpu, error);
    int driver = options->cuda_version ? options->cuda_version : gpu.driver_version;
    GpuChoice choice = {gpu.architecture, gpu.multiprocessors, driver, options->gpu};
    if (gpu.clock_hertz > 0) {
        choice.memory = (MemorySystem){
            (double)gpu.memory_bytes_per_second / (double)gpu.clock_hertz, (double)gpu.cache_bytes};
    }
    if (status == THIMBLE_OK) {
        status = cuda_compiler_check(choice, error);
    }
    if (status != THIMBLE_OK && options->device == THIMBLE_DEVICE_AUTO) {
        log_message(work_logger(work), THIMBLE_LOG_INFO, "building for the CPU: %s",
                    error->message);
        return gpus;
    }
    work_check(work, status);
    if (options->device == THIMBLE_DEVICE_AUTO) {
        log_message(work_logger(work), THIMBLE_LOG_INFO, "building for GPU %d: %s (sm_%d)",
                    options->gpu, gpu.name, gpu.architecture);
    }
    LIST_PUSH(work, gpus, choice);
    return gpus;
}

Build describe_build(Work *work, const OnnxModel *model, const InputChoices *choices,
                     const thimble_build_options *options, const char *engine_path) {
    check_build_options(work, options);
    Build build = {model, choices, options, engine_path,
                   options->architecture_count ? named_gpus(work, options)
                                               : local_gpu(work, options)};
    if (options->precision == THIMBLE_PRECISION_BF16 && build.gpus.count > 0 &&
        !gpus_have_bf16(&build)) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "sm_%d has no BF16 arithmetic, which begins with sm_80. Use `precision=fp16`, "
                  "with `keep_fp32` for the layers that overflow",
                  build.gpus.items[0].architecture);
    }
    return build;
}
