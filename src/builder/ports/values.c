#include "builder/ports/values.h"

#include "base/shape.h"
#include "builder/ir/computed_sizes.h"

static bool has_values(Work *work, const InputChoice *input) {
    int count = 0;
    for (int profile = 0; profile < input->values.count; profile++) {
        count += input->values.items[profile] != NULL;
    }
    if (count > 0 && count < input->values.count) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "only some profiles give the values of input \"%s\"; give them in all or in none",
                  input->port->name);
    }
    return count > 0;
}

static thimble_shape_range over_all_profiles(const InputChoice *input) {
    thimble_shape_range hull = *input->values.items[0];
    for (int profile = 1; profile < input->values.count; profile++) {
        const thimble_shape_range *range = input->values.items[profile];
        for (int i = 0; i < hull.min.rank; i++) {
            int64_t *min = &hull.min.dims[i];
            int64_t *max = &hull.max.dims[i];
            *min = range->min.dims[i] < *min ? range->min.dims[i] : *min;
            *max = range->max.dims[i] > *max ? range->max.dims[i] : *max;
        }
    }
    return hull;
}

void declare_values(Tensor *tensor, const InputChoice *input) {
    Graph *graph = tensor->graph;
    if (!has_values(graph->work, input)) {
        return;
    }
    const thimble_shape_range range = over_all_profiles(input);
    if (!expr_is(shape_element_count(graph, &tensor->shape), range.min.rank)) {
        work_fail(graph->work, THIMBLE_ERROR_ARGUMENT,
                  "a profile gives %d values of input \"%s\", which has the shape %s",
                  range.min.rank, tensor->name, shape_to_string(graph, &tensor->shape));
    }
    const Expr *outside = expr_integer(graph, 0);
    for (int i = 0; i < range.min.rank; i++) {
        const Expr *value = graph_element_value(tensor, i);
        const Expr *min = expr_number(graph, value->type, (double)range.min.dims[i]);
        const Expr *max = expr_number(graph, value->type, (double)range.max.dims[i]);
        const Expr *fits = expr_and(expr_less_equal(min, value), expr_less_equal(value, max));
        outside = expr_add(outside, expr_not(fits));
    }
    graph_require_none(outside,
                       work_format(graph->work,
                                   "the number of values of input \"%s\" outside the range of its "
                                   "profiles, %s to %s,",
                                   tensor->name, written_shape(&range.min).text,
                                   written_shape(&range.max).text));
    tensor->values = WORK_NEW(graph->work, StatedValues, 1);
    tensor->values->range = range;
}

void check_values_are_used(Graph *graph) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i];
        if (input->values && !input->values->is_used) {
            work_fail(graph->work, THIMBLE_ERROR_SHAPE,
                      "input \"%s\" has the fixed shape %s, so a profile can only give its values, "
                      "and those decide no size; leave it out of the profile",
                      input->name, shape_to_string(graph, &input->shape));
        }
    }
}

const thimble_shape_range *profile_value_ranges(Graph *graph, const InputChoices *choices) {
    size_t count = (size_t)graph->inputs.count;
    thimble_shape_range *ranges = NULL;
    size_t input = 0;
    for (int i = 0; i < choices->count; i++) {
        const InputChoice *choice = &choices->inputs[i];
        if (!input_is_port(choice)) {
            continue;
        }
        if (has_values(graph->work, choice)) {
            size_t profiles = (size_t)choices->profile_count;
            ranges = ranges ? ranges : WORK_NEW(graph->work, thimble_shape_range, profiles * count);
            for (size_t profile = 0; profile < profiles; profile++) {
                // An engine that generates makes several profiles of one.
                ranges[profile * count + input] =
                    *choice->values.items[profile % (size_t)choice->values.count];
            }
        }
        input++;
    }
    return ranges;
}
