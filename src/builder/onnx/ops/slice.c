// Operators that cut, join or pad. Each is a view: it only computes where to read.
#include "builder/ir/value_limits.h"
#include "builder/onnx/formula.h"

// ---- Slice, Split and Concat ----

// A start or an end, counted from the front and held between `low` and `high`.
static const Expr *slice_bound(const Expr *bound, const Expr *dim, const Expr *low,
                               const Expr *high) {
    // Exporters write "to the end" as the largest integer, of 32 or 64 bits.
    if (bound->min >= MAX_DIMENSION) {
        return high;
    }
    if (bound->max <= -MAX_DIMENSION) {
        return expr_min(low, high);
    }
    return clamped(wrap_index(bound, dim), low, high);
}

typedef struct Range {
    const Expr *start;
    const Expr *count;
    const Expr *step;
} Range;

// Whether the limits of the data put all from `start` to `end` within the axis.
static bool lies_within(const Expr *dim, const Expr *start, const Expr *end) {
    const Expr *first = limits_of(start).low;
    const Expr *last = limits_of(end).high;
    return first && first->min >= 0 && last && expr_is(expr_less_equal(last, dim), 1);
}

// The start is only where to read, so it may stay data.
static Range slice_range(const Expr *dim, const Expr *start, const Expr *end, const Expr *step) {
    const Expr *zero = number_like(dim, 0);
    // Any longer stride also takes just one element.
    step = clamped(step, number_like(dim, -MAX_DIMENSION), number_like(dim, MAX_DIMENSION));
    const Expr *stride = expr_max(expr_unary(OP_ABS, step), number_like(dim, 1));
    const Expr *most = dim;
    if (!expr_is_size(start) && expr_is_size(step) && step->min > 0) {
        const Expr *length = expr_subtract(end, start);
        if (expr_is_size(length) && length->min >= 0) {
            if (lies_within(dim, start, end)) {
                return (Range){start, expr_ceil_divide(length, stride), step};
            }
            most = expr_min(dim, expr_ceil_divide(length, stride));
        }
    }

    const Expr *goes_back = is_negative(step);
    const Expr *high = expr_subtract(dim, goes_back);
    start = slice_bound(start, dim, zero, high);
    end = slice_bound(end, dim, expr_times(goes_back, -1), high);
    const Expr *span = expr_select(goes_back, expr_subtract(start, end), expr_subtract(end, start));
    return (Range){start, graph_read_size(expr_ceil_divide(expr_max(span, zero), stride), most),
                   step};
}

static void lower_slice(Call *call) {
    Tensor *x = call->inputs[0];
    ExprList starts = values_from_either(call, "starts", 1);
    ExprList ends = values_from_either(call, "ends", 2);
    IntegerList axes =
        axes_or_first(call, integers_from_either(call, "axes", 3), starts.count, x->shape.rank);
    ExprList steps = known_values(call, 4);
    require_count(call, ends.count, starts.count, "ends");
    require_count(call, axes.count, starts.count, "axes");
    if (steps.count) {
        require_count(call, steps.count, starts.count, "steps");
    }

    Shape shape = x->shape;
    Point source = point_in(&shape);
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.items[i];
        const Expr *step = steps.count ? steps.items[i] : expr_integer(call->graph, 1);
        if (expr_is(step, 0)) {
            call_fail(call, "the step on axis %d is 0", axis);
        }
        graph_require_none(expr_equal(step, number_like(step, 0)), "the number of steps of 0");
        Range range = slice_range(shape.dims[axis], starts.items[i], ends.items[i], step);
        shape.dims[axis] = range.count;
        source.at[axis] =
            expr_add(range.start, expr_multiply(expr_index(axis, range.count), range.step));
    }
    set_output(call, 0, graph_map(call->graph, x->type, &shape, expr_load(x, source.at)));
}

// From opset 18 the last part may be smaller than the others.
static ExprList even_split(const Call *call, const Expr *dim) {
    int count = call->output_count;
    if (integer_attribute(call, "num_outputs", count) != count) {
        call_fail(call, "num_outputs is not its number of outputs, which is %d", count);
    }
    const Expr *size = call->opset >= 18 ? expr_ceil_divide(dim, number_like(dim, count))
                                         : exact_quotient(call, dim, count, "the split dimension");
    ExprList sizes = {0};
    for (int i = 1; i < count; i++) {
        LIST_PUSH(call->graph->work, sizes, size);
    }
    const Expr *last = call->opset >= 18 ? expr_subtract(dim, expr_times(size, count - 1)) : size;
    LIST_PUSH(call->graph->work, sizes, last);
    return sizes;
}

