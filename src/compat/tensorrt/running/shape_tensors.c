// The inputs whose values decide sizes, which a program keeps on the host.
#include "base/options.h"
#include "compat/tensorrt/running/context.h"
#include "compat/tensorrt/values.h"
#include "format/operation.h"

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
    *count = range->min.rank;
    return THIMBLE_OK;
}

static Value converted(Value value, ValueType from, ValueType to) {
    return from == to ? value : operation_apply(OP_CONVERT, to, from, &value);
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
    for (int i = 0; i < count; i++) {
        const Value value = {.integer = values->dims[i]};
        value_store(port->type, context->buffers[tensor].values, i,
                    converted(value, VALUE_INTEGER, value_type_of(port->type)));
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
    for (int i = 0; i < values->rank; i++) {
        const Value value = value_load(port->type, context->buffers[tensor].values, i);
        values->dims[i] = converted(value, value_type_of(port->type), VALUE_INTEGER).integer;
    }
    return THIMBLE_OK;
}
