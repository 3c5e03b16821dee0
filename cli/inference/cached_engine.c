#include "inference/cached_engine.h"

#include "base/system.h"
#include "inference/model.h"
#include "machine/child.h"
#include "output/log.h"

typedef struct Request {
    const Options *options;
    Budget budget;
} Request;

// Only a build tells which inputs need pinning or a shape, and it stops before it has compiled
// anything.
static thimble_status build_and_pin(Model *model, thimble_cached_engine *engine,
                                    thimble_error *error) {
    bool has_shapes = false;
    for (;;) {
        thimble_status status = model_build_cached(model, engine, error);
        if (status == THIMBLE_ERROR_NEEDS_SHAPE && !has_shapes) {
            TRY(model_take_shapes(model, false, error));
            has_shapes = true;
            continue;
        }
        const char *needed = thimble_builder_input_to_pin(model->builder);
        const Binding *file = needed ? find_binding(&model->options->inputs, needed) : NULL;
        if (status != THIMBLE_ERROR_NEEDS_PIN || !file) {
            return status;
        }
        log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "pinning \"%s\", whose value the builder needs",
                    file->name);
        TRY(model_pin(model, file, error));
    }
}

static thimble_status build_in_child(const void *argument, void *result, thimble_error *error) {
    const Request *request = argument;
    Model model;
    thimble_status status = model_open(&model, request->options, &request->budget, error);
    if (status == THIMBLE_OK) {
        status = build_and_pin(&model, result, error);
    }
    model_close(&model);
    return status;
}

thimble_status cached_engine_get(const Options *options, CachedEngine *engine,
                                 thimble_error *error) {
    *engine = (CachedEngine){0};
    Request request = {.options = options};
    TRY(budget_from_options(options, &request.budget, error));
    double start = monotonic_milliseconds();
    TRY(open_in_child("the builder", build_in_child, &request, &engine->file, sizeof engine->file,
                      &engine->file.descriptor, error));
    engine->build_ms = monotonic_milliseconds() - start;
    return THIMBLE_OK;
}
