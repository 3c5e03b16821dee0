// Quantised operators, as the standard defines them. The passes find the products of bytes in them.
#include "builder/onnx/ops/shared.h"

#include "builder/ir/bit_fields.h"
#include "builder/ir/bytes.h"
#include "builder/ir/folding.h"

static bool is_single(const Tensor *parameter) {
    return expr_is(shape_element_count(parameter->graph, &parameter->shape), 1);
}

// A scale or a zero point for the current element of `shape`: one for all, or one for each position
// on `axis`. It is 0 if it is left out.
static const Expr *load_along(const Call *call, int index, const Shape *shape, int64_t axis) {
    Tensor *parameter = call_input(call, index);
    if (!parameter) {
        return expr_integer(call->graph, 0);
    }
    if (is_single(parameter)) {
        return scalar_input(call, index);
    }
    int checked = checked_axis(call, axis, shape->rank);
    const Expr *dim = shape->dims[checked];
    return LOAD(shaped_input(call, index, &SHAPE(dim)), expr_index(checked, dim));
}

static Shape shape_of_blocks(const Call *call, int axis) {
    Shape blocks = call->inputs[0]->shape;
    const Expr *block = expr_integer(call->graph, count_attribute(call, "block_size", 0));
    blocks.dims[axis] = expr_ceil_divide(blocks.dims[axis], block);
    return blocks;
}

// The same with the call's own axis, and its blocks.
static const Expr *load_parameter(const Call *call, int index) {
    const Shape *shape = &call->inputs[0]->shape;
    if (integer_attribute(call, "block_size", 0) == 0 || !call_input(call, index)) {
        return load_along(call, index, shape, integer_attribute(call, "axis", 1));
    }
    int axis = axis_attribute(call, 1, shape->rank);
    Shape blocks = shape_of_blocks(call, axis);
    Point source = point_in(shape);
    source.at[axis] = quotient_by(source.at[axis], count_attribute(call, "block_size", 0));
    return expr_load(shaped_input(call, index, &blocks), source.at);
}

// `steps` is the value divided by its scale.
static const Expr *quantized(const Expr *steps, const Expr *zero_point, thimble_type type) {
    bool has_fixed_zero = expr_is_constant(zero_point) && expr_cast(zero_point, type) == zero_point;
    if (type_is_byte(type) && steps->type == VALUE_FLOAT && has_fixed_zero) {
        return quantizer_value((Quantizer){steps, type, (int)zero_point->min});
    }
    const Expr *rounded = expr_unary(OP_ROUND, steps);
    return round_and_saturate(expr_add(rounded, expr_convert(zero_point, steps->type)), type);
}

static void require_quantized_type(const Call *call, thimble_type type) {
    if (type_is_float(type) || type == THIMBLE_BOOL || type_size(type) > sizeof(int32_t)) {
        call_fail(call, "%s is not a quantised type", type_name(type));
    }
}

static void lower_quantize(Call *call) {
    Tensor *x = call->inputs[0];
    Tensor *zero_point = call_input(call, 2);
    thimble_type type = onnx_nibble_type(integer_attribute(call, "output_dtype", 0));
    bool has_4_bits = type || (zero_point && element_bits(zero_point) == 4);
    if (!type) {
        type = type_attribute(call, "output_dtype", zero_point ? zero_point->type : THIMBLE_UINT8);
    }
    require_quantized_type(call, type);
    const Expr *steps = expr_divide(as_float(load_in_place(x)), as_float(load_parameter(call, 1)));
    const Expr *value = quantized(steps, load_parameter(call, 2), type);
    if (has_4_bits) {
        const Expr *least = number_like(value, type == THIMBLE_INT8 ? -8 : 0);
        value = clamped(value, least, expr_plus(least, 15));
    }
    Tensor *codes = graph_map(call->graph, type, &x->shape, value);
    constant_of(codes)->field_bits = has_4_bits ? 4 : 0;
    set_output(call, 0, codes);
}

// One for each line of a matrix, which is then a single block.
static Tensor *for_each_line(const Call *call, int index, int depth_axis) {
    Shape lines = call->inputs[0]->shape;
    lines.dims[depth_axis] = expr_integer(call->graph, 1);
    Tensor *given = call_input(call, index);
    return given ? graph_map(call->graph, given->type, &lines,
                             load_along(call, index, &lines, 1 - depth_axis))
                 : NULL;
}

