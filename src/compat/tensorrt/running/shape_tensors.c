// The inputs whose values decide sizes, which a program keeps on the host.
#include "base/options.h"
#include "compat/tensorrt/running/context.h"
#include "compat/tensorrt/values.h"

#include <string.h>

thimble_status trt_read_shape_tensors(thimble_trt_context *context, thimble_error *error) {
    const thimble_trt_engine *engine = context->engine;
    for (int i = 0; i < engine->info.input_count; i++) {
        TrtBuffer *buffer = &context->buffers[i];
        if (!buffer->address || buffer->has_own_values || !trt_is_shape_tensor(context, i)) {
            continue;
        }
        const thimble_port *port = &engine->tensors[i];
        bool has_gpu = engine->gpu || engine->machine_has_gpu;
        if (has_gpu && thimble_gpu_locate(buffer->address) != THIMBLE_HOST) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "\"%s\" is a shape tensor, so its address must be in host memory",
                        port->name);
        }
        size_t bytes = trt_byte_count(port->type, &port->shape);
        context->has_run &= memcmp(buffer->values, buffer->address, bytes) == 0;
        memcpy(buffer->values, buffer->address, bytes);
    }
    return THIMBLE_OK;
}

static bool has_values(const thimble_trt_context *context, int tensor) {
    return context->buffers[tensor].address || context->buffers[tensor].has_own_values;
}

int thimble_trt_context_missing_values(const thimble_trt_context *context, int capacity,
                                       const char **names) {
    int missing = 0;
    for (int i = 0; i < context->engine->info.input_count; i++) {
        if (trt_is_shape_tensor(context, i) && !has_values(context, i) && missing++ < capacity) {
            names[missing - 1] = context->engine->tensors[i].name;
        }
    }
    return missing;
}

static thimble_status count_values(const thimble_trt_context *context, int tensor, int *count,
                                   thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(trt_check_tensor(context->engine, tensor, INPUT_TENSOR, error));
    const thimble_shape_range *range = thimble_trt_engine_values(context->engine, 0, tensor);
    if (!range) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "\"%s\" is not a shape tensor, since no profile gave its values",
                    context->engine->tensors[tensor].name);
    }
    const thimble_port *port = &context->engine->tensors[tensor];
    if (port->type != THIMBLE_INT32 && port->type != THIMBLE_INT64) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "shape tensor \"%s\" is %s, so give it by its address", port->name,
                    thimble_type_name(port->type));
    }
    *count = range->min.rank;
    return THIMBLE_OK;
}

thimble_status thimble_trt_context_set_values(thimble_trt_context *context, int tensor,
                                              const thimble_shape *values, thimble_error *error) {
    int count = 0;
    TRY(count_values(context, tensor, &count, error));
    CHECK_NOT_NULL(values, error);
    const thimble_port *port = &context->engine->tensors[tensor];
    if (values->rank != count) {
        return FAIL(error, THIMBLE_ERROR_SHAPE, "shape tensor \"%s\" has %d values, not %d",
                    port->name, count, values->rank);
    }
    void *stored = context->buffers[tensor].values;
    for (int i = 0; i < count; i++) {
        if (port->type == THIMBLE_INT32) {
            memcpy((int32_t *)stored + i, &(int32_t){(int32_t)values->dims[i]}, sizeof(int32_t));
        } else {
            memcpy((int64_t *)stored + i, &values->dims[i], sizeof(int64_t));
        }
    }
    context->buffers[tensor].has_own_values = true;
    context->has_run = false;
    return THIMBLE_OK;
}

thimble_status thimble_trt_context_values(thimble_trt_context *context, int tensor,
                                          thimble_shape *values, thimble_error *error) {
    CHECK_NOT_NULL(values, error);
    *values = (thimble_shape){0};
    TRY(count_values(context, tensor, &values->rank, error));
    TRY(trt_read_shape_tensors(context, error));
    const thimble_port *port = &context->engine->tensors[tensor];
    if (!has_values(context, tensor)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "shape tensor \"%s\" has no values yet",
                    port->name);
    }
    int32_t narrow[THIMBLE_MAX_RANK];
    memcpy(narrow, context->buffers[tensor].values, sizeof narrow);
    for (int i = 0; i < values->rank; i++) {
        values->dims[i] =
            port->type == THIMBLE_INT32 ? narrow[i] : context->buffers[tensor].values[i];
    }
    return THIMBLE_OK;
}
