#include "runtime/cuda/target.h"

#include <inttypes.h>

// From worst to best.
typedef enum Fit {
    FIT_NONE,
    FIT_PTX,
    FIT_CUBIN
} Fit;

static bool is_jetson(uint32_t architecture) {
    return architecture == 53 || architecture == 62 || architecture == 72 || architecture == 87;
}

static Fit fit_of(const PlanTarget *target, uint32_t architecture, bool is_integrated) {
    bool has_cubins = true;
    bool has_ptx = true;
    for (uint32_t i = 0; i < target->kernel_count; i++) {
        has_cubins &= target->kernels[i].cubin.size > 0;
        has_ptx &= target->kernels[i].ptx.size > 0;
    }
    if (target->architecture > architecture) {
        return FIT_NONE;
    }
    // A cubin also runs on later minor versions, but NVIDIA promises that only between desktop
    // GPUs.
    bool is_same_family = target->architecture / 10 == architecture / 10 && !is_integrated &&
                          !is_jetson(architecture) && !is_jetson(target->architecture);
    if (has_cubins && (target->architecture == architecture || is_same_family)) {
        return FIT_CUBIN;
    }
    return has_ptx ? FIT_PTX : FIT_NONE;
}

static thimble_status refuse_architecture(const thimble_engine *engine, const thimble_gpu_info *gpu,
                                          thimble_error *error) {
    error_set(error, THIMBLE_ERROR_DEVICE, "%s has code for", engine->name);
    for (uint32_t i = 0; i < engine->plan.target_count; i++) {
        error_append(error, "%s sm_%" PRIu32, i > 0 ? "," : "",
                     engine->plan.targets[i].architecture);
    }
    error_append(error, ", which %s (sm_%d) cannot run. Rebuild it with --arch sm_%d", gpu->name,
                 gpu->architecture, gpu->architecture);
    return THIMBLE_ERROR_DEVICE;
}

PlanImage cuda_image_of(const thimble_engine *engine, uint32_t kernel) {
    const PlanKernel *images = &engine->plan.targets[engine->target].kernels[kernel];
    return engine->uses_ptx ? images->ptx : images->cubin;
}

bool cuda_starts_module(const thimble_engine *engine, uint32_t kernel) {
    return kernel == 0 ||
           cuda_image_of(engine, kernel).offset != cuda_image_of(engine, kernel - 1).offset;
}

thimble_status cuda_choose_code(thimble_engine *engine, const thimble_engine_options *options,
                                thimble_error *error) {
    const PlanTarget *targets = engine->plan.targets;
    thimble_gpu_info gpu = {.name = "that GPU", .architecture = options->architecture};
    if (!options->plan_only) {
        TRY(thimble_gpu_query(options->gpu, &gpu, error));
        log_message(&engine->logger, THIMBLE_LOG_VERBOSE, "found %s (sm_%d) and its driver",
                    gpu.name, gpu.architecture);
    } else if (gpu.architecture <= 0) {
        gpu.architecture = (int)targets[0].architecture;
    }

    Fit best = FIT_NONE;
    for (uint32_t i = 0; i < engine->plan.target_count; i++) {
        Fit fit = fit_of(&targets[i], (uint32_t)gpu.architecture, gpu.integrated);
        bool is_newer = targets[i].architecture > targets[engine->target].architecture;
        if (fit > best || (fit == best && is_newer)) {
            best = fit;
            engine->target = i;
        }
    }
    if (best == FIT_NONE) {
        return refuse_architecture(engine, &gpu, error);
    }
    engine->uses_ptx = best == FIT_PTX;
    for (uint32_t i = 0; i < targets[engine->target].kernel_count; i++) {
        engine->code_bytes += cuda_starts_module(engine, i) ? cuda_image_of(engine, i).size : 0;
    }

    if (options->plan_only) {
        return THIMBLE_OK;
    }
    if ((uintptr_t)engine->source.bytes % IMAGE_ALIGNMENT != 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a CUDA engine's bytes must be aligned to %d",
                    IMAGE_ALIGNMENT);
    }
    if (engine->uses_ptx && (int)targets[engine->target].architecture != gpu.architecture) {
        log_message(&engine->logger, THIMBLE_LOG_WARNING,
                    "%s has no code for %s (sm_%d), so the driver compiles its PTX for sm_%" PRIu32
                    ". With --arch sm_%d it would load faster and in less memory",
                    engine->name, gpu.name, gpu.architecture, targets[engine->target].architecture,
                    gpu.architecture);
    }
    return THIMBLE_OK;
}
