// Refitting. Weights are folded and packed while an engine is built, so it is built again.
#include "base/element.h"
#include "base/options.h"
#include "base/shape.h"
#include "base/text.h"
#include "compat/tensorrt/network/network.h"
#include "compat/tensorrt/recipe.h"
#include "compat/tensorrt/running/engine.h"
#include "compat/tensorrt/values.h"

#include <inttypes.h>
#include <string.h>

// Where an entry's values go.
typedef struct RefitTarget {
    const NetworkPart *layer;
    const char *property;
    void *copy;
} RefitTarget;

struct thimble_trt_refitter {
    Work *work;
    thimble_trt_engine *engine;
    BuildRecipe recipe;
    LIST(thimble_trt_weights) weights;
    LIST(RefitTarget) targets; // by those
};

typedef struct RefitCall {
    thimble_trt_refitter *refitter;
    const char *name;
    int role;
    const thimble_trt_array *values;
    const void *bytes; // of a model, whose path is `name`
    size_t size;
} RefitCall;

static void add_entry(thimble_trt_refitter *refitter, thimble_trt_weights entry,
                      RefitTarget target) {
    LIST_PUSH(refitter->work, refitter->weights, entry);
    LIST_PUSH(refitter->work, refitter->targets, target);
}

static void list_initializer(thimble_trt_refitter *refitter, const NetworkPart *layer) {
    thimble_port port;
    thimble_graph_constant(refitter->recipe.network->model, layer->index, &port);
    const Statement *given = find_setting(layer, "weights", 0);
    const thimble_trt_array values = {port.type, shape_elements(&port.shape)};
    thimble_trt_weights entry = {part_name(layer), CONSTANT_ROLE, port.name,
                                 given ? given->value : values};
    const PartList readers = layer->outputs.items[0]->readers;
    if (readers.count == 1 && (is_layer_of(readers.items[0], THIMBLE_TRT_CONVOLUTION) ||
                               is_layer_of(readers.items[0], THIMBLE_TRT_DECONVOLUTION))) {
        const NetworkPart *reader = readers.items[0];
        entry.layer = part_name(reader);
        entry.role = reader->inputs.count > 1 && reader->inputs.items[1] == layer->outputs.items[0]
                         ? KERNEL_ROLE
                         : BIAS_ROLE;
    }
    add_entry(refitter, entry, (RefitTarget){layer, "weights"});
}

static void list_weights(thimble_trt_refitter *refitter, const NetworkPart *layer) {
    for (int role = 0; role < WEIGHTS_ROLE_COUNT; role++) {
        const Statement *given = find_setting(layer, WEIGHTS_BY_ROLE[role], 0);
        const Statement *name = find_setting(layer, "weights_name", role);
        if (given && given->value.count > 0) {
            add_entry(refitter,
                      (thimble_trt_weights){part_name(layer), role, name ? name->value.data : "",
                                            given->value},
                      (RefitTarget){layer, WEIGHTS_BY_ROLE[role]});
        }
    }
}

static void open_refitter(void *argument) {
    thimble_trt_refitter *refitter = argument;
    refitter->recipe = recipe_read(refitter->work, &refitter->engine->bytes);
    const thimble_trt_network *network = refitter->recipe.network;
    for (int i = 0; i < network->layers.count; i++) {
        const NetworkPart *layer = network->parts.items[network->layers.items[i]];
        (layer->origin == PARSED_CONSTANT ? list_initializer : list_weights)(refitter, layer);
    }
}

thimble_status thimble_trt_refitter_create(thimble_trt_engine *engine, const thimble_logger *logger,
                                           thimble_trt_refitter **refitter, thimble_error *error) {
    CHECK_NOT_NULL(refitter, error);
    *refitter = NULL;
    CHECK_NOT_NULL(engine, error);
    thimble_trt_refitter *made = calloc(1, sizeof *made);
    if (made) {
        *made = (thimble_trt_refitter){work_create(logger), engine};
    }
    thimble_status status = made && made->work ? work_run(made->work, open_refitter, made, error)
                                               : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    if (status != THIMBLE_OK) {
        thimble_trt_refitter_destroy(made);
        return status;
    }
    *refitter = made;
    return THIMBLE_OK;
}

void thimble_trt_refitter_destroy(thimble_trt_refitter *refitter) {
    if (refitter) {
        work_destroy(refitter->work);
        free(refitter);
    }
}

const thimble_trt_weights *thimble_trt_refitter_weights(const thimble_trt_refitter *refitter,
                                                        int *count) {
    *count = refitter->weights.count;
    return refitter->weights.items;
}

// ---- New values ----

