#include "builder/api/guard_build.h"

#include "base/system.h"

#include <thimble/plugin.h>

static thimble_status check_model(const Guard *guard, const OnnxModel *model,
                                  thimble_error *error) {
    int count = 0;
    const Source *const *sources = onnx_sources(model, &count);
    for (int i = 0; i < count; i++) {
        TRY(guard_check_source(guard, sources[i], i ? "the model's weights" : "the model", error));
    }
    const thimble_plugin *plugins = onnx_plugins(model, &count);
    for (int i = 0; i < count; i++) {
        Path library;
        if (library_path_of((AnyFunction)plugins[i].describe, library.text)) {
            TRY(guard_check_input(guard, library.text, "a plugin", error));
        }
    }
    return THIMBLE_OK;
}

thimble_status guard_add_caches(Guard *guard, const thimble_build_options *options,
                                bool has_samples, thimble_error *error) {
    const char *scales = options->calibration_cache;
    const char *timings = options->timing_cache;
    TRY(guard_add_result(guard, has_samples ? scales : NULL, "the calibration cache", error));
    TRY(guard_add_result(guard, options->tune ? timings : NULL, "the timing cache", error));
    TRY(guard_check_input(guard, has_samples ? NULL : scales, "the calibration cache", error));
    return guard_check_input(guard, options->tune ? NULL : timings, "the timing cache", error);
}

static thimble_status check_files(Guard *guard, const OnnxModel *model,
                                  const thimble_build_options *options, const char *engine_path,
                                  thimble_error *error) {
    TRY(guard_add_result(guard, engine_path, "the engine", error));
    // A cache that has all that is needed is not written, so it may be read-only.
    TRY(guard_check_writable(guard, error));
    TRY(guard_add_caches(guard, options, options->samples != NULL, error));
    return check_model(guard, model, error);
}

void guard_build(Work *work, const OnnxModel *model, const thimble_build_options *options,
                 const char *engine_path) {
    Guard guard = {0};
    thimble_status status = check_files(&guard, model, options, engine_path, work_error(work));
    guard_release(&guard);
    work_check(work, status);
}
