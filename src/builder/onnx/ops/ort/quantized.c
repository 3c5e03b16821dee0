// The operators of the com.microsoft domain that ONNX Runtime's quantiser writes. Most are a
// standard operator between DequantizeLinear and QuantizeLinear, and are lowered as that.
#include "builder/onnx/ops/compose.h"

#include <string.h>

enum {
    PARTS = 3 // of a quantised input: the bytes, their scale and their zero point
};

static Tensor *dequantized(const Call *call, int first) {
    return apply(
        call, "DequantizeLinear",
        TENSORS(call_input(call, first), call_input(call, first + 1), call_input(call, first + 2)));
}

// Input `scale` and the next are the result's scale and zero point; without that, it is like
// `model`.
static void set_quantized_output(Call *call, Tensor *x, int scale, const Tensor *model) {
    Tensor *zero = call_input(call, scale + 1);
    zero = zero ? zero : map_filled(call->graph, model->type, &(Shape){0}, 0);
    set_output(call, 0, apply(call, "QuantizeLinear", TENSORS(x, call_input(call, scale), zero)));
}

static const char *standard_name(const Call *call) {
    return call->op->name + strlen("com.microsoft.QLinear");
}

static void lower_unary(Call *call) {
    bool is_last = flag_attribute(call, "channels_last", false);
    Tensor *x = to_channels_first(dequantized(call, 0), is_last);
    Call inner = inner_call(call, standard_name(call), TENSORS(x));
    const int64_t whole_axis_softmax = 13;
    if (integer_attribute(call, "opset", whole_axis_softmax) < whole_axis_softmax) {
        use_opset(&inner, whole_axis_softmax - 1);
    }
    pass_attributes(&inner, call);
    set_quantized_output(call, to_channels_last(result_of(&inner), is_last), PARTS,
                         call->inputs[0]);
}

static void lower_binary(Call *call) {
    Tensor *a = dequantized(call, 0);
    Tensor *b = dequantized(call, PARTS);
    Tensor *y = apply(call, standard_name(call), TENSORS(a, b));
    set_quantized_output(call, y, 2 * PARTS, call->inputs[0]);
}

static void lower_where(Call *call) {
    Tensor *a = dequantized(call, 1);
    Tensor *b = dequantized(call, 1 + PARTS);
    Tensor *y = apply(call, "Where", TENSORS(call->inputs[0], a, b));
    set_quantized_output(call, y, 1 + 2 * PARTS, call->inputs[1]);
}

static void lower_concat(Call *call) {
    const int first = 2;
    if ((call->input_count - first) % PARTS != 0) {
        call_fail(call, "each tensor must be followed by its scale and its zero point");
    }
    TensorList parts = {0};
    for (int i = first; i < call->input_count; i += PARTS) {
        LIST_PUSH(call->graph->work, parts, dequantized(call, i));
    }
    Tensor *y = apply_with_attributes(call, "Concat", parts);
    set_quantized_output(call, y, 0, call->inputs[first]);
}

// ---- Products ----

// Input `index` broadcast over a product, or 0.
static const Expr *load_bias(const Call *call, int index, const Shape *shape) {
    Tensor *bias = call_input(call, index);
    return as_float(bias ? load_stretched(call, bias, shape) : expr_integer(call->graph, 0));
}

static Tensor *gemm_operand(const Call *call, int index, const char *attribute) {
    Tensor *matrix = ranked_input(call, index, 2, 2);
    return flag_attribute(call, attribute, false) ? view_transpose(matrix, (int[]){1, 0}) : matrix;
}

static void lower_gemm(Call *call) {
    enum {
        A,
        A_SCALE,
        A_ZERO,
        B,
        B_SCALE,
        B_ZERO,
        BIAS,
        RESULT_SCALE
    };
    Tensor *a = gemm_operand(call, A, "transA");
    Tensor *sum = integer_product(call, a, A_ZERO, gemm_operand(call, B, "transB"), B_ZERO);
    const Expr *total = expr_add(as_float(load_in_place(sum)), load_bias(call, BIAS, &sum->shape));
    const Expr *scale =
        expr_multiply(as_float(scalar_input(call, A_SCALE)),
                      as_float(load_for_matrix(call, B_SCALE, &sum->shape, BY_COLUMN)));
    const Expr *value = expr_multiply(total, scaled(scale, real_attribute(call, "alpha", 1)));
    Tensor *y = graph_map(call->graph, THIMBLE_FLOAT32, &sum->shape, value);
    if (call_input(call, RESULT_SCALE)) {
        set_quantized_output(call, y, RESULT_SCALE, a);
    } else {
        set_output(call, 0, y);
    }
}

