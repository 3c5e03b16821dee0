// Operators that read a shape, or that arrange all of a tensor's elements in another one.
#include "builder/ir/value_limits.h"
#include "builder/onnx/formula.h"
#include "builder/onnx/values/choice.h"

static void lower_identity(Call *call) {
    set_output(call, 0, call->inputs[0]);
}

static int clamp_axis(int64_t axis, int rank) {
    int64_t position = axis < 0 ? axis + rank : axis;
    if (position < 0) {
        return 0;
    }
    return position > rank ? rank : (int)position;
}

static void lower_shape(Call *call) {
    const Shape *shape = &call->inputs[0]->shape;
    int start = clamp_axis(integer_attribute(call, "start", 0), shape->rank);
    int end = clamp_axis(integer_attribute(call, "end", shape->rank), shape->rank);
    const Expr *count = expr_integer(call->graph, end > start ? end - start : 0);
    set_output(call, 0,
               graph_from_elements(call->graph, THIMBLE_INT64, &SHAPE(count), shape->dims + start));
}

static void lower_size(Call *call) {
    const Expr *size = shape_element_count(call->graph, &call->inputs[0]->shape);
    set_output(call, 0, graph_from_elements(call->graph, THIMBLE_INT64, &(Shape){0}, &size));
}

// A size of 0 stands for the input's own dimension. One that varies may be 0 only if that is too,
// which keeps it a plain expression.
static const Expr *reshaped_dim(const Call *call, const Expr *size, int axis) {
    const Shape *input = &call->inputs[0]->shape;
    const Expr *own = axis < input->rank ? input->dims[axis] : NULL;
    if (flag_attribute(call, "allowzero", false) || size == own) {
        return checked_dim(call, size);
    }
    if (expr_is(size, 0)) {
        if (!own) {
            call_fail(call, "a 0 in the shape copies axis %d, which the input lacks", axis);
        }
        return own;
    }
    if (!expr_is_constant(size)) {
        const Expr *least = own ? expr_min(own, number_like(size, 1)) : number_like(size, 1);
        graph_require_at_most(call->graph, expr_subtract(least, size), number_like(size, 0),
                              "the amount by which a dimension is below 1");
    }
    return checked_dim(call, size);
}

// What -1 stands for. Dimensions that both shapes have are cancelled first: a division by one that
// may be 0 would not simplify, and its bound would be the square of what is needed.
static const Expr *inferred_dim(Graph *graph, Shape input, Shape others) {
    for (int i = 0; i < input.rank; i++) {
        for (int k = 0; k < others.rank; k++) {
            if (input.dims[i] == others.dims[k]) {
                input.dims[i] = others.dims[k] = expr_integer(graph, 1);
            }
        }
    }
    return expr_floor_divide(shape_element_count(graph, &input),
                             shape_element_count(graph, &others));
}

// Any value that is data may turn out to be 0 or -1. Where it is the only unknown, the number of
// elements decides the dimension, and the value is only checked.
static void settle_data_dims(const Call *call, Shape *shape, int inferred_axis) {
    Graph *graph = call->graph;
    const Shape *input = &call->inputs[0]->shape;
    const Expr *one = expr_integer(graph, 1);
    const Expr *infers[MAX_RANK] = {0};
    Shape others = *shape;
    int unknowns = inferred_axis >= 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *value = shape->dims[axis];
        if (expr_is_size(value)) {
            continue;
        }
        const Expr *low = limits_of(value).low;
        infers[axis] =
            low && low->min >= 0 ? number_like(one, 0) : expr_equal(value, number_like(one, -1));
        if (axis < input->rank && !(low && low->min > 0) &&
            !flag_attribute(call, "allowzero", false)) {
            shape->dims[axis] =
                expr_select(expr_equal(value, number_like(one, 0)), input->dims[axis], value);
        }
        others.dims[axis] = expr_select(infers[axis], one, shape->dims[axis]);
        unknowns++;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *given = shape->dims[axis];
        if (infers[axis] && unknowns == 1) {
            others.dims[axis] = one;
            shape->dims[axis] = checked_dim(call, inferred_dim(graph, *input, others));
            graph_require_equal(graph, expr_select(infers[axis], shape->dims[axis], given),
                                shape->dims[axis], "a dimension and what the others leave for it");
        } else if (infers[axis]) {
            const Expr *rest = inferred_dim(graph, *input, others);
            shape->dims[axis] = checked_dim(call, expr_select(infers[axis], rest, given));
        }
    }
}