// Returns false if the weights have no blocks, and are no matrix of 4 bits either.
static bool describe_blocks(const Call *call, BlockCodes *codes) {
    Tensor *x = call->inputs[0];
    *codes = (BlockCodes){.codes = x, .block = integer_attribute(call, "block_size", 0)};
    if (codes->block != 0) {
        codes->axis = axis_attribute(call, 1, x->shape.rank);
        Shape blocks = shape_of_blocks(call, codes->axis);
        codes->scales = shaped_input(call, 1, &blocks);
        codes->zeros = shaped_input(call, 2, &blocks);
    } else if (x->is_constant && x->shape.rank == 2 && element_bits(x) == 4) {
        codes->axis = 1 - axis_attribute(call, 1, 2);
        codes->block = MAX_DIMENSION;
        codes->scales = for_each_line(call, 1, codes->axis);
        codes->zeros = for_each_line(call, 2, codes->axis);
    }
    return codes->block != 0;
}

static void lower_dequantize(Call *call) {
    Tensor *x = call->inputs[0];
    thimble_type type = type_attribute(call, "output_dtype", call->inputs[1]->type);
    BlockCodes codes;
    if (describe_blocks(call, &codes)) {
        set_output(call, 0, dequantize_blocks(&codes, type));
        return;
    }
    const Expr *steps = as_float(expr_subtract(load_in_place(x), load_parameter(call, 2)));
    const Expr *value = expr_multiply(steps, as_float(load_parameter(call, 1)));
    set_output(call, 0, graph_map(call->graph, type, &x->shape, value));
}

static const Expr *extreme_with_zero(Tensor *x, Operation op) {
    uint32_t axes = axis_range(0, x->shape.rank);
    Domain all = domain_over(x->graph, &x->shape, axes);
    const Expr *extreme = as_float(domain_reduce(&all, op, load_in_place(x)));
    extreme = expr_binary(op == OP_REDUCE_MAX ? OP_MAX : OP_MIN, extreme, number_like(extreme, 0));
    return load_in_place(domain_compute(&all, THIMBLE_FLOAT32, extreme));
}

static void lower_dynamic_quantize(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = call->inputs[0];
    const Expr *low = extreme_with_zero(x, OP_REDUCE_MIN);
    const Expr *range = expr_subtract(extreme_with_zero(x, OP_REDUCE_MAX), low);
    const Expr *step = expr_select(expr_equal(range, number_like(range, 0)), number_like(range, 1),
                                   expr_divide(range, number_like(range, UINT8_MAX)));
    Tensor *scale = graph_map(graph, THIMBLE_FLOAT32, &(Shape){0}, step);
    scale->keeps_fp32 = true;
    const Expr *zero = expr_divide(expr_unary(OP_NEGATE, low), load_in_place(scale));
    Tensor *zero_point =
        graph_map(graph, THIMBLE_UINT8, &(Shape){0}, round_and_saturate(zero, THIMBLE_UINT8));

    const Expr *steps = expr_divide(as_float(load_in_place(x)), load_in_place(scale));
    const Expr *value = quantized(steps, load_in_place(zero_point), THIMBLE_UINT8);
    set_output(call, 0, graph_map(graph, THIMBLE_UINT8, &x->shape, value));
    set_output(call, 1, scale);
    set_output(call, 2, zero_point);
}

// ---- Products ----

static Tensor *centered(Tensor *x, const Expr *zero_point) {
    return graph_map(x->graph, THIMBLE_INT32, &x->shape,
                     expr_subtract(load_in_place(x), zero_point));
}

const Expr *load_for_matrix(const Call *call, int index, const Shape *shape, int axis) {
    Tensor *parameter = call_input(call, index);
    bool is_tensor = parameter && parameter->shape.rank > 1 && !is_single(parameter);
    return is_tensor ? load_stretched(call, parameter, shape)
                     : load_along(call, index, shape, axis);
}

