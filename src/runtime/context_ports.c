// A context's inputs and outputs.
#include "runtime/context.h"

#include "base/element.h"
#include "base/options.h"
#include "runtime/forecast.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEVICE_DATA_ALIGNMENT = 16
};

static thimble_status check_index(const char *kind, int index, int count, thimble_error *error) {
    if (index < 0 || index >= count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "there is no %s %d: the engine has %d, numbered from 0", kind, index, count);
    }
    return THIMBLE_OK;
}

static bool block_holds(const Block *block, const void *data) {
    return (uintptr_t)data - (uintptr_t)block->memory < block->bytes;
}

static bool is_own_output(const thimble_context *context, const void *data) {
    const Plan *plan = &context->engine->plan;
    bool is_own = block_holds(&context->io[THIMBLE_HOST], data);
    for (uint32_t i = 0; plan_grows(plan) && i < plan->output_count; i++) {
        is_own |= block_holds(&context->own_outputs[i].blocks[THIMBLE_HOST], data);
    }
    return is_own;
}

thimble_status context_check_data(const thimble_context *context, const PlanPort *port,
                                  const void *data, thimble_location location,
                                  thimble_error *error) {
    size_t alignment = location == THIMBLE_DEVICE ? DEVICE_DATA_ALIGNMENT : type_size(port->type);
    if ((uintptr_t)data % alignment != 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the data of \"%s\" must be aligned to %zu bytes, but is at %p", port->name,
                    alignment, data);
    }
    for (uint32_t i = 0; location == THIMBLE_HOST && i < context->engine->plan.input_count; i++) {
        if (block_holds(&context->own_inputs[i].block, data)) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "the data of \"%s\" is this context's own buffer for input \"%s\". "
                        "thimble_context_input_buffer has set that input already",
                        port->name, context->engine->plan.inputs[i].name);
        }
    }
    if (location == THIMBLE_HOST && is_own_output(context, data)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the data of \"%s\" is an output that this context owns, which the next run "
                    "overwrites. Copy it, or give that output a buffer of your own",
                    port->name);
    }
    return THIMBLE_OK;
}

static bool is_empty(const thimble_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 0) {
            return true;
        }
    }
    return false;
}

static void bind_input(thimble_context *context, int index, const thimble_shape *shape,
                       PortHome home, void *data) {
    Binding *binding = &context->bindings[index];
    if (binding->home != home || !shapes_equal(&context->input_shapes[index], shape)) {
        context->is_solved = false;
    }
    context->input_shapes[index] = *shape;
    *binding = (Binding){.is_set = true, .home = home, .data = data};
}

static thimble_status check_input(const Plan *plan, int index, const thimble_tensor *tensor,
                                  PortHome *home, thimble_error *error) {
    TRY(check_index("input", index, (int)plan->input_count, error));
    const PlanPort *port = &plan->inputs[index];
    if (tensor->type != port->type) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "input \"%s\" must be %s, but is %s", port->name,
                    type_name(port->type), type_name(tensor->type));
    }
    TRY(check_input_shape(plan, (uint32_t)index, &tensor->shape, error));
    return home_of_location(plan, tensor->location, home, error);
}

static bool is_optional(const Plan *plan, int index) {
    return index >= (int)required_input_count(plan) && index < (int)plan->input_count;
}