static void lower_split(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, 0, x->shape.rank);
    ExprList sizes = values_from_either(call, "split", 1);
    if (sizes.count == 0) {
        sizes = even_split(call, x->shape.dims[axis]);
    }
    require_count(call, sizes.count, call->output_count, "split");

    const Expr **begins = WORK_NEW(call->graph->work, const Expr *, sizes.count + 1);
    begins[0] = expr_integer(call->graph, 0);
    for (int i = 0; i < sizes.count; i++) {
        if (!expr_is_size(sizes.items[i])) {
            sizes.items[i] = graph_read_size(sizes.items[i], x->shape.dims[axis]);
        }
        begins[i + 1] = expr_add(begins[i], checked_dim(call, sizes.items[i]));
    }
    graph_require_equal(call->graph, begins[sizes.count], x->shape.dims[axis],
                        "the sum of the parts and the split dimension");
    for (int i = 0; i < sizes.count; i++) {
        set_output(call, i, view_slice(x, axis, begins[i], sizes.items[i]));
    }
}

static void lower_concat(Call *call) {
    int rank = call->inputs[0]->shape.rank;
    int axis =
        checked_axis(call, required_attribute(call, "axis", ATTRIBUTE_INTEGER)->integer, rank);
    for (int i = 1; i < call->input_count; i++) {
        ranked_input(call, i, rank, rank);
    }
    set_output(call, 0, view_concat(call->inputs, call->input_count, axis));
}

// ---- Pad ----

typedef enum PadMode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP
} PadMode;

// For each axis; NULL where it is left alone.
typedef struct Padding {
    const Expr *before[MAX_RANK];
    const Expr *after[MAX_RANK];
} Padding;

// Mirrors a position that is less than one whole dimension outside.
static const Expr *reflect_once(const Expr *position, const Expr *dim) {
    const Expr *distance = expr_unary(OP_ABS, position);
    return expr_min(distance, expr_subtract(expr_times(expr_plus(dim, -1), 2), distance));
}

static const Expr *reflect(const Call *call, const Expr *position, const Expr *dim,
                           const Expr *widest_pad) {
    const Expr *last = expr_plus(dim, -1);
    if ((expr_is_constant(dim) && widest_pad->max > last->min) || !expr_is_size(widest_pad)) {
        return reflect_once(expr_modulo(position, expr_times(last, 2)), dim);
    }
    graph_require_at_most(call->graph, widest_pad, last, "the padding to be mirrored");
    return reflect_once(position, dim);
}

static Tensor *pad_with_value(const Call *call, Tensor *x, const Padding *pads, const Expr *value) {
    Shape shape = x->shape;
    Point source = point_in(&shape);
    const Expr *is_inside = expr_integer(call->graph, 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!pads->before[axis]) {
            continue;
        }
        const Expr *dim = x->shape.dims[axis];
        const Expr *added = expr_add(pads->before[axis], pads->after[axis]);
        shape.dims[axis] = checked_dim(call, expr_add(dim, added));
        source.at[axis] = expr_subtract(expr_index(axis, shape.dims[axis]), pads->before[axis]);
        is_inside = expr_and(is_inside, expr_in_range(source.at[axis], dim));
    }
    const Expr *element = expr_load_if(x, source.at, is_inside);
    value = value ? expr_convert(value, element->type) : number_like(element, 0);
    return graph_map(call->graph, x->type, &shape, expr_select(is_inside, element, value));
}

// Negative pads cut the tensor first, and the border is made from what is left.
static Tensor *pad_with_elements(const Call *call, Tensor *x, const Padding *pads, PadMode mode) {
    const Expr *zero = expr_integer(call->graph, 0);
    Shape shape = x->shape;
    Point source = point_in(&shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!pads->before[axis]) {
            continue;
        }
        const Expr *before = expr_max(pads->before[axis], zero);
        const Expr *after = expr_max(pads->after[axis], zero);
        const Expr *cut_before = expr_subtract(before, pads->before[axis]);
        const Expr *cut = expr_add(cut_before, expr_subtract(after, pads->after[axis]));
        graph_require_at_most(call->graph, cut, expr_plus(x->shape.dims[axis], -1),
                              "what is cut from an axis that is then padded with its elements");
        const Expr *dim = expr_subtract(x->shape.dims[axis], cut);
        shape.dims[axis] = checked_dim(call, expr_add(dim, expr_add(before, after)));

        const Expr *position = expr_subtract(expr_index(axis, shape.dims[axis]), before);
        if (mode == PAD_REFLECT) {
            position = reflect(call, position, dim, expr_max(before, after));
        } else if (mode == PAD_EDGE) {
            position = clamped(position, zero, expr_plus(dim, -1));
        } else {
            position = expr_modulo(position, dim);
        }
        source.at[axis] = expr_add(position, cut_before);
    }
    return graph_map(call->graph, x->type, &shape, expr_load(x, source.at));
}