static void lower_reshape(Call *call) {
    Tensor *x = call->inputs[0];
    ExprList sizes = known_values(call, 1);
    require_rank_fits(call, sizes.count);
    Shape shape = {sizes.count};
    int inferred_axis = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *size = sizes.items[axis];
        if (!expr_is(size, -1)) {
            shape.dims[axis] = expr_is_size(size) ? reshaped_dim(call, size, axis) : size;
            continue;
        }
        if (inferred_axis >= 0) {
            call_fail(call, "the shape has -1 more than once");
        }
        inferred_axis = axis;
        shape.dims[axis] = expr_integer(call->graph, 1);
    }
    settle_data_dims(call, &shape, inferred_axis);

    const Expr *count = shape_element_count(call->graph, &x->shape);
    if (inferred_axis >= 0) {
        if (expr_is(shape_element_count(call->graph, &shape), 0)) {
            call_fail(call, "the shape has both -1 and 0, so the -1 could be anything");
        }
        shape.dims[inferred_axis] = checked_dim(call, inferred_dim(call->graph, x->shape, shape));
    }
    graph_require_equal(call->graph, count, shape_element_count(call->graph, &shape),
                        "the numbers of elements before and after the reshape");
    set_output(call, 0, view_reshape(x, &shape));
}

static void lower_flatten(Call *call) {
    Tensor *x = call->inputs[0];
    int rank = x->shape.rank;
    int64_t attribute = integer_attribute(call, "axis", 1);
    int axis = attribute == rank ? rank : checked_axis(call, attribute, rank);
    const Expr *rows = expr_product(call->graph, x->shape.dims, axis);
    const Expr *columns = expr_product(call->graph, x->shape.dims + axis, rank - axis);
    set_output(call, 0, view_reshape(x, &SHAPE(rows, columns)));
}

typedef struct Squeezing {
    Tensor *x;
    int axis; // those after it have been seen to
} Squeezing;

static Tensor **squeeze_ones(Tensor *x, int axis);

static Tensor **squeeze_if(void *user, bool is_one) {
    const Squeezing *rest = user;
    return squeeze_ones(view_squeeze(rest->x, (uint32_t)is_one << rest->axis), rest->axis - 1);
}

// A dynamic axis may be 1 or not, so the result is a choice between ranks.
static Tensor **squeeze_ones(Tensor *x, int axis) {
    if (axis < 0) {
        Tensor **result = WORK_NEW(x->graph->work, Tensor *, 1);
        *result = x;
        return result;
    }
    const Expr *dim = x->shape.dims[axis];
    return lower_fork(
        &(Fork){expr_equal(dim, number_like(dim, 1)), 1, squeeze_if, &(Squeezing){x, axis}});
}

static void lower_squeeze(Call *call) {
    Tensor *x = call->inputs[0];
    IntegerList listed = integers_from_either(call, "axes", 1);
    if (listed.count == 0) {
        set_output(call, 0, *squeeze_ones(x, x->shape.rank - 1));
        return;
    }
    uint32_t axes = checked_axes(call, listed, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axes & (1U << axis)) {
            graph_require_equal(call->graph, x->shape.dims[axis], expr_integer(call->graph, 1),
                                "a squeezed dimension and 1");
        }
    }
    set_output(call, 0, view_squeeze(x, axes));
}

static void lower_unsqueeze(Call *call) {
    Tensor *x = call->inputs[0];
    if (!call_input(call, 1)) {
        required_attribute(call, "axes", ATTRIBUTE_INTEGERS);
    }
    IntegerList axes = integers_from_either(call, "axes", 1);
    int rank = x->shape.rank + axes.count;
    require_rank_fits(call, rank);
    set_output(call, 0, view_unsqueeze(x, checked_axes(call, axes, rank)));
}

static void lower_transpose(Call *call) {
    Tensor *x = call->inputs[0];
    int rank = x->shape.rank;
    IntegerList listed = axes_or_first(call, integers_attribute(call, "perm"), 0, rank);
    if (listed.count) {
        require_count(call, listed.count, rank, "perm");
    }
    int permutation[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        permutation[axis] = listed.count ? (int)listed.items[axis] : rank - 1 - axis;
    }
    set_output(call, 0, view_transpose(x, permutation));
}

