#include "cached_engine.h"

#include "base/system.h"
#include "child.h"
#include "log.h"
#include "model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Request {
    const Options *options;
    Budget budget;
    Path folder;
} Request;

// Returns the device that the engine should be for, and says which and why if it had to choose.
static thimble_device expect_device(Model *model, thimble_gpu_info *gpu) {
    const Options *options = model->options;
    thimble_error why = {0};
    if (model->device == THIMBLE_DEVICE_CPU || options->architecture_count > 0) {
        return model->device;
    }
    if (thimble_gpu_query(options->gpu, gpu, &why) != THIMBLE_OK &&
        model->device == THIMBLE_DEVICE_AUTO) {
        log_message(&LOGGER, THIMBLE_LOG_INFO, "using the CPU: %s", why.message);
        model->device = THIMBLE_DEVICE_CPU;
        return THIMBLE_DEVICE_CPU;
    }
    cache_key_add_text(&model->key, gpu->name);
    cache_key_add_number(&model->key, gpu->architecture);
    cache_key_add_number(&model->key, gpu->multiprocessors);
    cache_key_add_number(&model->key, gpu->driver_version);
    return THIMBLE_DEVICE_CUDA;
}

// An engine that fell back to the CPU, for want of NVRTC, does not count: it may be there now.
static bool is_usable(const Path *path, thimble_device device) {
    thimble_engine *engine = NULL;
    bool usable = load_plan(path->text, &engine, NULL) == THIMBLE_OK &&
                  thimble_engine_get_info(engine)->device == device;
    thimble_engine_destroy(engine);
    return usable;
}

// Only a build tells which inputs need pinning, and it stops before it has compiled anything.
static thimble_status find_or_build(Model *model, const Path *folder, CachedEngine *engine,
                                    thimble_error *error) {
    const Options *options = model->options;
    thimble_gpu_info gpu = {0};
    thimble_device device = expect_device(model, &gpu);
    cache_key_add_number(&model->key, device);
    for (;;) {
        engine->path = cache_engine_path(folder, options->files[0], model->key);
        engine->was_cached = is_usable(&engine->path, device);
        if (engine->was_cached) {
            break;
        }
        thimble_status status = model_build(model, engine->path.text, error);
        const char *needed = thimble_builder_input_to_pin(model->builder);
        const Binding *file = needed ? find_binding(&options->inputs, needed) : NULL;
        if (status != THIMBLE_ERROR_NEEDS_PIN || !file) {
            return status;
        }
        log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "pinning \"%s\", whose value the builder needs",
                    file->name);
        TRY(model_pin(model, file, error));
    }
    if (model->device == THIMBLE_DEVICE_AUTO) {
        log_message(&LOGGER, THIMBLE_LOG_INFO, "using the GPU: found %s (sm_%d)", gpu.name,
                    gpu.architecture);
    }
    log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "found %s", engine->path.text);
    return THIMBLE_OK;
}

static thimble_status build_in_child(const void *argument, void *result, thimble_error *error) {
    const Request *request = argument;
    Model model;
    thimble_status status = model_open(&model, request->options, &request->budget, error);
    if (status == THIMBLE_OK) {
        status = find_or_build(&model, &request->folder, result, error);
    }
    model_close(&model);
    return status;
}

static thimble_status make_temporary_folder(Path *folder, thimble_error *error) {
    const char *parent = temporary_directory();
    snprintf(folder->text, sizeof folder->text, "%s/thimble-XXXXXX", parent);
    if (!mkdtemp(folder->text)) {
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "cannot put the engine in %s: %s; set TMPDIR to a folder that you can write to",
                    parent, strerror(errno));
    }
    return THIMBLE_OK;
}

thimble_status cached_engine_get(const Options *options, CachedEngine *engine,
                                 thimble_error *error) {
    *engine = (CachedEngine){0};
    Request request = {.options = options};
    TRY(budget_from_options(options, &request.budget, error));
    bool caching = !options->no_cache && cache_open_folder("engines", &request.folder);
    if (!caching) {
        TRY(make_temporary_folder(&request.folder, error));
        engine->temporary_folder = request.folder;
    }
    double start = monotonic_milliseconds();
    TRY(call_in_child("the builder", build_in_child, &request, engine, sizeof *engine, error));
    engine->build_ms = monotonic_milliseconds() - start;
    if (caching) {
        cache_keep(&request.folder, &engine->path);
    }
    return THIMBLE_OK;
}

void cached_engine_release(CachedEngine *engine) {
    if (engine->temporary_folder.text[0]) {
        unlink(engine->path.text);
        rmdir(engine->temporary_folder.text);
        engine->temporary_folder.text[0] = '\0';
    }
}