static thimble_status leave_out(thimble_context *context, int index, thimble_error *error) {
    if (context->bindings[index].is_set) {
        TRY(context_size_own_input(context, (uint32_t)index, 0, error));
        context->bindings[index] = (Binding){0};
        context->is_solved = false;
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_set_input(thimble_context *context, int index,
                                         const thimble_tensor *tensor, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    if (!tensor && is_optional(&context->engine->plan, index)) {
        return leave_out(context, index, error);
    }
    CHECK_NOT_NULL(tensor, error);
    PortHome home = HOME_HOST;
    TRY(check_input(&context->engine->plan, index, tensor, &home, error));
    const PlanPort *port = &context->engine->plan.inputs[index];
    TRY(context_check_data(context, port, tensor->data, tensor->location, error));
    if (!tensor->data && !is_empty(&tensor->shape)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the data of input \"%s\" is NULL", port->name);
    }
    TRY(context_size_own_input(context, (uint32_t)index, 0, error));
    bind_input(context, index, &tensor->shape, home, (void *)tensor->data);
    return THIMBLE_OK;
}

static thimble_status measure_input(const PlanPort *port, const thimble_shape *shape,
                                    int64_t *bytes, thimble_error *error) {
    *bytes = is_empty(shape) ? 0 : (int64_t)type_size(port->type);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (__builtin_mul_overflow(*bytes, shape->dims[axis], bytes) || *bytes > MAX_BYTES) {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "input \"%s\" of %s would be larger than any memory", port->name,
                        written_shape(shape).text);
        }
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_input_buffer(thimble_context *context, int index,
                                            const thimble_shape *shape, void **data,
                                            thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(shape, error);
    CHECK_NOT_NULL(data, error);
    const Plan *plan = &context->engine->plan;
    int64_t bytes = 0;
    *data = NULL;
    TRY(check_index("input", index, (int)plan->input_count, error));
    TRY(check_input_shape(plan, (uint32_t)index, shape, error));
    TRY(measure_input(&plan->inputs[index], shape, &bytes, error));
    TRY(context_size_own_input(context, (uint32_t)index, (uint64_t)bytes, error));
    *data = context->own_inputs[index].block.memory;
    bind_input(context, index, shape, HOME_CONTEXT, *data);
    return THIMBLE_OK;
}

static thimble_status check_planes(const PlanPort *port, const thimble_plane *planes, int count,
                                   int64_t bytes, thimble_error *error) {
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        const thimble_plane *plane = &planes[i];
        size_t own = 0;
        if (__builtin_mul_overflow(plane->rows, plane->row_bytes, &own) ||
            __builtin_add_overflow(total, own, &total) || plane->pitch < plane->row_bytes ||
            (own > 0 && !plane->data)) {
            return FAIL(
                error, THIMBLE_ERROR_ARGUMENT,
                "plane %d of input \"%s\" needs data, and a pitch of at least its rows' bytes", i,
                port->name);
        }
    }
    if (total != (uint64_t)bytes) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "the planes of input \"%s\" have %zu bytes in their rows, but its shape takes "
                    "%" PRId64,
                    port->name, total, bytes);
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_set_input_planes(thimble_context *context, int index,
                                                const thimble_tensor *tensor,
                                                const thimble_plane *planes, int plane_count,
                                                thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(tensor, error);
    CHECK_NOT_NULL(planes, error);
    const Plan *plan = &context->engine->plan;
    PortHome home = HOME_HOST;
    int64_t bytes = 0;
    TRY(check_input(plan, index, tensor, &home, error));
    TRY(measure_input(&plan->inputs[index], &tensor->shape, &bytes, error));
    TRY(check_planes(&plan->inputs[index], planes, plane_count, bytes, error));
    bool is_cpu = plan->device == THIMBLE_DEVICE_CPU;
    TRY(context_size_own_input(context, (uint32_t)index, is_cpu ? (uint64_t)bytes : 0, error));
    bind_input(context, index, &tensor->shape, is_cpu ? HOME_CONTEXT : HOME_HOST,
               is_cpu ? context->own_inputs[index].block.memory : NULL);
    context->bindings[index].planes = planes;
    context->bindings[index].plane_count = plane_count;
    context->bindings[index].has_device_planes = home == HOME_DEVICE;
    return THIMBLE_OK;
}

void context_gather_planes(const thimble_context *context) {
    for (uint32_t input = 0; input < context->engine->plan.input_count; input++) {
        const Binding *binding = &context->bindings[input];
        char *next = binding->data;
        for (int i = 0; next && i < binding->plane_count; i++) {
            const thimble_plane *plane = &binding->planes[i];
            for (size_t row = 0; plane->row_bytes > 0 && row < plane->rows; row++) {
                memcpy(next, (const char *)plane->data + row * plane->pitch, plane->row_bytes);
                next += plane->row_bytes;
            }
        }
    }
}

static void bind_output(thimble_context *context, int index, Binding binding) {
    Binding *bound = &context->bindings[context->engine->plan.input_count + (uint32_t)index];
    context->is_solved &= bound->home == binding.home;
    *bound = binding;
}

thimble_status thimble_context_set_output(thimble_context *context, int index, void *data,
                                          size_t capacity, thimble_location location,
                                          thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    const Plan *plan = &context->engine->plan;
    TRY(check_index("output", index, (int)plan->output_count, error));
    PortHome home = HOME_CONTEXT;
    if (data) {
        TRY(home_of_location(plan, location, &home, error));
        TRY(context_check_data(context, &plan->outputs[index], data, location, error));
    }
    bind_output(context, index, (Binding){.home = home, .data = data, .capacity = capacity});
    return THIMBLE_OK;
}

thimble_status thimble_context_set_output_allocator(thimble_context *context, int index,
                                                    const thimble_output_allocator *allocator,
                                                    thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(allocator, error);
    CHECK_NOT_NULL(allocator->allocate, error);
    const Plan *plan = &context->engine->plan;
    PortHome home = HOME_HOST;
    TRY(check_index("output", index, (int)plan->output_count, error));
    TRY(home_of_location(plan, allocator->location, &home, error));
    bind_output(context, index, (Binding){.home = home, .allocator = *allocator});
    return THIMBLE_OK;
}

thimble_status thimble_context_output_shape(thimble_context *context, int index,
                                            thimble_shape *shape, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(shape, error);
    const Plan *plan = &context->engine->plan;
    TRY(check_index("output", index, (int)plan->output_count, error));
    TRY(context_solve(context, error));
    *shape = sizes_shape(&context->geometry.sizes, &plan->outputs[index]);
    return THIMBLE_OK;
}

thimble_status thimble_context_forecast_shape(thimble_context *context, int index,
                                              thimble_shape *shape, thimble_error *error) {
    TRY(thimble_context_output_shape(context, index, shape, error));
    return forecast_shape(context, &context->engine->plan.outputs[index], shape, error);
}

thimble_status thimble_context_get_output(const thimble_context *context, int index,
                                          thimble_tensor *tensor, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(tensor, error);
    TRY(check_index("output", index, (int)context->engine->plan.output_count, error));
    if (!context->has_results) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the context holds no outputs. Call thimble_context_run first");
    }
    if (sizes_depend_on_data(&context->geometry.sizes, &context->engine->plan.outputs[index])) {
        // It completes what the run began, and the context is one thread's at a time.
        TRY(context_settle_results((thimble_context *)context, error));
    }
    *tensor = context->results[index];
    return THIMBLE_OK;
}
