#include "builder/ports/inputs.h"

#include "base/element.h"
#include "builder/ir/branches.h"
#include "builder/ir/control.h"
#include "builder/ir/state.h"
#include "builder/onnx/values/choice.h"
#include "builder/ports/guesses.h"
#include "builder/ports/port_types.h"
#include "builder/ports/state/generation.h"
#include "builder/ports/state/positions.h"
#include "builder/ports/values.h"

#include <inttypes.h>
#include <string.h>

// Kernels are chosen for these where no profile says better: one item, of a middling size.
enum {
    TYPICAL_FIRST_AXIS = 1,
    TYPICAL_OTHER_AXIS = 256
};

// ---- What the choices say about one axis ----

typedef struct AxisRange {
    int64_t min;
    int64_t opt;
    int64_t max;
    bool is_guess; // nothing says how long it is
} AxisRange;

static const char *axis_name(const InputChoice *input, int axis) {
    const char *name = axis < input->port->shape.rank ? input->port->dim_names[axis] : NULL;
    return name ? name : "";
}

static bool stated_range(const InputChoice *input, int axis, int profile, AxisRange *range) {
    const thimble_shape *fixed = input->pinned ? &input->pinned->shape : input->shape;
    const thimble_port *port = input->port;
    if (fixed || (axis < port->shape.rank && port->shape.dims[axis] != THIMBLE_UNKNOWN)) {
        int64_t size = fixed ? fixed->dims[axis] : port->shape.dims[axis];
        *range = (AxisRange){size, size, size};
        return true;
    }
    const thimble_shape_range *given =
        profile < input->ranges.count ? input->ranges.items[profile] : NULL;
    if (given) {
        *range = (AxisRange){given->min.dims[axis], given->opt.dims[axis], given->max.dims[axis]};
    }
    return given != NULL;
}

typedef struct NamedAxis {
    const InputChoice *input;
    int axis;
} NamedAxis;

typedef LIST(NamedAxis) NamedAxisList;

// The choices, indexed so that a model of thousands of inputs needs no search.
typedef struct NamedAxes {
    int profile_count; // at least 1
    Table stated;      // from a name to the NamedAxisList of those that have a size or a range
    Table symbols;     // from a name with its range to the symbol
    ExprList guesses;  // the symbols whose typical value is a guessed length
} NamedAxes;

static bool is_ever_stated(const NamedAxes *axes, const InputChoice *input, int axis) {
    AxisRange range;
    for (int profile = 0; profile < axes->profile_count; profile++) {
        if (stated_range(input, axis, profile, &range)) {
            return true;
        }
    }
    return false;
}

static NamedAxes index_axes(Work *work, const InputChoices *choices) {
    NamedAxes axes = {choices->profile_count ? choices->profile_count : 1, {work}, {work}};
    for (int i = 0; i < choices->count; i++) {
        const InputChoice *input = &choices->inputs[i];
        for (int axis = 0; axis < input->port->shape.rank; axis++) {
            const char *name = axis_name(input, axis);
            if (!name[0] || !is_ever_stated(&axes, input, axis)) {
                continue;
            }
            NamedAxisList *list = table_find(&axes.stated, name, strlen(name));
            if (!list) {
                list = WORK_NEW(work, NamedAxisList, 1);
                table_put(&axes.stated, name, strlen(name), list);
            }
            LIST_PUSH(work, *list, ((NamedAxis){input, axis}));
        }
    }
    return axes;
}

// What is stated for this axis, or else for another of the same name.
static AxisRange axis_range(const NamedAxes *axes, const InputChoice *input, int axis,
                            int profile) {
    AxisRange range = {0, axis ? TYPICAL_OTHER_AXIS : TYPICAL_FIRST_AXIS, MAX_DIMENSION, true};
    if (input->pixels && input->pixels->format.layout != THIMBLE_PIXELS_NHWC && axis == 1) {
        range.opt = (int64_t)TYPICAL_OTHER_AXIS / 2 * 3;
    }
    const char *name = axis_name(input, axis);
    if (stated_range(input, axis, profile, &range) || !name[0]) {
        return range;
    }
    const NamedAxisList *others = table_find(&axes->stated, name, strlen(name));
    for (int i = 0; others && i < others->count; i++) {
        if (stated_range(others->items[i].input, others->items[i].axis, profile, &range)) {
            break;
        }
    }
    return range;
}

static AxisRange range_over_profiles(const NamedAxes *axes, const InputChoice *input, int axis) {
    AxisRange hull = axis_range(axes, input, axis, 0);
    for (int profile = 1; profile < axes->profile_count; profile++) {
        AxisRange range = axis_range(axes, input, axis, profile);
        hull.min = range.min < hull.min ? range.min : hull.min;
        hull.max = range.max > hull.max ? range.max : hull.max;
        hull.is_guess &= range.is_guess;
    }
    return hull;
}

