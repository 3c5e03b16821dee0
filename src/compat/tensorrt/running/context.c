// A context's profile, memory, shapes and addresses.
#include "compat/tensorrt/running/context.h"

#include "base/options.h"
#include "base/system.h"
#include "compat/tensorrt/values.h"

#include <stdlib.h>

static thimble_status check_tensor(const thimble_trt_context *context, int tensor, TensorMode mode,
                                   thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    return trt_check_tensor(context->engine, tensor, mode, error);
}

// ---- The Thimble context ----

static thimble_status open_context(thimble_trt_context *context, thimble_error *error) {
    if (context->context) {
        return THIMBLE_OK;
    }
    const thimble_trt_engine *engine = context->engine;
    const thimble_context_options options = {
        .has_profile = true, .profile = context->profile, .arena = context->arena};
    TRY(thimble_context_create(engine->engine, &options, &context->context, error));
    // As in TensorRT, memory then never moves, so that a captured graph stays valid.
    int64_t bytes = 0;
    if (context->options.strategy != THIMBLE_TRT_STATIC ||
        thimble_trt_engine_memory(engine, context->profile, &bytes, NULL) != THIMBLE_OK) {
        return THIMBLE_OK;
    }
    const thimble_usage largest = trt_usage(engine, context->profile, NULL);
    thimble_status status = thimble_context_reserve(context->context, &largest, error);
    if (status != THIMBLE_OK) {
        thimble_context_destroy(context->context);
        context->context = NULL;
    }
    return status;
}

// A program for TensorRT never asks how a queued run ended, so this is its last chance to hear.
static void retire(const thimble_trt_context *context, thimble_context **own) {
    thimble_error error;
    if (*own && thimble_context_wait(*own, &error) != THIMBLE_OK) {
        log_message(&context->engine->logger, THIMBLE_LOG_WARNING, "a queued run failed: %s",
                    error.message);
    }
    thimble_context_destroy(*own);
    *own = NULL;
}

static void close_context(thimble_trt_context *context) {
    retire(context, &context->captured);
    retire(context, &context->context);
    context->has_run = context->is_captured = false;
}

// Guards every engine's list of its contexts, which is all that changes in a const engine.
static Monitor context_lists = MONITOR_INITIALIZER;

static void set_listed(thimble_trt_context *context, bool is_listed) {
    monitor_lock(&context_lists);
    thimble_trt_context **place = &((thimble_trt_engine *)context->engine)->contexts;
    while (*place && *place != context) {
        place = &(*place)->next;
    }
    *place = is_listed ? context : context->next;
    monitor_unlock(&context_lists);
}

void trt_close_contexts(const thimble_trt_engine *engine) {
    for (thimble_trt_context *context = engine->contexts; context; context = context->next) {
        close_context(context);
    }
}

thimble_status thimble_trt_context_create(const thimble_trt_engine *engine,
                                          const thimble_trt_context_options *options,
                                          thimble_trt_context **created, thimble_error *error) {
    CHECK_NOT_NULL(created, error);
    *created = NULL;
    CHECK_NOT_NULL(engine, error);
    TRY(CHECK_OPTIONS(options, error));
    size_t count = (size_t)engine->info.tensor_count;
    thimble_trt_context *context = calloc(1, sizeof *context);
    if (context) {
        *context = (thimble_trt_context){
            .engine = engine,
            .options = options ? *options : (thimble_trt_context_options){0},
            .shapes = calloc(count + 1, sizeof(thimble_shape)),
            .buffers = calloc(count + 1, sizeof(TrtBuffer)),
        };
    }
    thimble_status status = context && context->shapes && context->buffers
                                ? open_context(context, error)
                                : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    if (status != THIMBLE_OK) {
        thimble_trt_context_destroy(context);
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        context->shapes[i] = engine->tensors[i].shape;
    }
    set_listed(context, true);
    *created = context;
    return thimble_trt_context_set_batch(context, 1, error);
}

void thimble_trt_context_destroy(thimble_trt_context *context) {
    if (context) {
        set_listed(context, false);
        close_context(context);
        thimble_arena_destroy(context->arena);
        thimble_gpu_close(context->gpu);
        free(context->shapes);
        free(context->buffers);
        free(context);
    }
}

