// From a program's bytes to an engine, and what can be asked about it.
#include "compat/tensorrt/running/engine.h"

#include "base/options.h"
#include "base/system.h"
#include "base/text.h"
#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>

enum {
    ENGINE_ALIGNMENT = 64
};

static thimble_status out_of_memory(thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
}

// ---- Loading ----

static thimble_status copy_to_file(TemporaryFile *file, const thimble_trt_engine_options *options,
                                   thimble_error *error) {
    TRY(temporary_file_open(file, error));
    const void *piece = options->bytes;
    size_t size = options->read ? options->read(options->user, &piece) : options->size;
    while (size > 0) {
        TRY(temporary_file_append(file, piece, size, error));
        size = options->read ? options->read(options->user, &piece) : 0;
    }
    return THIMBLE_OK;
}

// The engine may need its weights again. On a Jetson, a copy in memory would double them.
static thimble_status keep_bytes(thimble_trt_engine *engine,
                                 const thimble_trt_engine_options *options, thimble_error *error) {
    thimble_error why;
    if (copy_to_file(&engine->file, options, &why) == THIMBLE_OK) {
        engine->bytes = engine->file.source;
        return THIMBLE_OK;
    }
    temporary_file_close(&engine->file);
    engine->heap = options->read ? NULL : host_allocate(options->size, ENGINE_ALIGNMENT);
    if (!engine->heap) {
        return FAIL(error, why.status, "%s", why.message);
    }
    log_message(&engine->logger, THIMBLE_LOG_WARNING, "a copy of the engine stays in memory: %s",
                why.message);
    memcpy(engine->heap, options->bytes, options->size);
    engine->bytes = source_from_bytes(engine->heap, options->size);
    return THIMBLE_OK;
}

// An IGpuAllocator serves only the device.
static void *allocate(void *user, thimble_location location, size_t bytes, size_t alignment) {
    const thimble_trt_allocator *allocator = user;
    return location == THIMBLE_DEVICE ? allocator->allocate(allocator->user, bytes, alignment)
                                      : host_allocate(bytes, alignment);
}

static void release(void *user, thimble_location location, void *memory, size_t bytes) {
    (void)bytes;
    const thimble_trt_allocator *allocator = user;
    if (location == THIMBLE_DEVICE) {
        allocator->release(allocator->user, memory);
    } else {
        host_release(memory);
    }
}

static thimble_status load_kept_bytes(thimble_trt_engine *engine, thimble_error *error) {
    thimble_engine_options options = {.gpu = engine->info.gpu, .logger = engine->logger};
    if (engine->allocator.allocate) {
        options.allocator = (thimble_allocator){allocate, release, &engine->allocator};
    }
    const Source *bytes = &engine->bytes;
    return bytes->is_file
               ? thimble_engine_load_descriptor(bytes->descriptor, &options, &engine->engine, error)
               : thimble_engine_load_bytes(bytes->bytes, bytes->size, &options, &engine->engine,
                                           error);
}

static char *name_binding(const char *tensor, int profile) {
    size_t size = strlen(tensor) + sizeof " [profile 2147483647]";
    char *name = malloc(size);
    if (name) {
        snprintf(name, size, profile ? "%s [profile %d]" : "%s", tensor, profile);
    }
    return name;
}

thimble_shape trt_without_batch(const thimble_trt_engine *engine, thimble_shape shape) {
    if (engine->info.max_batch_size > 0 && shape.rank > 0) {
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
        shape.dims[shape.rank] = 0;
    }
    return shape;
}

// The names are the bindings', which outlast a refit.
static void describe_tensors(thimble_trt_engine *engine) {
    const thimble_engine_info *own = thimble_engine_get_info(engine->engine);
    thimble_trt_engine_info *info = &engine->info;
    info->engine = engine->engine;
    info->is_refittable = trt_recipe_start(&engine->bytes) > 0;
    if (own->input_count > 0 && trt_has_batch_axis(own->inputs)) {
        info->max_batch_size = (int)own->ranges[0].max.dims[0];
    }
    for (int i = 0; i < info->tensor_count; i++) {
        thimble_port *shown = &engine->tensors[info->tensor_count + i];
        *shown = i < own->input_count ? own->inputs[i] : own->outputs[i - own->input_count];
        shown->name = engine->binding_names[i];
        engine->tensors[i] = *shown;
        shown->shape = trt_without_batch(engine, shown->shape);
    }
}

