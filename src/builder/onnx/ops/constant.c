// Operators that make a tensor from attributes, from a shape or from a rule.
#include "builder/onnx/formula.h"

static Tensor *literal_of_floats(Graph *graph, RealList reals) {
    float *floats = WORK_NEW(graph->work, float, reals.count);
    for (int i = 0; i < reals.count; i++) {
        floats[i] = (float)reals.items[i];
    }
    return literal_from(graph, THIMBLE_FLOAT32, floats, reals.count);
}

static Tensor *constant_value(const Call *call) {
    if (call->attributes.count != 1) {
        call_fail(call, "it must have exactly one attribute");
    }
    const OnnxAttribute *value = find_attribute(call, "value", ATTRIBUTE_TENSOR);
    if (value) {
        return lower_tensor(call, value->tensor);
    }
    value = find_attribute(call, "value_int", ATTRIBUTE_INTEGER);
    if (value) {
        const Expr *element = expr_integer(call->graph, value->integer);
        return graph_from_elements(call->graph, THIMBLE_INT64, &(Shape){0}, &element);
    }
    value = find_attribute(call, "value_ints", ATTRIBUTE_INTEGERS);
    if (value) {
        return literal_from(call->graph, THIMBLE_INT64, value->integers.items,
                            value->integers.count);
    }
    value = find_attribute(call, "value_float", ATTRIBUTE_FLOAT);
    if (value) {
        return map_filled(call->graph, THIMBLE_FLOAT32, &(Shape){0}, value->real);
    }
    value = required_attribute(call, "value_floats", ATTRIBUTE_FLOATS);
    return literal_of_floats(call->graph, value->reals);
}

static void lower_constant(Call *call) {
    set_output(call, 0, constant_value(call));
}

static void lower_constant_of_shape(Call *call) {
    Shape shape = known_shape(call, 0);
    const OnnxAttribute *attribute = find_attribute(call, "value", ATTRIBUTE_TENSOR);
    if (!attribute) {
        set_output(call, 0, map_filled(call->graph, THIMBLE_FLOAT32, &shape, 0));
        return;
    }
    if (attribute->tensor->element_count != 1) {
        call_fail(call, "the attribute \"value\" must have one element");
    }
    Tensor *value = lower_tensor(call, attribute->tensor);
    set_output(call, 0, graph_map(call->graph, value->type, &shape, load_in_place(value)));
}

static void lower_range(Call *call) {
    const Expr *start = known_value(call, 0);
    const Expr *span = expr_subtract(known_value(call, 1), start);
    const Expr *step = known_value(call, 2);
    if (expr_is(step, 0)) {
        call_fail(call, "its step is 0");
    }
    graph_require_none(expr_equal(step, number_like(step, 0)), "the number of steps of 0");
    const Expr *count;
    if (step->type == VALUE_INTEGER) {
        count = expr_ceil_divide(span, step);
    } else {
        const Expr *steps =
            expr_divide(expr_convert(span, VALUE_DOUBLE), expr_convert(step, VALUE_DOUBLE));
        count = expr_convert(expr_unary(OP_CEIL, steps), VALUE_INTEGER);
    }
    count = checked_dim(call, expr_max(count, number_like(count, 0)));
    const Expr *position = expr_convert(expr_index(0, count), step->type);
    const Expr *value = expr_add(start, expr_multiply(position, step));
    set_output(call, 0, graph_map(call->graph, call->inputs[0]->type, &SHAPE(count), value));
}

static void lower_eye_like(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, 2);
    Point point = point_in(&x->shape);
    const Expr *diagonal = expr_integer(call->graph, integer_attribute(call, "k", 0));
    const Expr *is_on_diagonal = expr_equal(expr_subtract(point.at[1], point.at[0]), diagonal);
    thimble_type type = type_attribute(call, "dtype", x->type);
    set_output(call, 0, graph_map(call->graph, type, &x->shape, is_on_diagonal));
}

static void lower_one_hot(Call *call) {
    Tensor *indices = call->inputs[0];
    const Expr *depth = checked_dim(call, expr_convert(known_value(call, 1), VALUE_INTEGER));
    Tensor *values = shaped_input(call, 2, &SHAPE(number_like(depth, 2)));
    require_rank_fits(call, indices->shape.rank + 1);
    int axis = axis_attribute(call, -1, indices->shape.rank + 1);

    Tensor *column = view_unsqueeze(indices, 1U << axis);
    Shape shape = column->shape;
    shape.dims[axis] = depth;
    const Expr *hot = expr_convert(load_in_place(column), VALUE_INTEGER);
    hot = call->opset >= 11 ? wrap_index(hot, depth) : hot;
    const Expr *value =
        expr_select(expr_equal(hot, expr_index(axis, depth)), LOAD(values, number_like(depth, 1)),
                    LOAD(values, number_like(depth, 0)));
    set_output(call, 0, graph_map(call->graph, values->type, &shape, value));
}

static const Operator ROWS[] = {
    {"Constant", 1, lower_constant, "", "value value_float value_floats value_int value_ints",
     .limits = "No sparse values or strings."},
    {"ConstantOfShape", 9, lower_constant_of_shape, "integer", "value"},
    {"EyeLike", 9, lower_eye_like, "any", "dtype k"},
    {"OneHot", 9, lower_one_hot, "number number any", "axis"},
    {"Range", 11, lower_range, "Number Number Number", "stash_type"},
};

const OperatorFamily CONSTANT_OPERATORS = {"Constants", ROWS, COUNT_OF(ROWS)};