// ---- Shapes ----

static thimble_status check_range(const thimble_trt_context *context, int tensor,
                                  const thimble_shape *shape, thimble_error *error) {
    thimble_shape_range range;
    TRY(thimble_trt_engine_range(context->engine, context->profile, tensor, &range, error));
    if (shape->rank > THIMBLE_MAX_RANK) {
        return FAIL(error, THIMBLE_ERROR_SHAPE, "a shape cannot have %d axes", shape->rank);
    }
    bool fits = shape->rank == range.min.rank;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        int64_t most = range.max.dims[axis];
        fits = shape->dims[axis] >= range.min.dims[axis] &&
               (shape->dims[axis] <= most || most == THIMBLE_UNKNOWN);
    }
    if (fits) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_SHAPE, "\"%s\" cannot be %s: profile %d allows %s to %s",
                context->engine->tensors[tensor].name, written_shape(shape).text, context->profile,
                written_shape(&range.min).text, written_shape(&range.max).text);
}

static thimble_status set_shape(thimble_trt_context *context, int tensor,
                                const thimble_shape *shape, thimble_error *error) {
    thimble_status status = check_range(context, tensor, shape, error);
    shape = status == THIMBLE_OK ? shape : &context->engine->tensors[tensor].shape;
    // Memory that followed the new shape would be taken from under the program's graph.
    if (context->is_captured && !shapes_equal(shape, &context->shapes[tensor])) {
        context->captured = context->context;
        context->context = NULL;
        context->is_captured = false;
        context->options.strategy = THIMBLE_TRT_STATIC;
    }
    context->shapes[tensor] = *shape;
    context->has_run = false;
    return status;
}

thimble_status thimble_trt_context_set_shape(thimble_trt_context *context, int tensor,
                                             const thimble_shape *shape, thimble_error *error) {
    TRY(check_tensor(context, tensor, INPUT_TENSOR, error));
    CHECK_NOT_NULL(shape, error);
    const thimble_trt_engine_info *info = &context->engine->info;
    bool is_settled = info->max_batch_size > 0 && shapes_equal(shape, &info->tensors[tensor].shape);
    return is_settled ? THIMBLE_OK : set_shape(context, tensor, shape, error);
}

thimble_status thimble_trt_context_set_batch(thimble_trt_context *context, int size,
                                             thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    const thimble_trt_engine_info *info = &context->engine->info;
    if (info->max_batch_size == 0 && size != 1) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine's batch is explicit. Set the input's shape, and run with no batch "
                    "size");
    }
    if (info->max_batch_size > 0 && (size < 1 || size > info->max_batch_size)) {
        return FAIL(error, THIMBLE_ERROR_SHAPE, "the batch size is %d, but must be from 1 to %d",
                    size, info->max_batch_size);
    }
    for (int i = 0; i < info->input_count && info->max_batch_size > 0; i++) {
        thimble_shape shape = context->engine->tensors[i].shape;
        shape.dims[0] = size;
        TRY(set_shape(context, i, &shape, error));
    }
    return THIMBLE_OK;
}

int thimble_trt_context_missing_shapes(const thimble_trt_context *context, int capacity,
                                       const char **names) {
    int missing = 0;
    for (int i = 0; i < context->engine->info.input_count; i++) {
        if (!shape_is_known(&context->shapes[i]) && missing++ < capacity) {
            names[missing - 1] = context->engine->tensors[i].name;
        }
    }
    return missing;
}

static thimble_status check_shapes_are_set(const thimble_trt_context *context,
                                           thimble_error *error) {
    const char *name = NULL;
    if (thimble_trt_context_missing_shapes(context, 1, &name) == 0) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_SHAPE,
                "the shape of input \"%s\" is dynamic, and has not been set", name);
}