static thimble_status describe(thimble_trt_engine *engine, thimble_error *error) {
    const thimble_engine_info *own = thimble_engine_get_info(engine->engine);
    thimble_trt_engine_info *info = &engine->info;
    int count = own->input_count + own->output_count;
    int bindings = count * own->profile_count;
    engine->tensors = calloc(2 * (size_t)count + 1, sizeof *engine->tensors);
    engine->binding_names = (char **)calloc((size_t)bindings + 1, sizeof(char *));
    if (!engine->tensors || !engine->binding_names) {
        return out_of_memory(error);
    }
    *info = (thimble_trt_engine_info){
        .location = own->device == THIMBLE_DEVICE_CUDA ? THIMBLE_DEVICE : THIMBLE_HOST,
        .gpu = info->gpu,
        .input_count = own->input_count,
        .tensor_count = count,
        .tensors = engine->tensors + count,
        .profile_count = own->profile_count,
        .binding_count = bindings,
        .binding_names = (const char *const *)engine->binding_names};
    for (int i = 0; i < count; i++) {
        const thimble_port *port =
            i < own->input_count ? &own->inputs[i] : &own->outputs[i - own->input_count];
        TRY(thimble_trt_check_type(port->name, port->type, error));
        for (int profile = 0; profile < own->profile_count; profile++) {
            char **name = &engine->binding_names[profile * count + i];
            *name = name_binding(port->name, profile);
            if (!*name) {
                return out_of_memory(error);
            }
        }
    }
    describe_tensors(engine);
    return THIMBLE_OK;
}

static thimble_status load(thimble_trt_engine *engine, const thimble_trt_engine_options *options,
                           thimble_error *error) {
    engine->logger = options->logger;
    engine->allocator = options->allocator;
    engine->info.gpu = thimble_gpu_current();
    TRY(keep_bytes(engine, options, error));
    TRY(load_kept_bytes(engine, error));
    TRY(describe(engine, error));
    if (engine->info.location == THIMBLE_DEVICE) {
        return thimble_gpu_open(engine->info.gpu, &engine->gpu, error);
    }
    thimble_gpu_info gpu;
    engine->machine_has_gpu = thimble_gpu_query(engine->info.gpu, &gpu, NULL) == THIMBLE_OK;
    log_message(&engine->logger, THIMBLE_LOG_WARNING,
                "this engine runs on the CPU, so its tensors must be in host memory");
    return THIMBLE_OK;
}

thimble_status thimble_trt_engine_load(const thimble_trt_engine_options *options,
                                       thimble_trt_engine **engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    CHECK_NOT_NULL(options, error);
    TRY(CHECK_OPTIONS(options, error));
    if (!options->read && (!options->bytes || options->size == 0)) {
        return FAIL(error, THIMBLE_ERROR_ENGINE, "the engine is empty");
    }
    if (!options->allocator.allocate != !options->allocator.release) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "an allocator needs both of its functions");
    }
    *engine = calloc(1, sizeof **engine);
    thimble_status status = *engine ? load(*engine, options, error) : out_of_memory(error);
    if (status != THIMBLE_OK) {
        thimble_trt_engine_destroy(*engine);
        *engine = NULL;
    }
    return status;
}

static void unload(thimble_trt_engine *engine) {
    thimble_engine_destroy(engine->engine);
    temporary_file_close(&engine->file);
    host_release(engine->heap);
}

static thimble_status load_same_network(thimble_trt_engine *engine, const void *bytes, size_t size,
                                        thimble_error *error) {
    TRY(keep_bytes(engine, &(thimble_trt_engine_options){bytes, size}, error));
    TRY(load_kept_bytes(engine, error));
    const thimble_engine_info *own = thimble_engine_get_info(engine->engine);
    const thimble_trt_engine_info *info = &engine->info;
    if (own->input_count != info->input_count || own->profile_count != info->profile_count ||
        own->input_count + own->output_count != info->tensor_count) {
        return FAIL(error, THIMBLE_ERROR_ENGINE, "the new engine is of another network");
    }
    return THIMBLE_OK;
}

thimble_status thimble_trt_engine_reload(thimble_trt_engine *engine, const void *bytes, size_t size,
                                         thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(bytes, error);
    thimble_trt_engine old = *engine;
    engine->engine = NULL;
    engine->file = (TemporaryFile){0};
    engine->heap = NULL;
    thimble_status status = load_same_network(engine, bytes, size, error);
    if (status != THIMBLE_OK) {
        unload(engine);
        *engine = old;
        return status;
    }
    trt_close_contexts(engine);
    unload(&old);
    describe_tensors(engine);
    return THIMBLE_OK;
}

void thimble_trt_engine_destroy(thimble_trt_engine *engine) {
    if (!engine) {
        return;
    }
    unload(engine);
    thimble_gpu_close(engine->gpu);
    for (int i = 0; i < engine->info.binding_count; i++) {
        free(engine->binding_names[i]);
    }
    free((void *)engine->binding_names);
    free(engine->tensors);
    free(engine);
}

thimble_status thimble_trt_engine_serialize(const thimble_trt_engine *engine,
                                            const thimble_trt_sink *sink, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(sink, error);
    return trt_pour(&engine->bytes, sink, error);
}

