#include "inference/cached_engine.h"

#include "base/system.h"
#include "inference/model.h"
#include "machine/child.h"
#include "output/log.h"

typedef struct CachedRequest {
    const Options *options;
    Budget budget;
    bool trusts_cache;
} CachedRequest;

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
        const char *file = needed ? find_input_file(model->options, needed) : NULL;
        if (status != THIMBLE_ERROR_NEEDS_PIN || !file) {
            return status;
        }
        log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "pinning \"%s\", whose value the builder needs",
                    needed);
        TRY(model_pin(model, needed, file, error));
    }
}

static thimble_status find_or_build(const void *argument, void *result, thimble_error *error) {
    const CachedRequest *request = argument;
    Model model;
    thimble_status status = model_open(&model, request->options, &request->budget, error);
    if (status == THIMBLE_OK) {
        model.trusts_cache = request->trusts_cache;
        status = build_and_pin(&model, result, error);
    }
    model_close(&model);
    return status;
}

thimble_status cached_engine_get(const Options *options, CachedEngine *engine,
                                 thimble_error *error) {
    *engine = (CachedEngine){0};
    TRY(budget_from_options(options, &engine->budget, error));
    const CachedRequest request = {options, engine->budget, .trusts_cache = true};
    double start = monotonic_milliseconds();
    TRY(open_in_child("the builder", find_or_build, &request, &engine->file, sizeof engine->file,
                      &engine->file.descriptor, error));
    engine->build_ms = monotonic_milliseconds() - start;
    return THIMBLE_OK;
}

thimble_status cached_engine_repair(const Options *options, CachedEngine *engine,
                                    thimble_error *error) {
    thimble_cached_engine_release(&engine->file, false);
    double start = monotonic_milliseconds();
    TRY(find_or_build(&(CachedRequest){options, engine->budget}, &engine->file, error));
    engine->build_ms += monotonic_milliseconds() - start;
    return THIMBLE_OK;
}