Tensor *integer_product(const Call *call, Tensor *a, int a_zero, Tensor *b, int b_zero) {
    Tensor *left = centered(a, load_for_matrix(call, a_zero, &a->shape, BY_ROW));
    Tensor *right = centered(b, load_for_matrix(call, b_zero, &b->shape, BY_COLUMN));
    return matrix_product(call, left, right);
}

static Tensor *integer_convolution(const Call *call, Tensor *x, int x_zero, Tensor *w, int w_zero) {
    const Expr *zero_point =
        call_input(call, x_zero) ? scalar_input(call, x_zero) : expr_integer(call->graph, 0);
    return convolve(call, centered(x, zero_point),
                    centered(w, load_along(call, w_zero, &w->shape, 0)));
}

static void lower_matmul_integer(Call *call) {
    set_output(call, 0, integer_product(call, call->inputs[0], 2, call->inputs[1], 3));
}

static void lower_conv_integer(Call *call) {
    set_output(call, 0, integer_convolution(call, call->inputs[0], 2, call->inputs[1], 3));
}

// The inputs of both QLinear operators.
enum {
    LEFT,
    LEFT_SCALE,
    LEFT_ZERO,
    RIGHT,
    RIGHT_SCALE,
    RIGHT_ZERO,
    RESULT_SCALE,
    RESULT_ZERO,
    BIAS
};

static Tensor *requantize(const Call *call, Tensor *sum, const Expr *bias, const Expr *left_scale,
                          const Expr *right_scale) {
    thimble_type type = call->inputs[RESULT_ZERO]->type;
    require_quantized_type(call, type);
    const Expr *factor = expr_divide(expr_multiply(as_float(left_scale), as_float(right_scale)),
                                     as_float(scalar_input(call, RESULT_SCALE)));
    const Expr *total = expr_add(as_float(load_in_place(sum)), as_float(bias));
    const Expr *steps = expr_multiply(total, factor);
    return graph_map(call->graph, type, &sum->shape,
                     quantized(steps, scalar_input(call, RESULT_ZERO), type));
}

static void lower_qlinear_matmul(Call *call) {
    Tensor *sum =
        integer_product(call, call->inputs[LEFT], LEFT_ZERO, call->inputs[RIGHT], RIGHT_ZERO);
    const Expr *left_scale = load_for_matrix(call, LEFT_SCALE, &sum->shape, BY_ROW);
    const Expr *right_scale = load_for_matrix(call, RIGHT_SCALE, &sum->shape, BY_COLUMN);
    const Expr *no_bias = expr_integer(call->graph, 0);
    set_output(call, 0, requantize(call, sum, no_bias, left_scale, right_scale));
}

static void lower_qlinear_conv(Call *call) {
    Tensor *sum =
        integer_convolution(call, call->inputs[LEFT], LEFT_ZERO, call->inputs[RIGHT], RIGHT_ZERO);
    const Expr *channels = sum->shape.dims[1];
    Tensor *biases = shaped_input(call, BIAS, &SHAPE(channels));
    const Expr *bias = biases ? LOAD(biases, expr_index(1, channels)) : number_like(channels, 0);
    const Expr *right_scale = load_along(call, RIGHT_SCALE, &sum->shape, 1);
    set_output(call, 0, requantize(call, sum, bias, scalar_input(call, LEFT_SCALE), right_scale));
}

#define QLINEAR_INPUTS "integer float integer integer float integer float integer"
#define CONV_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

static const Operator ROWS[] = {
    {"ConvInteger", 10, lower_conv_integer, "integer integer integer? integer?", CONV_ATTRIBUTES},
    {"DequantizeLinear", 10, lower_dequantize, "Integer float Integer?",
     "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", 11, lower_dynamic_quantize, "float"},
    {"MatMulInteger", 10, lower_matmul_integer, "integer integer integer? integer?"},
    {"QLinearConv", 10, lower_qlinear_conv, QLINEAR_INPUTS " integer?", CONV_ATTRIBUTES},
    {"QLinearMatMul", 10, lower_qlinear_matmul, QLINEAR_INPUTS},
    {"QuantizeLinear", 10, lower_quantize, "number number integer?",
     "axis block_size output_dtype precision saturate", .limits = "It divides in float32."},
};

const OperatorFamily QUANTIZATION_OPERATORS = {"Quantisation", ROWS, COUNT_OF(ROWS)};
