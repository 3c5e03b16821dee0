#include "runtime/forecast.h"

#include "runtime/read_size.h"
#include "runtime/shapes.h"

static bool load_element(const thimble_context *context, const PlanSize *load, Value *value) {
    int64_t input = load->value.integer / MOST_SIZE_ELEMENTS;
    int64_t element = load->value.integer % MOST_SIZE_ELEMENTS;
    const Binding *binding = &context->bindings[input];
    thimble_type type = context->engine->plan.inputs[input].type;
    if (!binding->is_set || binding->home == HOME_DEVICE || binding->planes ||
        value_type_of(type) != load->type ||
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

// `is_certain` is cleared if a size that is unknown could yet fail the run.
static thimble_status check_forecasts(const thimble_context *context, bool *is_certain,
                                      thimble_error *error) {
    const Sizes *sizes = &context->geometry.sizes;
    const Plan *plan = sizes->plan;
    for (uint32_t i = 0; i < plan->constraint_count; i++) {
        const PlanConstraint *constraint = &plan->constraints[i];
        if (sizes->has_wrapped[constraint->left] || sizes->has_wrapped[constraint->right]) {
            *is_certain = false;
        } else if (constraint->checked_at > 0) {
            TRY(check_constraint(sizes, constraint, error));
        }
    }
    const PlanProgram *program = geometry_program(&context->geometry);
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (step->kind != STEP_READ_SIZE) {
            continue;
        }
        uint32_t forecast = plan->symbols[step->index_symbol].forecast;
        if (forecast == 0 || sizes->has_wrapped[forecast - 1] || sizes->has_wrapped[step->count]) {
            *is_certain = false;
        } else {
            TRY(check_read_size(sizes, step, sizes_integer(sizes, forecast - 1), error));
        }
    }
    return THIMBLE_OK;
}

// On a GPU, a run that has failed goes on with its sizes at 0, and must still fit its outputs.
static thimble_shape shape_after_failure(Sizes *sizes, const PlanPort *output) {
    for (SizeId id = 0; id < sizes->plan->size_count; id++) {
        if (sizes->repeat_masks[id] && sizes->plan->sizes[id].op == OP_SYMBOL) {
            sizes->values[id].integer = 0;
        } else if (sizes->repeat_masks[id]) {
            sizes_evaluate_one(sizes, id);
        }
    }
    return sizes_result_shape(sizes, output);
}

thimble_status forecast_shape(thimble_context *context, const PlanPort *output,
                              thimble_shape *shape, thimble_error *error) {
    Sizes *sizes = &context->geometry.sizes;
    *shape = sizes_shape(sizes, output);
    if (!sizes->plan->value_ranges || !sizes_depend_on_data(sizes, output)) {
        return THIMBLE_OK;
    }
    const thimble_shape if_failed = shape_after_failure(sizes, output);
    for (SizeId id = 0; id < sizes->plan->size_count; id++) {
        if (sizes->repeat_masks[id]) {
            forecast_size(context, id);
        }
    }
    bool is_certain = true;
    thimble_status status = check_forecasts(context, &is_certain, error);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = sizes_integer(sizes, output->dims[axis]);
        bool is_enough = size >= 0 && (is_certain || size >= if_failed.dims[axis]);
        if (!sizes->has_wrapped[output->dims[axis]] && is_enough) {
            shape->dims[axis] = size;
        }
    }
    sizes_evaluate(sizes);
    return status;
}