static void lower_expand(Call *call) {
    Tensor *x = call->inputs[0];
    Shape wanted = known_shape(call, 1);
    Shape shape = broadcast_shapes(call->graph, &x->shape, &wanted);
    set_output(call, 0, view_broadcast(x, &shape));
}

static void lower_tile(Call *call) {
    Tensor *x = call->inputs[0];
    Shape shape = known_shape(call, 1);
    require_count(call, shape.rank, x->shape.rank, "repeats");
    Point source = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *dim = x->shape.dims[axis];
        shape.dims[axis] = checked_dim(call, expr_multiply(shape.dims[axis], dim));
        source.at[axis] = expr_modulo(expr_index(axis, shape.dims[axis]), dim);
    }
    set_output(call, 0, graph_map(call->graph, x->type, &shape, expr_load(x, source.at)));
}

// ---- Blocks of pixels as channels ----

static bool has_depth_outermost(const Call *call) {
    static const char *const MODES[] = {"DCR", "CRD", NULL};
    return choice_attribute(call, "mode", MODES) == 1;
}

static void lower_depth_to_space(Call *call) {
    Tensor *x = ranked_input(call, 0, 4, 4);
    const Expr *const *dims = x->shape.dims;
    int64_t block = count_attribute(call, "blocksize", 0);
    const Expr *depth = exact_quotient(call, dims[1], block * block, "the channels");
    Shape shape = SHAPE(dims[0], depth, expr_times(dims[2], block), expr_times(dims[3], block));

    Point out = point_in(&shape);
    const Expr *phase =
        expr_add(expr_times(remainder_by(out.at[2], block), block), remainder_by(out.at[3], block));
    const Expr *channel = has_depth_outermost(call)
                              ? expr_add(expr_times(out.at[1], block * block), phase)
                              : expr_add(expr_multiply(phase, depth), out.at[1]);
    const Expr *value =
        LOAD(x, out.at[0], channel, quotient_by(out.at[2], block), quotient_by(out.at[3], block));
    set_output(call, 0, graph_map(call->graph, x->type, &shape, value));
}

static void lower_space_to_depth(Call *call) {
    Tensor *x = ranked_input(call, 0, 4, 4);
    const Expr *const *dims = x->shape.dims;
    int64_t block = count_attribute(call, "blocksize", 0);
    const Expr *height = exact_quotient(call, dims[2], block, "the height");
    const Expr *width = exact_quotient(call, dims[3], block, "the width");
    Shape shape = SHAPE(dims[0], expr_times(dims[1], block * block), height, width);

    Point out = point_in(&shape);
    const Expr *channel = expr_modulo(out.at[1], dims[1]);
    const Expr *phase = expr_floor_divide(out.at[1], dims[1]);
    if (has_depth_outermost(call)) {
        channel = quotient_by(out.at[1], block * block);
        phase = remainder_by(out.at[1], block * block);
    }
    const Expr *row = expr_add(expr_times(out.at[2], block), quotient_by(phase, block));
    const Expr *column = expr_add(expr_times(out.at[3], block), remainder_by(phase, block));
    const Expr *value = LOAD(x, out.at[0], channel, row, column);
    set_output(call, 0, graph_map(call->graph, x->type, &shape, value));
}

static const Operator ROWS[] = {
    {"DepthToSpace", 1, lower_depth_to_space, "any", "blocksize mode"},
    {"Expand", 8, lower_expand, "any integer"},
    {"Flatten", 1, lower_flatten, "any", "axis"},
    {"Identity", 1, lower_identity, "value"},
    {"Reshape", 5, lower_reshape, "any integer", "allowzero"},
    {"Shape", 1, lower_shape, "any", "end start"},
    {"Size", 1, lower_size, "any"},
    {"SpaceToDepth", 1, lower_space_to_depth, "any", "blocksize mode"},
    {"Squeeze", 1, lower_squeeze, "any", "axes"},
    {"Squeeze", 13, lower_squeeze, "any integer?"},
    {"Tile", 6, lower_tile, "any integer"},
    {"Transpose", 1, lower_transpose, "any", "perm"},
    {"Unsqueeze", 1, lower_unsqueeze, "any", "axes"},
    {"Unsqueeze", 13, lower_unsqueeze, "any integer"},
};

const OperatorFamily SHAPE_OPERATORS = {"Shapes", ROWS, COUNT_OF(ROWS)};
