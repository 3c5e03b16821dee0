// A whole run in one call.
#include "base/element.h"
#include "base/options.h"
#include "base/shape.h"
#include "runtime/context.h"

static thimble_status set_inputs(thimble_context *context, const thimble_call *call,
                                 thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(call, error);
    TRY(CHECK_OPTIONS(call, error));
    CHECK_NOT_NULL(call->outputs, error);
    for (int i = 0; i < (int)context->engine->plan.input_count; i++) {
        CHECK_NOT_NULL(call->inputs, error);
        const thimble_tensor *input = &call->inputs[i];
        bool is_left_out =
            i >= context->engine->info.input_count && input->shape.rank == THIMBLE_UNKNOWN;
        TRY(thimble_context_set_input(context, i, is_left_out ? NULL : input, error));
    }
    return THIMBLE_OK;
}

static thimble_status set_output(thimble_context *context, int index, const thimble_tensor *output,
                                 thimble_error *error) {
    const PlanPort *port = &context->engine->plan.outputs[index];
    const thimble_shape *shape = &output->shape;
    size_t bytes = type_size(port->type);
    bool is_valid = shape->rank >= 0 && shape->rank <= THIMBLE_MAX_RANK;
    for (int axis = 0; is_valid && axis < shape->rank; axis++) {
        is_valid =
            shape->dims[axis] >= 0 && !__builtin_mul_overflow(bytes, shape->dims[axis], &bytes);
    }
    if (!is_valid || (bytes > 0 && !output->data)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "output \"%s\" needs data, and a shape that says how much room it has",
                    port->name);
    }
    return thimble_context_set_output(context, index, (void *)output->data, bytes, output->location,
                                      error);
}

thimble_status thimble_context_prepare_call(thimble_context *context, thimble_call *call,
                                            thimble_error *error) {
    TRY(set_inputs(context, call, error));
    for (int i = 0; i < context->engine->info.output_count; i++) {
        TRY(thimble_context_output_shape(context, i, &call->outputs[i].shape, error));
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_call(thimble_context *context, thimble_call *call,
                                    const thimble_poll *poll, thimble_error *error) {
    TRY(set_inputs(context, call, error));
    call->has_new_shapes = false;
    for (int i = 0; i < context->engine->info.output_count; i++) {
        TRY(set_output(context, i, &call->outputs[i], error));
    }
    TRY(thimble_context_run_polling(context, NULL, poll, error));
    for (int i = 0; i < context->engine->info.output_count; i++) {
        thimble_tensor result;
        TRY(thimble_context_get_output(context, i, &result, error));
        call->has_new_shapes |= !shapes_equal(&result.shape, &call->outputs[i].shape);
        call->outputs[i].shape = result.shape;
    }
    return THIMBLE_OK;
}