static void lower_matmul_to_float(Call *call) {
    enum {
        A,
        B,
        A_SCALE,
        B_SCALE,
        A_ZERO,
        B_ZERO,
        BIAS
    };
    Tensor *sum = integer_product(call, call->inputs[A], A_ZERO, call->inputs[B], B_ZERO);
    const Shape *shape = &sum->shape;
    const Expr *value = as_float(load_in_place(sum));
    value = expr_multiply(value, as_float(load_for_matrix(call, B_SCALE, shape, BY_COLUMN)));
    value = expr_multiply(value, as_float(load_for_matrix(call, A_SCALE, shape, BY_ROW)));
    value = expr_add(value, load_bias(call, BIAS, shape));
    set_output(call, 0, graph_map(call->graph, call->inputs[A_SCALE]->type, shape, value));
}

// The first input's bytes, scale and zero point.
static Tensor **quantize_dynamically(const Call *call) {
    Call quantizer = inner_call(call, "DynamicQuantizeLinear", TENSORS(call->inputs[0]));
    want_outputs(&quantizer, PARTS);
    result_of(&quantizer);
    return quantizer.outputs;
}

static void lower_dynamic_matmul(Call *call) {
    Tensor *const *a = quantize_dynamically(call);
    set_output(call, 0,
               apply(call, "com.microsoft.MatMulIntegerToFloat",
                     TENSORS(a[0], call->inputs[1], a[1], call->inputs[2], a[2],
                             call_input(call, 3), call_input(call, 4))));
}

static void lower_conv(Call *call) {
    bool is_last = flag_attribute(call, "channels_last", false);
    Call inner = inner_call(call, "QLinearConv", (TensorList){call->inputs, call->input_count});
    inner.inputs[0] = to_channels_first(inner.inputs[0], is_last);
    pass_attributes(&inner, call);
    set_output(call, 0, to_channels_last(result_of(&inner), is_last));
}

// ---- DynamicQuantizeLSTM ----

// Input `index` is (directions, inputs, gates). Its scale is for each direction, or each gate too.
static Tensor *lstm_weights(const Call *call, int index, int scale) {
    Tensor *bytes = ranked_input(call, index, 3, 3);
    const Expr *const *dims = bytes->shape.dims;
    Shape shape = SHAPE(dims[0], dims[2], dims[1]);
    const Expr *parameters[2];
    for (int i = 0; i < 2; i++) {
        Tensor *parameter = ranked_input(call, scale + i, 0, 2);
        parameter = view_unsqueeze(parameter, axis_range(parameter->shape.rank, shape.rank));
        parameters[i] = load_stretched(call, parameter, &shape);
    }
    const Expr *byte = load_in_place(view_transpose(bytes, (int[]){0, 2, 1}));
    return graph_map(call->graph, call->inputs[0]->type, &shape,
                     expr_multiply(as_float(expr_subtract(byte, parameters[1])), parameters[0]));
}

static void lower_dynamic_lstm(Call *call) {
    enum {
        W_SCALE = 8,
        R_SCALE = 10
    };
    Call lstm = inner_call(call, "LSTM", (TensorList){call->inputs, W_SCALE});
    lstm.inputs[0] =
        apply(call, "DequantizeLinear", (TensorList){quantize_dynamically(call), PARTS});
    lstm.inputs[1] = lstm_weights(call, 1, W_SCALE);
    lstm.inputs[2] = lstm_weights(call, 2, R_SCALE);
    pass_attributes(&lstm, call);
    want_same_outputs(&lstm, call);
    result_of(&lstm);
}

#define QUANTIZED "integer float integer? "
#define UNARY QUANTIZED "float integer?"
#define BINARY QUANTIZED UNARY

static const Operator ROWS[] = {
    {"com.microsoft.DynamicQuantizeLSTM", 1, lower_dynamic_lstm,
     "Float integer integer Float? integer? Float? Float? Float? Float integer Float integer",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     .limits = "The state is not rounded to 8 bits between steps."},
    {"com.microsoft.DynamicQuantizeMatMul", 1, lower_dynamic_matmul,
     "float integer float integer? float?"},
    {"com.microsoft.MatMulIntegerToFloat", 1, lower_matmul_to_float,
     "integer integer float float integer? integer? float?"},
    {"com.microsoft.QGemm", 1, lower_gemm, QUANTIZED QUANTIZED "integer? float? integer?",
     "alpha transA transB"},
    {"com.microsoft.QLinearAdd", 1, lower_binary, BINARY},
    {"com.microsoft.QLinearAveragePool", 1, lower_unary, UNARY,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", 1, lower_concat, "float integer integer float integer number*",
     "axis"},
    {"com.microsoft.QLinearConv", 1, lower_conv,
     "integer float integer integer float integer float integer integer?",
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", 1, lower_unary, UNARY, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", 1, lower_unary, UNARY, "alpha"},
    {"com.microsoft.QLinearMul", 1, lower_binary, BINARY},
    {"com.microsoft.QLinearSigmoid", 1, lower_unary, UNARY},
    {"com.microsoft.QLinearSoftmax", 1, lower_unary, UNARY, "axis opset"},
    {"com.microsoft.QLinearWhere", 1, lower_where, "bool " BINARY},
};

const OperatorFamily ORT_QUANTIZED_OPERATORS = {"ONNX Runtime's quantised operators", ROWS,
                                                COUNT_OF(ROWS)};