// ---- Declaring the inputs ----

static int rank_of(Work *work, const InputChoice *input) {
    const thimble_shape *fixed = input->pinned ? &input->pinned->shape : input->shape;
    int rank = fixed ? fixed->rank : input->port->shape.rank;
    for (int profile = 0; profile < input->ranges.count; profile++) {
        const thimble_shape_range *range = input->ranges.items[profile];
        if (range && (fixed || (rank != THIMBLE_UNKNOWN && rank != range->min.rank))) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT,
                      fixed ? "input \"%s\" has both a fixed shape and a profile; give only one"
                            : "the profiles of input \"%s\" must agree on its rank",
                      input->port->name);
        }
        rank = range ? range->min.rank : rank;
    }
    if (rank == THIMBLE_UNKNOWN) {
        work_fail(work, THIMBLE_ERROR_NEEDS_SHAPE,
                  "the model does not say how many axes input \"%s\" has; give it a shape with "
                  "`shapes` or a range with `profiles`",
                  input->port->name);
    }
    return rank;
}

static bool is_guessed_length(AxisRange range) {
    return range.is_guess && range.opt > TYPICAL_FIRST_AXIS;
}

static const Expr *declare_symbol(Graph *graph, NamedAxes *axes, const char *name,
                                  AxisRange range) {
    const Expr *symbol = graph_symbol(graph, name, range.min, range.max, range.opt);
    if (is_guessed_length(range)) {
        LIST_PUSH(graph->work, axes->guesses, symbol);
    }
    return symbol;
}

static const Expr *declare_axis(Graph *graph, NamedAxes *axes, const InputChoice *input, int axis) {
    AxisRange range = range_over_profiles(axes, input, axis);
    if (range.min == range.max) {
        return expr_integer(graph, range.min);
    }
    const char *name = axis_name(input, axis);
    if (!name[0]) {
        name = work_format(graph->work, "%s[%d]", input->port->name, axis);
        return declare_symbol(graph, axes, name, range);
    }
    const char *key =
        work_format(graph->work, "%" PRId64 " %" PRId64 " %s", range.min, range.max, name);
    const Expr *symbol = table_find(&axes->symbols, key, strlen(key));
    if (!symbol) {
        symbol = declare_symbol(graph, axes, name, range);
        table_put(&axes->symbols, key, strlen(key), (void *)symbol);
    }
    return symbol;
}

static Tensor *declare_input(Graph *graph, NamedAxes *axes, const InputChoice *input) {
    const thimble_port *port = input->port;
    Shape shape = {rank_of(graph->work, input)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = declare_axis(graph, axes, input, axis);
    }
    if (input->pinned) {
        size_t bytes = (size_t)shape_element_count(graph, &shape)->max * type_size(port->type);
        Source source = source_from_bytes(input->pinned->data, bytes);
        return graph_literal(graph, port->name, port->type, &shape, &source, 0);
    }
    Tensor *tensor = graph_input(graph, port->name, port->type, &shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        tensor->dim_names[axis] = axis_name(input, axis);
    }
    return tensor;
}

// `lengths` has the symbols so far, by their numbers.
static Tensor *declare_state(Graph *graph, const InputChoice *input, const Expr **lengths) {
    const StateChoice *state = input->state;
    const Expr *length = NULL;
    if (state->axis != NO_STATE_AXIS) {
        int64_t most = state->shape.dims[state->axis] - state->least_growth;
        most = most > 1 ? most : 1;
        Symbol symbol = {"length", .is_repeat_index = true, .max = most, .typical = (most + 1) / 2,
                         .bound = expr_integer(graph, most)};
        length = lengths[state->length] ? lengths[state->length] : graph_add_symbol(graph, symbol);
        lengths[state->length] = length;
    }
    return graph_state(graph, input->port->name, input->model_type, &state->shape, state->axis,
                       length);
}

static Tensor *as_model_takes_it(const InputChoice *input, Tensor *given) {
    if (!input->pinned) {
        declare_values(given, input);
    }
    Tensor *tensor = input->pixels ? decode_pixels(input->pixels, given)
                                   : convert_input(given, input->model_type);
    given->is_always_read = tensor != given || given->values;
    tensor->only_grows = input->output != NULL;
    return tensor;
}

static Tensor *as_optional(const InputChoice *input, Tensor *given) {
    Graph *graph = given->graph;
    given->is_optional = true;
    given->mismatches = graph_symbol(graph, given->name, 0, 1, 0);
    const Expr *is_fed = expr_not(given->mismatches);
    graph_open_branch(graph, is_fed);
    Tensor *element = as_model_takes_it(input, given);
    graph_close_repeat(graph);
    given->is_always_read = true; // as far as being empty goes
    return merge_values(is_fed, element, no_element(graph));
}