static void take_values(const RefitCall *call, int index) {
    thimble_trt_refitter *refitter = call->refitter;
    Work *work = refitter->work;
    thimble_error *error = work_error(work);
    thimble_trt_array *own = &refitter->weights.items[index].values;
    RefitTarget *target = &refitter->targets.items[index];
    const thimble_trt_array *given = call->values;
    if (given->type != own->type || given->count != own->count || !given->data) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "\"%s\" needs %" PRId64 " values of %s, and not %" PRId64 " of %s", call->name,
                  own->count, type_name(own->type), given->data ? given->count : 0,
                  type_name(given->type));
    }
    size_t size = (size_t)own->count * type_size(own->type);
    target->copy = target->copy ? target->copy : work_borrow(work, size);
    const thimble_gpu *gpu = refitter->engine->gpu;
    if (gpu && thimble_gpu_locate(given->data) == THIMBLE_DEVICE) {
        work_check(work, thimble_gpu_download(gpu, target->copy, given->data, size,
                                              THIMBLE_DEFAULT_STREAM, error));
        work_check(work, thimble_stream_synchronize(gpu, THIMBLE_DEFAULT_STREAM, error));
    } else {
        memmove(target->copy, given->data, size);
    }
    own->data = target->copy;
    work_check(work, thimble_trt_network_set(refitter->recipe.network, target->layer->id,
                                             target->property, 0, own, error));
}

static void set_weights(void *argument) {
    const RefitCall *call = argument;
    Suggestion suggestion = {call->name};
    bool is_found = false;
    for (int i = 0; i < call->refitter->weights.count; i++) {
        const thimble_trt_weights *entry = &call->refitter->weights.items[i];
        if (call->role == THIMBLE_UNKNOWN
                ? entry->name[0] && strcmp(entry->name, call->name) == 0
                : entry->role == call->role && strcmp(entry->layer, call->name) == 0) {
            take_values(call, i);
            is_found = true;
        }
    }
    for (int i = 0; i < call->refitter->weights.count && !is_found; i++) {
        const thimble_trt_weights *entry = &call->refitter->weights.items[i];
        suggestion_consider(&suggestion,
                            call->role == THIMBLE_UNKNOWN ? entry->name : entry->layer);
    }
    if (!is_found) {
        thimble_error *error = work_error(call->refitter->work);
        error_set(error, THIMBLE_ERROR_ARGUMENT,
                  "the engine has no such weights as those of \"%s\"", call->name);
        suggestion_append(&suggestion, error);
        work_check(call->refitter->work, THIMBLE_ERROR_ARGUMENT);
    }
}

thimble_status thimble_trt_refitter_set(thimble_trt_refitter *refitter, const char *name, int role,
                                        const thimble_trt_array *values, thimble_error *error) {
    CHECK_NOT_NULL(refitter, error);
    CHECK_NOT_NULL(name, error);
    CHECK_NOT_NULL(values, error);
    return work_run(refitter->work, set_weights, &(RefitCall){refitter, name, role, values}, error);
}

static void take_model(void *argument) {
    const RefitCall *call = argument;
    thimble_trt_refitter *refitter = call->refitter;
    thimble_trt_network *network = refitter->recipe.network;
    void *copy = call->bytes ? work_borrow(network->work, call->size) : NULL;
    replace_parsed_model(network, copy ? memcpy(copy, call->bytes, call->size) : NULL,
                         copy ? call->size : 0, call->name);
    for (int i = 0; i < refitter->weights.count; i++) {
        if (refitter->targets.items[i].layer->origin == PARSED_CONSTANT) {
            refitter->weights.items[i].values.data = NULL;
        }
    }
}

thimble_status thimble_trt_refitter_parse(thimble_trt_refitter *refitter, const void *bytes,
                                          size_t size, const char *path, thimble_error *error) {
    CHECK_NOT_NULL(refitter, error);
    return work_run(refitter->recipe.network->work, take_model,
                    &(RefitCall){refitter, path, .bytes = bytes, .size = size}, error);
}

// ---- Building again ----

static size_t read_scales(void *user, const void **bytes) {
    const thimble_trt_refitter *refitter = user;
    *bytes = refitter->recipe.scales;
    return strlen(refitter->recipe.scales);
}

thimble_status thimble_trt_refitter_refit(thimble_trt_refitter *refitter, thimble_error *error) {
    CHECK_NOT_NULL(refitter, error);
    const thimble_trt_engine_info *info = &refitter->engine->info;
    const thimble_trt_calibrator calibrator = {.read_cache = read_scales, .user = refitter};
    thimble_trt_config config = refitter->recipe.config;
    config.logger = *work_logger(refitter->work);
    config.device = info->location == THIMBLE_DEVICE ? THIMBLE_DEVICE_CUDA : THIMBLE_DEVICE_CPU;
    config.gpu = info->gpu;
    config.calibrator = refitter->recipe.scales[0] ? &calibrator : NULL;
    HeapBytes engine = {0};
    thimble_status status =
        thimble_trt_build(refitter->recipe.network, &config,
                          &(thimble_trt_sink){trt_allocate_on_heap, &engine}, error);
    if (status == THIMBLE_OK) {
        status = thimble_trt_engine_reload(refitter->engine, engine.bytes, engine.size, error);
    }
    free(engine.bytes);
    return status;
}
