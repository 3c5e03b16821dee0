// The activations, products and convolutions that ONNX Runtime's optimiser joins with their
// neighbours. They are taken apart again, and the passes then join them as in the plain model.
#include "builder/onnx/ops/compose.h"

// ---- Activations ----

static Tensor *gelu_of(const Call *call, Tensor *x, bool uses_tanh) {
    Call gelu = inner_call(call, "Gelu", TENSORS(x));
    give_string(&gelu, "approximate", uses_tanh ? "tanh" : "none");
    return result_of(&gelu);
}

static void lower_gelu(Call *call) {
    Tensor *sum = plus(call, call->inputs[0], call_input(call, 1));
    set_output(call, 0, gelu_of(call, sum, call->op->variant));
}

static void lower_quick_gelu(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, map_like(x, swish(load_in_place(x), real_attribute(call, "alpha", 1.702))));
}

static void lower_bias_split_gelu(Call *call) {
    Tensor *sum = plus(call, ranked_input(call, 0, 1, MAX_RANK), call->inputs[1]);
    int last = sum->shape.rank - 1;
    const Expr *half = exact_quotient(call, sum->shape.dims[last], 2, "the hidden size");
    Tensor *gate = gelu_of(call, view_slice(sum, last, half, half), false);
    set_output(
        call, 0,
        apply(call, "Mul", TENSORS(view_slice(sum, last, number_like(half, 0), half), gate)));
}

static void lower_bias_add(Call *call) {
    set_output(call, 0, plus(call, plus(call, call->inputs[0], call->inputs[1]), call->inputs[2]));
}

static const char *const ACTIVATIONS[] = {"",
                                          "Clip",
                                          "Elu",
                                          "HardSigmoid",
                                          "HardSwish",
                                          "LeakyRelu",
                                          "ParametricSoftplus",
                                          "Relu",
                                          "ScaledTanh",
                                          "Selu",
                                          "Sigmoid",
                                          "Softplus",
                                          "Softsign",
                                          "Tanh",
                                          "ThresholdedRelu",
                                          NULL};

// A convolution lists the activation's parameters, and a Gemm names them.
static Tensor *activated(const Call *call, Tensor *x) {
    const char *name = ACTIVATIONS[choice_attribute(call, "activation", ACTIVATIONS)];
    if (!name[0]) {
        return x;
    }
    Call inner = inner_call(call, name, TENSORS(x));
    const int64_t bounds_as_attributes = 6;
    bool is_clip = name == ACTIVATIONS[1];
    if (is_clip) {
        use_opset(&inner, bounds_as_attributes);
    }
    const char *const parameters[] = {is_clip ? "min" : "alpha", is_clip ? "max" : "beta", "gamma"};
    const OnnxAttribute *listed = find_attribute(call, "activation_params", ATTRIBUTE_FLOATS);
    for (int i = 0; i < (int)COUNT_OF(parameters); i++) {
        const OnnxAttribute *named = find_attribute(
            call, work_format(call->graph->work, "activation_%s", parameters[i]), ATTRIBUTE_FLOAT);
        if (operator_has_attribute(inner.op, parameters[i]) &&
            (named || (listed && i < listed->reals.count))) {
            give_real(&inner, parameters[i], named ? named->real : listed->reals.items[i]);
        }
    }
    return result_of(&inner);
}

// ---- Products ----

