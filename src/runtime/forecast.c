#include "runtime/forecast.h"

static bool load_element(const thimble_context *context, const PlanSize *load, Value *value) {
    int64_t input = load->value.integer / MOST_SIZE_ELEMENTS;
    int64_t element = load->value.integer % MOST_SIZE_ELEMENTS;
    const Binding *binding = &context->bindings[input];
    thimble_type type = context->engine->plan.inputs[input].type;
    if (!binding->is_set || binding->home == HOME_DEVICE || binding->planes || value_type_of(type) != load->type ||
        element >= shape_elements(&context->input_shapes[input])) {
        return false;
    }
    *value = value_load(type, binding->data, element);
    return true;
}

// What cannot be known is marked as having wrapped, which passes to all that depends on it.
static void forecast_size(thimble_context *context, SizeId id) {
    Sizes *sizes = &context->geometry.sizes;
    const PlanSize *size = &sizes->plan->sizes[id];
    if (size->op == OP_LOAD) {
        sizes->has_wrapped[id] = !load_element(context, size, &sizes->values[id]);
    } else if (size->op == OP_SYMBOL) {
        uint32_t forecast = sizes->plan->symbols[size->value.integer].forecast;
        SizeId source = forecast > 0 ? forecast - 1 : id;
        sizes->values[id] = sizes->values[source];
        sizes->has_wrapped[id] = forecast == 0 || sizes->has_wrapped[source];
    } else {
        sizes_evaluate_one(sizes, id);
    }
}

thimble_shape forecast_shape(thimble_context *context, const PlanPort *output) {
    Sizes *sizes = &context->geometry.sizes;
    for (SizeId id = 0; id < sizes->plan->size_count; id++) {
        if (sizes->repeat_masks[id]) {
            forecast_size(context, id);
        }
    }
    thimble_shape shape = sizes_result_shape(sizes, output);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (sizes->has_wrapped[output->dims[axis]] || shape.dims[axis] < 0) {
            shape.dims[axis] = THIMBLE_UNKNOWN;
        }
    }
    sizes_evaluate(sizes);
    return shape;
}