static void lower_pad(Call *call) {
    static const char *const MODES[] = {"constant", "reflect", "edge", "wrap", NULL};
    Tensor *x = call->inputs[0];
    int rank = x->shape.rank;
    ExprList sizes = values_from_either(call, "pads", 1);
    IntegerList axes = axes_or_first(call, known_integers(call, 3), rank, rank);
    require_count(call, sizes.count, 2 * axes.count, "pads");
    Padding pads = {0};
    for (int i = 0; i < axes.count; i++) {
        const Expr *before = sizes.items[i];
        const Expr *after = sizes.items[axes.count + i];
        const Expr *widest = expr_max(expr_unary(OP_ABS, before), expr_unary(OP_ABS, after));
        if (expr_is_size(widest)) {
            checked_dim(call, widest);
        } else {
            graph_require_at_most(call->graph, widest, number_like(widest, MAX_DIMENSION),
                                  "a padding");
        }
        if (!expr_is(before, 0) || !expr_is(after, 0)) {
            pads.before[axes.items[i]] = before;
            pads.after[axes.items[i]] = after;
        }
    }

    PadMode mode = (PadMode)choice_attribute(call, "mode", MODES);
    if (mode != PAD_CONSTANT) {
        set_output(call, 0, pad_with_elements(call, x, &pads, mode));
        return;
    }
    const Expr *value = expr_number(call->graph, VALUE_DOUBLE, real_attribute(call, "value", 0));
    if (call_input(call, 2)) {
        value = scalar_input(call, 2);
    }
    set_output(call, 0, pad_with_value(call, x, &pads, value));
}

static void lower_center_crop_pad(Call *call) {
    Tensor *x = call->inputs[0];
    int rank = x->shape.rank;
    Shape wanted = known_shape(call, 1);
    IntegerList axes = axes_or_first(call, integers_attribute(call, "axes"), rank, rank);
    require_count(call, wanted.rank, axes.count, "shape");
    Padding pads = {0};
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.items[i];
        const Expr *added = expr_subtract(wanted.dims[i], x->shape.dims[axis]);
        pads.before[axis] = expr_divide(added, number_like(added, 2));
        pads.after[axis] = expr_subtract(added, pads.before[axis]);
    }
    set_output(call, 0, pad_with_value(call, x, &pads, NULL));
}

static void lower_trilu(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    int rank = x->shape.rank;
    Point point = point_in(&x->shape);
    const Expr *diagonal = expr_subtract(point.at[rank - 1], point.at[rank - 2]);
    const Expr *edge = call_input(call, 1) ? scalar_input(call, 1) : number_like(diagonal, 0);
    const Expr *is_kept = flag_attribute(call, "upper", true) ? expr_less_equal(edge, diagonal)
                                                              : expr_less_equal(diagonal, edge);
    set_output(call, 0, map_like(x, expr_load_if(x, point.at, is_kept)));
}

#define PAD_LIMITS "A dynamic axis must be longer than the padding that mirrors it."

static const Operator ROWS[] = {
    {"CenterCropPad", 18, lower_center_crop_pad, "any integer", "axes"},
    {"Concat", 4, lower_concat, "Any Any*", "axis"},
    {"Pad", 2, lower_pad, "float", "mode pads value", .limits = PAD_LIMITS},
    {"Pad", 11, lower_pad, "Any integer Any? integer?", "mode", .limits = PAD_LIMITS},
    {"Slice", 1, lower_slice, "any", "axes ends starts"},
    {"Slice", 10, lower_slice, "any integer integer integer? integer?"},
    {"Split", 2, lower_split, "any", "axis split"},
    {"Split", 13, lower_split, "any integer?", "axis"},
    {"Split", 18, lower_split, "any integer?", "axis num_outputs"},
    {"Trilu", 14, lower_trilu, "any integer?", "upper"},
};

const OperatorFamily SLICE_OPERATORS = {"Cutting, joining and padding", ROWS, COUNT_OF(ROWS)};