thimble_status trt_bind_inputs(thimble_trt_context *context, bool with_data, thimble_error *error) {
    const thimble_trt_engine_info *info = &context->engine->info;
    TRY(check_shapes_are_set(context, error));
    const char *name = NULL;
    if (with_data && thimble_trt_context_missing_values(context, 1, &name) > 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "shape tensor \"%s\" has no address", name);
    }
    TRY(trt_read_shape_tensors(context, error));
    TRY(open_context(context, error));
    for (int i = 0; i < info->input_count; i++) {
        thimble_tensor input = {info->tensors[i].type, context->shapes[i], info->location};
        void *address = context->buffers[i].address;
        size_t bytes = with_data ? trt_byte_count(input.type, &input.shape) : 0;
        if (trt_is_shape_tensor(context, i)) {
            input.location = THIMBLE_HOST;
            address = context->buffers[i].values;
        } else {
            TRY(trt_usable_address(context, i, bytes, &address, error));
        }
        input.data = address;
        TRY(thimble_context_set_input(context->context, i, &input, error));
    }
    return THIMBLE_OK;
}

thimble_status thimble_trt_context_shape(thimble_trt_context *context, int tensor,
                                         thimble_shape *shape, thimble_error *error) {
    TRY(check_tensor(context, tensor, ANY_TENSOR, error));
    CHECK_NOT_NULL(shape, error);
    int output = tensor - context->engine->info.input_count;
    TRY(output < 0 ? THIMBLE_OK : trt_read_shape_tensors(context, error));
    if (output < 0 || context->has_run) {
        *shape = context->shapes[tensor];
    } else if (thimble_trt_context_missing_shapes(context, 0, NULL) == 0 &&
               thimble_trt_context_missing_values(context, 0, NULL) == 0) {
        TRY(trt_bind_inputs(context, false, error));
        TRY(thimble_context_forecast_shape(context->context, output, shape, error));
    } else {
        *shape = context->engine->tensors[tensor].shape;
    }
    *shape = trt_without_batch(context->engine, *shape);
    return THIMBLE_OK;
}

thimble_status trt_check_bounded(const thimble_trt_context *context, int tensor,
                                 const thimble_shape *shape, thimble_error *error) {
    if (shape_is_known(shape)) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                "the size of \"%s\" depends on the data and has no bound, so it needs an output "
                "allocator",
                context->engine->tensors[tensor].name);
}

thimble_status thimble_trt_context_max_output_bytes(thimble_trt_context *context, int tensor,
                                                    int64_t *bytes, thimble_error *error) {
    TRY(check_tensor(context, tensor, OUTPUT_TENSOR, error));
    CHECK_NOT_NULL(bytes, error);
    thimble_shape bound;
    TRY(trt_bind_inputs(context, false, error));
    int output = tensor - context->engine->info.input_count;
    TRY(thimble_context_output_shape(context->context, output, &bound, error));
    TRY(trt_check_bounded(context, tensor, &bound, error));
    *bytes = (int64_t)trt_byte_count(context->engine->tensors[tensor].type, &bound);
    return THIMBLE_OK;
}

// ---- The profile and the memory ----

thimble_status thimble_trt_context_set_profile(thimble_trt_context *context, int profile,
                                               thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(trt_check_profile(context->engine, profile, error));
    if (profile != context->profile) {
        close_context(context);
        context->profile = profile;
        for (int i = 0; i < context->engine->info.input_count; i++) {
            const thimble_shape shape = context->shapes[i];
            thimble_trt_context_set_shape(context, i, &shape, NULL);
        }
    }
    return open_context(context, error);
}

int thimble_trt_context_profile(const thimble_trt_context *context) {
    return context->profile;
}

static thimble_status check_reachable(const thimble_trt_engine *engine, const char *name,
                                      const void *address, thimble_error *error) {
    if (!engine->machine_has_gpu || thimble_gpu_locate(address) == THIMBLE_HOST) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                "\"%s\" is on a GPU, but the engine is for the CPU. Build the engine again on this "
                "machine",
                name);
}

// In the engine's CUDA context, which this thread may not have.
static thimble_status create_arena(thimble_trt_context *context,
                                   const thimble_arena_options *options, thimble_error *error) {
    const thimble_gpu *gpu = context->engine->gpu;
    TRY(gpu ? thimble_gpu_enter(gpu, error) : THIMBLE_OK);
    thimble_status status = thimble_arena_create(options, &context->arena, error);
    if (gpu) {
        thimble_gpu_leave(gpu);
    }
    return status;
}