// ---- Questions ----

const thimble_trt_engine_info *thimble_trt_engine_get_info(const thimble_trt_engine *engine) {
    return &engine->info;
}

thimble_status thimble_trt_engine_find(const thimble_trt_engine *engine, const char *name,
                                       int *tensor, thimble_error *error) {
    CHECK_NOT_NULL(tensor, error);
    *tensor = -1;
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(name, error);
    for (int i = 0; i < engine->info.tensor_count; i++) {
        if (strcmp(engine->tensors[i].name, name) == 0) {
            *tensor = i;
            return THIMBLE_OK;
        }
    }
    if (error) {
        error_set(error, THIMBLE_ERROR_ARGUMENT, "the engine has no tensor \"%s\". It has", name);
        Suggestion suggestion = {name};
        for (int i = 0; i < engine->info.tensor_count; i++) {
            error_append(error, "%s \"%s\"", i > 0 ? "," : "", engine->tensors[i].name);
            suggestion_consider(&suggestion, engine->tensors[i].name);
        }
        suggestion_append(&suggestion, error);
    }
    return THIMBLE_ERROR_ARGUMENT;
}

thimble_status trt_check_tensor(const thimble_trt_engine *engine, int tensor, TensorMode mode,
                                thimble_error *error) {
    if (tensor < 0 || tensor >= engine->info.tensor_count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the engine has no tensor %d", tensor);
    }
    if (mode != ANY_TENSOR && (mode == INPUT_TENSOR) != (tensor < engine->info.input_count)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "\"%s\" is not an %s",
                    engine->tensors[tensor].name, mode == INPUT_TENSOR ? "input" : "output");
    }
    return THIMBLE_OK;
}

thimble_status trt_check_profile(const thimble_trt_engine *engine, int profile,
                                 thimble_error *error) {
    if (profile < 0 || profile >= engine->info.profile_count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "there is no profile %d: the engine has %d",
                    profile, engine->info.profile_count);
    }
    return THIMBLE_OK;
}

thimble_status thimble_trt_engine_range(const thimble_trt_engine *engine, int profile, int tensor,
                                        thimble_shape_range *range, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(range, error);
    TRY(trt_check_profile(engine, profile, error));
    TRY(trt_check_tensor(engine, tensor, INPUT_TENSOR, error));
    const thimble_engine_info *own = thimble_engine_get_info(engine->engine);
    *range = own->ranges[profile * own->input_count + tensor];
    return THIMBLE_OK;
}

const thimble_shape_range *thimble_trt_engine_values(const thimble_trt_engine *engine, int profile,
                                                     int tensor) {
    bool exists = engine && trt_check_profile(engine, profile, NULL) == THIMBLE_OK &&
                  trt_check_tensor(engine, tensor, INPUT_TENSOR, NULL) == THIMBLE_OK;
    return exists ? stated_values(thimble_engine_get_info(engine->engine), profile, tensor) : NULL;
}

thimble_usage trt_usage(const thimble_trt_engine *engine, int profile,
                        const thimble_shape *shapes) {
    return (thimble_usage){.input_shapes = shapes,
                           .input_owner = THIMBLE_INPUT_OWNER_CALLER,
                           .input_location = engine->info.location,
                           .caller_owns_outputs = true,
                           .output_location = engine->info.location,
                           .has_profile = true,
                           .profile = profile,
                           .reserved = !shapes};
}

thimble_status thimble_trt_engine_memory(const thimble_trt_engine *engine, int profile,
                                         int64_t *bytes, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(bytes, error);
    *bytes = 0;
    bool is_of_all = profile == THIMBLE_UNKNOWN;
    TRY(is_of_all ? THIMBLE_OK : trt_check_profile(engine, profile, error));
    bool has_unbounded_sizes = thimble_engine_get_info(engine->engine)->unbounded_size_count > 0;
    int64_t most = 0;
    int last = is_of_all ? engine->info.profile_count - 1 : profile;
    for (int i = is_of_all ? 0 : profile; i <= last; i++) {
        const thimble_usage usage = trt_usage(engine, i, NULL);
        thimble_memory memory;
        if (thimble_engine_predict(engine->engine, &usage, &memory, NULL, NULL) != THIMBLE_OK ||
            memory.activations == THIMBLE_UNKNOWN) {
            return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                        "the engine's %s, so neither has its memory. Build it with %s",
                        has_unbounded_sizes ? "sizes come from its data and have no bound"
                                            : "shapes have no bound",
                        has_unbounded_sizes ? "a profile of its shape tensors' values, or with "
                                              "`bounds`, or let the context allocate"
                                            : "a profile");
        }
        most = memory.activations > most ? memory.activations : most;
    }
    *bytes = most;
    return THIMBLE_OK;
}