Tensor **lower_between_ports(Graph *graph, const OnnxModel *model, const InputChoices *choices) {
    NamedAxes axes = index_axes(graph->work, choices);
    graph->bounds = choices->bounds;
    Tensor **tensors = WORK_NEW(graph->work, Tensor *, (size_t)choices->count);
    const Expr **lengths = WORK_NEW(graph->work, const Expr *, (size_t)choices->count);
    for (int i = 0; i < choices->count; i++) {
        const InputChoice *input = &choices->inputs[i];
        if (input->source == SOURCE_STATE) {
            tensors[i] = declare_state(graph, input, lengths);
        } else if (input->source == SOURCE_CALLER && !input_lacks_rank(input)) {
            Tensor *given = declare_input(graph, &axes, input);
            tensors[i] = input->is_optional && !input->pinned ? as_optional(input, given)
                                                              : as_model_takes_it(input, given);
        }
    }
    supply_inputs(choices, tensors);
    onnx_lower(model, graph, tensors);
    graph->origin = NULL;
    check_values_are_used(graph);
    check_stated_bounds(graph);
    enlarge_guesses(graph, &axes.guesses);
    return tensors;
}

static bool is_kept(const InputChoices *choices, const Tensor *output) {
    bool is_named = choices->kept_outputs.count == 0;
    for (int i = 0; i < choices->kept_outputs.count; i++) {
        is_named |= strcmp(choices->kept_outputs.items[i], output->name) == 0;
    }
    return is_named;
}

void lower_with_choices(Graph *graph, const OnnxModel *model, const InputChoices *choices) {
    Tensor **tensors = lower_between_ports(graph, model, choices);
    for (int i = 0; i < choices->count; i++) {
        const char *name = choices->inputs[i].output;
        Tensor *output = name ? tensor_named(&graph->outputs, name) : NULL;
        if (output) {
            drop_output(output);
        }
        if (output && tensors[i]->state) {
            state_set_present(tensors[i]->state, output);
        }
    }
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        if (!is_kept(choices, graph->outputs.items[i])) {
            drop_output(graph->outputs.items[i]);
        }
    }
    if (graph->states.count > 0 && choices->state->generates) {
        add_generation_outputs(graph, tensors[choices->count - 1], choices->is_for_gpu);
    }
    for (int i = 0; i < choices->output_types.count; i++) {
        const OutputType *chosen = &choices->output_types.items[i];
        convert_output(graph, chosen->name, chosen->type);
    }
}

static thimble_shape_range input_range(const Tensor *tensor, const NamedAxes *axes,
                                       const InputChoice *input, int profile) {
    int rank = tensor->shape.rank;
    thimble_shape_range result = {{rank}, {rank}, {rank}};
    for (int axis = 0; axis < rank; axis++) {
        AxisRange range = axis_range(axes, input, axis, profile);
        int64_t limit = tensor->shape.dims[axis]->max;
        if (range.max > limit && range.max != MAX_DIMENSION) {
            work_fail(tensor->graph->work, THIMBLE_ERROR_SHAPE,
                      "a profile lets axis %d of input \"%s\" reach %" PRId64
                      ", but the model allows at most %" PRId64 "; lower the profile's maximum",
                      axis, tensor->name, range.max, limit);
        }
        range.max = range.max < limit ? range.max : limit;
        if (is_guessed_length(range_over_profiles(axes, input, axis))) {
            int64_t enlarged = expr_typical(tensor->shape.dims[axis]);
            range.opt = enlarged > range.opt ? enlarged : range.opt;
        }
        int64_t least = tensor->shape.dims[axis]->min;
        result.min.dims[axis] = range.is_guess && least > range.min ? least : range.min;
        result.opt.dims[axis] = range.opt < limit ? range.opt : limit;
        result.max.dims[axis] = range.max == MAX_DIMENSION ? THIMBLE_UNKNOWN : range.max;
    }
    return result;
}

const thimble_shape_range *profile_ranges(Graph *graph, const InputChoices *choices) {
    const NamedAxes axes = index_axes(graph->work, choices);
    size_t count = (size_t)axes.profile_count * (size_t)graph->inputs.count;
    thimble_shape_range *ranges = WORK_NEW(graph->work, thimble_shape_range, count);
    thimble_shape_range *next = ranges;
    for (int profile = 0; profile < axes.profile_count; profile++) {
        Tensor *const *tensor = graph->inputs.items;
        for (int i = 0; i < choices->count; i++) {
            if (input_is_port(&choices->inputs[i])) {
                *next++ = input_range(*tensor++, &axes, &choices->inputs[i], profile);
            }
        }
    }
    return ranges;
}