thimble_status thimble_trt_context_set_memory(thimble_trt_context *context, void *memory,
                                              size_t bytes, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    if (context->options.strategy == THIMBLE_TRT_USER_MANAGED && memory == context->memory &&
        bytes == context->memory_bytes) {
        return THIMBLE_OK;
    }
    close_context(context);
    thimble_arena_destroy(context->arena);
    context->arena = NULL;
    context->memory = NULL;
    context->memory_bytes = 0;
    context->options.strategy = THIMBLE_TRT_USER_MANAGED;
    if (memory && bytes > 0) {
        const thimble_trt_engine_info *info = &context->engine->info;
        const thimble_arena_options options = {info->location, info->gpu, memory, bytes};
        TRY(check_reachable(context->engine, "the context's memory", memory, error));
        TRY(create_arena(context, &options, error));
    }
    context->memory = memory;
    context->memory_bytes = bytes;
    return THIMBLE_OK;
}

thimble_status thimble_trt_context_memory(const thimble_trt_context *context, int64_t *bytes,
                                          thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(bytes, error);
    TRY(check_shapes_are_set(context, error));
    const thimble_usage usage = trt_usage(context->engine, context->profile, context->shapes);
    thimble_memory memory;
    TRY(thimble_engine_predict(context->engine->engine, &usage, &memory, NULL, error));
    *bytes = memory.activations;
    return THIMBLE_OK;
}

// ---- Addresses ----

thimble_status trt_usable_address(const thimble_trt_context *context, int tensor, size_t bytes,
                                  void **address, thimble_error *error) {
    _Alignas(16) static char nothing;
    const thimble_trt_engine *engine = context->engine;
    const char *name = engine->tensors[tensor].name;
    if (bytes == 0) {
        *address = &nothing;
        return THIMBLE_OK;
    }
    if (*address) {
        return check_reachable(engine, name, *address, error);
    }
    int namesake = tensor;
    thimble_trt_engine_find(engine, name, &namesake, NULL);
    return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%s \"%s\" has no address%s",
                tensor < engine->info.input_count ? "input" : "output", name,
                namesake == tensor ? "" : ". An input has its name, so only a binding can set it");
}

thimble_status thimble_trt_context_set_address(thimble_trt_context *context, int tensor,
                                               void *address, thimble_error *error) {
    TRY(check_tensor(context, tensor, ANY_TENSOR, error));
    context->buffers[tensor].address = address;
    context->buffers[tensor].has_own_values = false;
    return THIMBLE_OK;
}

void *thimble_trt_context_address(const thimble_trt_context *context, int tensor) {
    bool exists = check_tensor(context, tensor, ANY_TENSOR, NULL) == THIMBLE_OK;
    return exists ? context->buffers[tensor].address : NULL;
}

thimble_status thimble_trt_context_set_bindings(thimble_trt_context *context,
                                                void *const *addresses, int count,
                                                thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(addresses, error);
    const thimble_trt_engine_info *info = &context->engine->info;
    if (count != info->tensor_count && count != info->binding_count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the engine has %d tensors, not %d",
                    info->tensor_count, count);
    }
    int first = count == info->tensor_count ? 0 : context->profile * info->tensor_count;
    for (int i = 0; i < info->tensor_count; i++) {
        context->buffers[i].address = addresses[first + i];
    }
    return THIMBLE_OK;
}

thimble_status
thimble_trt_context_set_output_allocator(thimble_trt_context *context, int tensor,
                                         const thimble_trt_output_allocator *allocator,
                                         thimble_error *error) {
    TRY(check_tensor(context, tensor, OUTPUT_TENSOR, error));
    if (allocator && (!allocator->reallocate || !allocator->notify_shape)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "an allocator needs both of its functions");
    }
    context->buffers[tensor].allocator = allocator ? *allocator : (thimble_trt_output_allocator){0};
    return THIMBLE_OK;
}