static Tensor *matmul_operand(const Call *call, int index, const char *flips, const char *rolls) {
    Tensor *x = call->inputs[index];
    int rank = x->shape.rank;
    if (rank > 2 && flag_attribute(call, rolls, false)) {
        x = view_first_axis_at(x, rank - 2);
    }
    if (rank < 2 || !flag_attribute(call, flips, false)) {
        return x;
    }
    int permutation[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        permutation[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    }
    return view_transpose(x, permutation);
}

static void lower_matmul(Call *call) {
    Tensor *a = matmul_operand(call, 0, "transA", "transBatchA");
    Tensor *y = matrix_product(call, a, matmul_operand(call, 1, "transB", "transBatchB"));
    double alpha = real_attribute(call, "alpha", 1);
    set_output(call, 0, alpha == 1 ? y : map_like(y, scaled(load_in_place(y), alpha)));
}

static void lower_gemm(Call *call) {
    Tensor *y = apply_with_attributes(call, "Gemm", (TensorList){call->inputs, call->input_count});
    set_output(call, 0, activated(call, y));
}

static void lower_gemm_fast_gelu(Call *call) {
    Tensor *product = matrix_product(call, call->inputs[0], call->inputs[1]);
    set_output(call, 0, gelu_of(call, plus(call, product, call_input(call, 2)), true));
}

// ---- Windows ----

typedef enum ConvLayout {
    ALL_CHANNELS_FIRST,
    DATA_CHANNELS_LAST,
    ALL_CHANNELS_LAST
} ConvLayout;

static void lower_conv(Call *call) {
    ConvLayout layout = (ConvLayout)call->op->variant;
    bool is_last = layout != ALL_CHANNELS_FIRST;
    Tensor *x = to_channels_first(ranked_input(call, 0, 3, MAX_RANK), is_last);
    Tensor *w = to_channels_first(ranked_input(call, 1, 3, MAX_RANK), layout == ALL_CHANNELS_LAST);
    Tensor *y = apply_with_attributes(call, "Conv", TENSORS(x, w, call_input(call, 2)));
    Tensor *residual = ranked_input(call, 3, y->shape.rank, y->shape.rank);
    y = plus(call, y, residual ? to_channels_first(residual, is_last) : NULL);
    set_output(call, 0, to_channels_last(activated(call, y), is_last));
}

static void lower_max_pool(Call *call) {
    Tensor *x = to_channels_first(ranked_input(call, 0, 3, MAX_RANK), true);
    set_output(call, 0, to_channels_last(apply_with_attributes(call, "MaxPool", TENSORS(x)), true));
}

#define WINDOW "auto_pad dilations kernel_shape pads strides"
#define FUSED_CONV "activation activation_params group " WINDOW

static const Operator ROWS[] = {
    {"com.microsoft.BiasAdd", 1, lower_bias_add, "Float Float Float"},
    {"com.microsoft.BiasGelu", 1, lower_gelu, "Float Float"},
    {"com.microsoft.BiasSplitGelu", 1, lower_bias_split_gelu, "Float Float"},
    {"com.microsoft.FastGelu", 1, lower_gelu, "Float Float?", .variant = true},
    {"com.microsoft.FusedConv", 1, lower_conv, "Float Float Float? Float?", FUSED_CONV},
    {"com.microsoft.FusedGemm", 1, lower_gemm, "Float Float Float?",
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", 1, lower_matmul, "Float Float",
     "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", 1, lower_gelu, "float"},
    {"com.microsoft.GemmFastGelu", 1, lower_gemm_fast_gelu, "Float Float Float?"},
    {"com.microsoft.NhwcConv", 1, lower_conv, "Float Float Float?", "group " WINDOW,
     ALL_CHANNELS_LAST},
    {"com.microsoft.NhwcFusedConv", 1, lower_conv, "Float Float Float? Float?", FUSED_CONV,
     DATA_CHANNELS_LAST},
    {"com.microsoft.NhwcMaxPool", 1, lower_max_pool, "number", "ceil_mode " WINDOW},
    {"com.microsoft.QuickGelu", 1, lower_quick_gelu, "float", "alpha"},
    {"com.microsoft.TransposeMatMul", 1, lower_matmul, "Float Float", "alpha transA transB"},
};

const OperatorFamily ORT_FUSED_OPERATORS = {"ONNX Runtime's fused layers", ROWS, COUNT_OF(ROWS)};
