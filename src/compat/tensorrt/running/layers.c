// An engine's layers, which are its steps: for an IProfiler and an IEngineInspector.
#include "base/options.h"
#include "compat/tensorrt/running/context.h"
#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>

typedef struct Layers {
    int count;
    thimble_step_info *steps; // NULL while they are only counted
} Layers;

static void add_layer(void *user, const thimble_step_info *step) {
    Layers *layers = user;
    if (layers->steps) {
        layers->steps[layers->count] = *step;
    }
    layers->count++;
}

static thimble_status visit_layers(const thimble_trt_engine *engine, int profile,
                                   const thimble_shape *shapes, Layers *layers,
                                   thimble_error *error) {
    thimble_usage usage = trt_usage(engine, profile, shapes);
    usage.reserved = false;
    const thimble_prediction_details details = {.visit_step = add_layer, .user = layers};
    thimble_memory memory;
    layers->count = 0;
    return thimble_engine_predict(engine->engine, &usage, &memory, &details, error);
}

// `layers->steps` is for free(), even after a failure.
static thimble_status list_layers(const thimble_trt_engine *engine, int profile,
                                  const thimble_shape *shapes, Layers *layers,
                                  thimble_error *error) {
    TRY(visit_layers(engine, profile, shapes, layers, error));
    layers->steps = calloc((size_t)layers->count + 1, sizeof *layers->steps);
    return layers->steps ? visit_layers(engine, profile, shapes, layers, error)
                         : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
}

int thimble_trt_engine_layer_count(const thimble_trt_engine *engine) {
    Layers layers = {0};
    visit_layers(engine, 0, NULL, &layers, NULL);
    return layers.count;
}

// ---- Running ----

static thimble_status time_layers(thimble_trt_context *context, Layers *layers,
                                  double **milliseconds, thimble_error *error) {
    TRY(list_layers(context->engine, context->profile, context->shapes, layers, error));
    *milliseconds = calloc((size_t)layers->count + 1, sizeof **milliseconds);
    if (!*milliseconds) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    TRY(trt_bind_inputs(context, true, error));
    return thimble_context_time_steps(context->context, layers->count, *milliseconds, error);
}

thimble_status thimble_trt_context_time_layers(thimble_trt_context *context,
                                               void (*report)(void *user, const char *layer,
                                                              double milliseconds),
                                               void *user, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(report, error);
    if (!context->has_run) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "there is no run to report to the profiler");
    }
    Layers layers = {0};
    double *milliseconds = NULL;
    thimble_status status = time_layers(context, &layers, &milliseconds, error);
    for (int i = 0; status == THIMBLE_OK && i < layers.count; i++) {
        report(user, layers.steps[i].name, milliseconds[i]);
    }
    free(layers.steps);
    free(milliseconds);
    return status;
}

void thimble_trt_context_log_layers(const thimble_trt_context *context) {
    Layers layers = {0};
    bool is_listed = list_layers(context->engine, context->profile, context->shapes, &layers,
                                 NULL) == THIMBLE_OK;
    for (int i = 0; is_listed && i < layers.count; i++) {
        log_message(&context->engine->logger, THIMBLE_LOG_INFO, "ran the layer %s",
                    layers.steps[i].name);
    }
    free(layers.steps);
}

// ---- Descriptions ----

typedef struct Description {
    bool is_json;
    char *text; // NULL while it is only measured
    size_t size;
} Description;

static void put(Description *out, const char *piece) {
    size_t size = strlen(piece);
    if (out->text) {
        memcpy(out->text + out->size, piece, size); // NOLINT(bugprone-not-null-terminated-result)
    }
    out->size += size;
}

static void put_either(Description *out, const char *json, const char *line) {
    put(out, out->is_json ? json : line);
}

static void put_name(Description *out, const char *name) {
    for (; *name; name++) {
        char piece[sizeof "\\u0000"] = {*name};
        if (out->is_json && ((unsigned char)*name < ' ' || *name == '"' || *name == '\\')) {
            snprintf(piece, sizeof piece, "\\u%04x", (unsigned char)*name);
        }
        put(out, piece);
    }
}

static void put_layer(Description *out, const thimble_step_info *step) {
    put_either(out, "{\"Name\": \"", "Name: ");
    put_name(out, step->name);
    put_either(out, "\", \"LayerType\": \"", ", LayerType: ");
    put_name(out, step->kernel);
    put_either(out, "\", \"Inputs\": [], \"Outputs\": [], \"TacticName\": \"", ", TacticName: ");
    put_name(out, step->kernel);
    put_either(out, "\", \"Metadata\": \"", ", Metadata: ");
    for (int i = 0; i < step->node_count; i++) {
        put(out, "[ONNX Layer: ");
        put_name(out, step->nodes[i]);
        put(out, "]");
    }
    put_either(out, "\"}", "");
}

static void put_engine(Description *out, const thimble_trt_engine *engine, const Layers *layers) {
    put_either(out, "{\"Layers\": [", "Layers:");
    for (int i = 0; i < layers->count; i++) {
        put_either(out, i > 0 ? ",\n" : "\n", "\n");
        put_layer(out, &layers->steps[i]);
    }
    put_either(out, "\n], \"Bindings\": [", "\n\nBindings:");
    for (int i = 0; i < engine->info.tensor_count; i++) {
        put_either(out, i > 0 ? ", \"" : "\"", "\n");
        put_name(out, engine->tensors[i].name);
        put_either(out, "\"", "");
    }
    put_either(out, "]}\n", "\n");
}

static thimble_status describe(const thimble_trt_engine *engine, const Layers *layers, int layer,
                               Description out, const thimble_trt_sink *sink,
                               thimble_error *error) {
    if (layer < THIMBLE_UNKNOWN || layer >= layers->count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "there is no layer %d: the engine has %d", layer,
                    layers->count);
    }
    for (;;) {
        if (layer == THIMBLE_UNKNOWN) {
            put_engine(&out, engine, layers);
        } else {
            put_layer(&out, &layers->steps[layer]);
        }
        if (out.text) {
            out.text[out.size] = '\0';
            return THIMBLE_OK;
        }
        out = (Description){out.is_json, sink->allocate(sink->user, out.size + 1)};
        if (!out.text) {
            return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
        }
    }
}

thimble_status thimble_trt_engine_inspect(const thimble_trt_engine *engine, int profile, int layer,
                                          bool is_json, const thimble_trt_sink *sink,
                                          thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(sink, error);
    TRY(trt_check_profile(engine, profile, error));
    Layers layers = {0};
    thimble_status status = list_layers(engine, profile, NULL, &layers, error);
    if (status == THIMBLE_OK) {
        status = describe(engine, &layers, layer, (Description){is_json}, sink, error);
    }
    free(layers.steps);
    return status;
}
