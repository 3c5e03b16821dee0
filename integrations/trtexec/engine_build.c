#include "engine_build.h"

#include "base/file.h"
#include "base/system.h"
#include "console.h"
#include "inference/protection.h"
#include "io_formats.h"
#include "layer_types.h"
#include "profiles.h"

static bool holds_foreign_timings(const char *path) {
    char start[64];
    Source source = {0};
    if (source_open(&source, path, NULL) != THIMBLE_OK) {
        return false;
    }
    size_t size = source.size < sizeof start ? (size_t)source.size : sizeof start;
    bool is_read = source_read(&source, 0, start, size, NULL) == THIMBLE_OK;
    source_close(&source);
    return !is_read || !thimble_trt_is_timing_cache(start, size);
}

static void choose_tuning(const Settings *settings, thimble_build_options *options, Path *beside) {
    const char *path = settings->timing_cache;
    if (!path) {
        return;
    }
    if (options->device == THIMBLE_DEVICE_CPU) {
        say_warning("--timingCacheFile has no effect on the CPU");
        return;
    }
    options->tune = true;
    options->timing_cache = path;
    // TensorRT may still need its own.
    if (holds_foreign_timings(path)) {
        *beside = path_format("%s.thimble", path);
        options->timing_cache = beside->text;
        say_warning("%s is not Thimble's timing cache, so it is left alone and %s is used", path,
                    beside->text);
    }
}

// Without scales trtexec invents some, and its engine gives wrong results.
static void choose_int8(const Settings *settings, thimble_build_options *options) {
    if (settings->allows_int8 && settings->calibration_cache) {
        options->precision = THIMBLE_PRECISION_INT8;
        options->calibration_cache = settings->calibration_cache;
    } else if (settings->allows_int8) {
        say_warning("Without --calib, only what the model itself quantises is INT8. `thimble build "
                    "--precision int8 --calibrate DIR --calibration-cache FILE` writes a cache");
    } else if (settings->calibration_cache) {
        say_warning("--calib has no effect without --int8 or --best");
    }
}

static thimble_status compile(const Settings *settings, thimble_builder *builder,
                              const Fp32Patterns *patterns, const char *engine_path,
                              thimble_error *error) {
    TRY(guard_check_weights(&settings->guard, builder, error));
    TRY(add_profiles(settings, builder, error));
    TRY(add_bounds(settings, builder, error));
    TRY(apply_formats(settings, builder, error));

    const thimble_trt_config config = {
        .logger = CONSOLE_LOGGER,
        .device = settings->wants_cpu ? THIMBLE_DEVICE_CPU : THIMBLE_DEVICE_AUTO,
        .gpu = settings->gpu,
        .flags = settings->flags,
        .workspace = (uint64_t)settings->scratch_limit,
        .optimization_level = settings->optimization_level,
        .hardware_compatibility_level = settings->portable,
        .budget = settings->budget,
        .keep_fp32_count = patterns->count,
        .keep_fp32 = (const char *const *)patterns->items,
    };
    Path cache;
    Path timings;
    thimble_build_options options;
    thimble_trt_give_notices(&config);
    TRY(thimble_trt_build_options(&config, cache.text, &options, error));
    choose_int8(settings, &options);
    choose_tuning(settings, &options, &timings);
    if (options.timing_cache == timings.text) {
        TRY(guard_check_input(&settings->guard, timings.text, "the timing cache", error));
    }
    return thimble_builder_build(builder, &options, engine_path, error);
}

thimble_status build_engine_file(const Settings *settings, const char *engine_path,
                                 thimble_error *error) {
    const thimble_builder_options options = {
        .logger = CONSOLE_LOGGER,
        .plugin_count = settings->plugins.count,
        .plugins = settings->plugins.items,
    };
    double start = monotonic_milliseconds();
    thimble_builder *builder = NULL;
    Fp32Patterns patterns = {0};
    thimble_status status = fp32_patterns_collect(&patterns, settings, error);
    if (status == THIMBLE_OK) {
        status = thimble_builder_create(settings->model_path, &options, &builder, error);
    }
    if (status == THIMBLE_OK) {
        status = compile(settings, builder, &patterns, engine_path, error);
    }
    thimble_builder_destroy(builder);
    fp32_patterns_release(&patterns);
    if (status == THIMBLE_OK) {
        say("Engine built in %.6f sec.", (monotonic_milliseconds() - start) / 1000);
    } else if (status == THIMBLE_ERROR_NEEDS_PIN) {
        error_append(error, ". `thimble build` can do that, and --loadEngine runs its engines");
    } else if (status == THIMBLE_ERROR_NEEDS_SHAPE) {
        error_append(error, ". Here, give one profile with --optShapes alone");
    }
    return status;
}
