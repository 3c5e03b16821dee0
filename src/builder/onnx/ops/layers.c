// What TensorRT's layers can say and ONNX's operators cannot.
#include "builder/onnx/formula.h"

// What a position outside the input reads.
typedef enum SliceBorder {
    BORDER_FAILS,
    BORDER_WRAPS,
    BORDER_CLAMPS,
    BORDER_IS_FILLED,
    BORDER_REFLECTS
} SliceBorder;

static void require_inside(const Expr *position, const Expr *count, const Expr *dim) {
    const Expr *zero = number_like(dim, 0);
    const Expr *is_empty = expr_less_equal(count, zero);
    graph_require_at_most(dim->graph, expr_select(is_empty, zero, expr_plus(position, 1)), dim,
                          "the slice's reach");
    graph_require_at_most(dim->graph, expr_select(is_empty, zero, expr_times(position, -1)), zero,
                          "the amount by which the slice starts before its input");
}

static const Expr *folded_inside(const Expr *position, const Expr *dim, SliceBorder border) {
    const Expr *last = expr_plus(dim, -1);
    graph_require_at_most(dim->graph, number_like(dim, 1), dim, "the least that a slice reads");
    if (border == BORDER_WRAPS) {
        return expr_modulo(position, dim);
    }
    if (border == BORDER_CLAMPS) {
        return clamped(position, number_like(dim, 0), last);
    }
    const Expr *period = expr_max(expr_times(last, 2), number_like(dim, 1));
    const Expr *phase = expr_modulo(position, period);
    return expr_min(phase, expr_subtract(period, phase));
}

static void lower_strided_slice(Call *call) {
    static const char *const MODES[] = {"strict", "wrap", "clamp", "fill", "reflect", NULL};
    SliceBorder border = (SliceBorder)choice_attribute(call, "mode", MODES);
    Tensor *x = call->inputs[0];
    ExprList starts = known_sizes(call, 1);
    ExprList sizes = known_sizes(call, 2);
    ExprList strides = known_sizes(call, 3);
    IntegerList axes = axes_or_first(call, known_integers(call, 5), x->shape.rank, x->shape.rank);
    require_count(call, starts.count, axes.count, "start");
    require_count(call, sizes.count, axes.count, "size");
    require_count(call, strides.count, axes.count, "stride");

    Shape shape = x->shape;
    Point source = point_in(&shape);
    const Expr *is_inside = expr_integer(call->graph, 1);
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.items[i];
        const Expr *dim = x->shape.dims[axis];
        const Expr *count = shape.dims[axis] = checked_dim(call, sizes.items[i]);
        const Expr *start = starts.items[i];
        const Expr *last = expr_add(start, expr_multiply(expr_plus(count, -1), strides.items[i]));
        source.at[axis] = expr_add(start, expr_multiply(expr_index(axis, count), strides.items[i]));
        if (expr_is(start, 0) && expr_is(strides.items[i], 1) && count == dim) {
            continue;
        }
        if (border == BORDER_FAILS) {
            require_inside(start, count, dim);
            require_inside(last, count, dim);
        } else if (border == BORDER_IS_FILLED) {
            is_inside = expr_and(is_inside, expr_in_range(source.at[axis], dim));
        } else {
            source.at[axis] = folded_inside(source.at[axis], dim, border);
        }
    }
    const Expr *value = expr_load_if(x, source.at, is_inside);
    if (call_input(call, 4)) {
        value = expr_select(is_inside, value, scalar_input(call, 4));
    }
    set_output(call, 0, graph_map(call->graph, x->type, &shape, value));
}

static void lower_assert(Call *call) {
    const char *message = required_attribute(call, "message", ATTRIBUTE_STRING)->string;
    const char *subject =
        work_format(call->graph->work, "the number of failures of the assertion \"%s\"", message);
    ExprList conditions = known_sizes(call, 1);
    for (int i = 0; i < conditions.count; i++) {
        graph_require_at_most(call->graph, expr_not(conditions.items[i]),
                              expr_integer(call->graph, 0), subject);
    }
    set_output(call, 0, call->inputs[0]);
}

static const Operator ROWS[] = {
    {"thimble.Assert", 1, lower_assert, "any bool", "message",
     .limits = "It gives its first input, and a run fails unless all of the second is true."},
    {"thimble.StridedSlice", 1, lower_strided_slice, "Any integer integer integer Any? integer?",
     "mode",
     .limits = "The inputs are those of `ISliceLayer`, and the modes strict, wrap, clamp, fill and "
               "reflect."},
};

const OperatorFamily LAYER_OPERATORS = {"For TensorRT's layers", ROWS, COUNT_OF(ROWS)};
