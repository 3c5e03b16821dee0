#include "engine_build.h"

#include "base/file.h"
#include "base/system.h"
#include "console.h"
#include "inference/protection.h"
#include "io_formats.h"
#include "layer_types.h"
#include "profiles.h"

#include <string.h>

enum {
    FIRST_TUNING_LEVEL = 4
};

// Only a machine with no GPU at all falls back, so that a broken GPU is never timed as a slow one.
static thimble_status choose_device(const Settings *settings, thimble_device *device,
                                    thimble_error *error) {
    *device = THIMBLE_DEVICE_CPU;
    if (settings->wants_cpu) {
        return THIMBLE_OK;
    }
    thimble_gpu_info gpu;
    thimble_status status = thimble_gpu_query(settings->gpu, &gpu, error);
    if (status == THIMBLE_OK) {
        *device = THIMBLE_DEVICE_CUDA;
    } else if (settings->gpu == 0) {
        say_warning("Building for the CPU, since no GPU can be used: %s", error->message);
        return THIMBLE_OK;
    }
    return status;
}

static bool holds_foreign_timings(const char *path) {
    static const char HEADING[] = "thimble timings";
    char start[sizeof HEADING] = "";
    Source source = {0};
    if (source_open(&source, path, NULL) != THIMBLE_OK) {
        return false;
    }
    source_read(&source, 0, start, sizeof start - 1, NULL);
    source_close(&source);
    return strcmp(start, HEADING) != 0;
}

static void choose_tuning(const Settings *settings, thimble_build_options *options, Path *beside) {
    const char *path = settings->timing_cache;
    if (!path && settings->optimization_level < FIRST_TUNING_LEVEL) {
        return;
    }
    if (options->device == THIMBLE_DEVICE_CPU) {
        say_warning("--timingCacheFile and --builderOptimizationLevel have no effect on the CPU");
        return;
    }
    options->tune = true;
    options->timing_cache = path;
    // TensorRT may still need its own.
    if (path && holds_foreign_timings(path)) {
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
    TRY(apply_formats(settings, builder, error));

    Path cache;
    Path timings;
    bool is_caching = !settings->no_cache && thimble_default_cache_directory(cache.text);
    thimble_build_options options = {
        .gpu = settings->gpu,
        .precision = settings->precision,
        .cache_directory = is_caching ? cache.text : NULL,
        .budget = settings->budget,
        .scratch_limit = settings->scratch_limit,
        .keep_fp32_count = patterns->count,
        .keep_fp32 = (const char *const *)patterns->items,
        .portable = settings->portable,
    };
    TRY(choose_device(settings, &options.device, error));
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
