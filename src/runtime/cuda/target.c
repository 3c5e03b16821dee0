#include "runtime/cuda/target.h"

#include "base/cuda_facts.h"

#include <inttypes.h>

// From worst to best.
typedef enum TargetFit {
    FIT_NONE,
    FIT_PTX,
    FIT_CUBIN
} TargetFit;

static bool has_all(const PlanTarget *target, TargetFit kind) {
    for (uint32_t i = 0; i < target->kernel_count; i++) {
        const PlanKernel *kernel = &target->kernels[i];
        if ((kind == FIT_CUBIN ? kernel->cubin : kernel->ptx).size == 0) {
            return false;
        }
    }
    return true;
}

int cuda_oldest_driver(const PlanTarget *target) {
    int compiler = (int)target->compiler_version;
    int for_code = has_all(target, FIT_CUBIN) ? oldest_driver_for_cubins(compiler) : compiler;
    int for_gpu = oldest_driver_for_gpu((int)target->architecture);
    return for_code > for_gpu ? for_code : for_gpu;
}

static TargetFit fit_of(const PlanTarget *target, const thimble_gpu_info *gpu) {
    int built = (int)target->architecture;
    int compiler = (int)target->compiler_version;
    // A cubin also runs on later minor versions, but NVIDIA promises that only between desktop
    // GPUs.
    bool is_same_family = built / 10 == gpu->architecture / 10 && !gpu->integrated &&
                          !is_jetson(gpu->architecture) && !is_jetson(built);
    if (built > gpu->architecture) {
        return FIT_NONE;
    }
    if (has_all(target, FIT_CUBIN) && (built == gpu->architecture || is_same_family) &&
        oldest_driver_for_cubins(compiler) <= gpu->driver_version) {
        return FIT_CUBIN;
    }
    return has_all(target, FIT_PTX) && compiler <= gpu->driver_version ? FIT_PTX : FIT_NONE;
}

static thimble_status refuse_gpu(const thimble_engine *engine, const thimble_gpu_info *gpu,
                                 thimble_error *error) {
    thimble_gpu_info updated = *gpu;
    updated.driver_version = INT32_MAX;
    bool needs_newer_driver = false;
    error_set(error, THIMBLE_ERROR_DEVICE, "%s has code for", engine->name);
    for (uint32_t i = 0; i < engine->plan.target_count; i++) {
        const PlanTarget *target = &engine->plan.targets[i];
        error_append(error, "%s sm_%" PRIu32, i > 0 ? "," : "", target->architecture);
        if (fit_of(target, &updated) != FIT_NONE) {
            needs_newer_driver = true;
            error_append(error, " from NVRTC %s", version_text((int)target->compiler_version).text);
        }
    }
    VersionText driver = version_text(gpu->driver_version);
    error_append(error, ", which %s (sm_%d) cannot run", gpu->name, gpu->architecture);
    if (needs_newer_driver) {
        error_append(error,
                     " with a driver for CUDA %s. Update that, or rebuild the engine with "
                     "`arch=sm_%d` `cuda_version=%s`",
                     driver.text, gpu->architecture, driver.text);
    } else {
        error_append(error, ". Rebuild it with `arch=sm_%d`", gpu->architecture);
    }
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
    thimble_gpu_info gpu = {
        .name = "that GPU", .architecture = options->architecture, .driver_version = INT32_MAX};
    if (!options->plan_only) {
        TRY(thimble_gpu_query(options->gpu, &gpu, error));
        log_message(&engine->logger, THIMBLE_LOG_VERBOSE, "found %s (sm_%d) and its driver",
                    gpu.name, gpu.architecture);
    } else if (gpu.architecture <= 0) {
        gpu.architecture = (int)targets[0].architecture;
    }

    TargetFit best = FIT_NONE;
    for (uint32_t i = 0; i < engine->plan.target_count; i++) {
        TargetFit fit = fit_of(&targets[i], &gpu);
        bool is_newer = targets[i].architecture > targets[engine->target].architecture;
        if (fit > best || (fit == best && is_newer)) {
            best = fit;
            engine->target = i;
        }
    }
    if (best == FIT_NONE) {
        return refuse_gpu(engine, &gpu, error);
    }
    engine->uses_ptx = best == FIT_PTX;
    engine->multiprocessors = gpu.multiprocessors;
    // From Thor on, the GPU does not cache managed memory, so a copy is quicker than reading that.
    bool is_integrated = options->plan_only ? is_jetson(gpu.architecture) : gpu.integrated;
    engine->suits_managed_memory = is_integrated && gpu.architecture < 100;
    engine->info.shares_buffers =
        engine->suits_managed_memory && !options->copies_buffers && !options->allocator.allocate;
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
                    ". With `arch=sm_%d` it would load faster and in less memory",
                    engine->name, gpu.name, gpu.architecture, targets[engine->target].architecture,
                    gpu.architecture);
    }
    return THIMBLE_OK;
}
