// Layers that work element by element, and products of matrices.
#include "base/element.h"
#include "compat/tensorrt/network/layers/families.h"

#include <string.h>

// ---- Activations ----

// TensorRT's ActivationType.
enum {
    RELU,
    SIGMOID,
    TANH,
    LEAKY_RELU,
    ELU,
    SELU,
    SOFTSIGN,
    SOFTPLUS,
    CLIP,
    HARD_SIGMOID,
    SCALED_TANH,
    THRESHOLDED_RELU,
    GELU_ERF,
    GELU_TANH,
    ACTIVATION_COUNT
};

static const char *const ACTIVATIONS[] = {
    "Relu", "Sigmoid",     "Tanh", "LeakyRelu",       "Elu",  "Selu", "Softsign", "Softplus",
    "Clip", "HardSigmoid", "Tanh", "ThresholdedRelu", "Gelu", "Gelu", NULL};

// One that was not set leaves ONNX's default.
static void pass_real(const LayerCall *call, GraphValue *y, const char *property,
                      const char *attribute) {
    if (find_setting(call->layer, property, 0)) {
        with_real(y, attribute, layer_real(call, property));
    }
}

// NULL if it was not set.
static GraphValue *real_like_input(const LayerCall *call, const char *property) {
    return find_setting(call->layer, property, 0)
               ? scalar_constant(call, type_of_value(call->inputs[0]), layer_real(call, property))
               : NULL;
}

static GraphValue *times(const LayerCall *call, GraphValue *x, const char *property) {
    GraphValue *factor = real_like_input(call, property);
    return factor && layer_real(call, property) != 1 ? NODE(call, "Mul", x, factor) : x;
}

static GraphValue *translate_activation(LayerCall *call) {
    int64_t type = layer_integer(call, "operation");
    GraphValue *x = call->inputs[0];
    if (type == SOFTPLUS || type == SCALED_TANH) {
        return times(call, NODE(call, ACTIVATIONS[type], times(call, x, "beta")), "alpha");
    }
    if (type == CLIP) {
        return NODE(call, "Clip", x, real_like_input(call, "alpha"), real_like_input(call, "beta"));
    }
    GraphValue *y = NODE(call, ACTIVATIONS[type], x);
    if (type == LEAKY_RELU || type == ELU || type == SELU || type == HARD_SIGMOID ||
        type == THRESHOLDED_RELU) {
        pass_real(call, y, "alpha", "alpha");
    }
    if (type == SELU || type == HARD_SIGMOID) {
        pass_real(call, y, "beta", type == SELU ? "gamma" : "beta");
    }
    return type == GELU_TANH ? with_text(y, "approximate", "tanh") : y;
}

static const char *const UNARY_OPERATIONS[] = {
    "Exp",   "Log",  "Sqrt", "Reciprocal", "Abs",   "Neg",   "Sin",   "Cos",   "Tan",
    "Sinh",  "Cosh", "Asin", "Acos",       "Atan",  "Asinh", "Acosh", "Atanh", "Ceil",
    "Floor", "Erf",  "Not",  "Sign",       "Round", "IsInf", "IsNaN", NULL};

static GraphValue *translate_unary(LayerCall *call) {
    return NODE(call, UNARY_OPERATIONS[layer_integer(call, "operation")], call->inputs[0]);
}

// ---- Several operands ----

enum {
    FLOOR_DIVISION = 7
};

static const char *const BINARY_OPERATIONS[] = {"Add", "Mul",   "Max",     "Min",  "Sub",
                                                "Div", "Pow",   "Div",     "And",  "Or",
                                                "Xor", "Equal", "Greater", "Less", NULL};

// TensorRT stretches an axis of 1, but adds none.
static void require_one_rank(const LayerCall *call) {
    for (int i = 1; i < call->input_count; i++) {
        int rank = rank_of_value(call->inputs[i]) - call->batch_axes;
        if (rank != layer_rank(call)) {
            layer_fail(call, "its inputs have %d and %d axes, but need the same number",
                       layer_rank(call), rank);
        }
    }
}

static GraphValue *translate_elementwise(LayerCall *call) {
    int64_t operation = layer_integer(call, "operation");
    require_one_rank(call);
    unify_types(call, call->inputs, 2);
    GraphValue *a = call->inputs[0];
    GraphValue *b = call->inputs[1];
    if (operation != FLOOR_DIVISION) {
        return NODE(call, BINARY_OPERATIONS[operation], a, b);
    }
    if (type_is_float(type_of_value(a))) {
        return NODE(call, "Floor", NODE(call, "Div", a, b));
    }
    return NODE(call, "Div", NODE(call, "Sub", a, NODE(call, "Mod", a, b)), b);
}

static GraphValue *translate_select(LayerCall *call) {
    require_one_rank(call);
    unify_types(call, call->inputs + 1, 2);
    return node_over(call, "Where", call->inputs, 3);
}

static GraphValue *translate_parametric_relu(LayerCall *call) {
    require_one_rank(call);
    unify_types(call, call->inputs, 2);
    return node_over(call, "PRelu", call->inputs, 2);
}

// ---- Scaling ----

// TensorRT's ScaleMode.
enum {
    UNIFORM_SCALE,
    CHANNEL_SCALE,
    ELEMENTWISE_SCALE,
    SCALE_MODE_COUNT
};

// Whether all the weights are one float, which is then `value`.
static bool are_uniform(const thimble_trt_array *weights, float *value) {
    size_t size = type_size(weights->type);
    const char *bytes = weights->data;
    if ((weights->type != THIMBLE_FLOAT32 && weights->type != THIMBLE_FLOAT16) ||
        memcmp(bytes, bytes + size, (size_t)(weights->count - 1) * size) != 0) {
        return false;
    }
    uint16_t half = 0;
    memcpy(weights->type == THIMBLE_FLOAT32 ? (void *)value : &half, bytes, size);
    *value = weights->type == THIMBLE_FLOAT32 ? *value : float16_to_float(half);
    return true;
}

static Numbers scale_shape(const LayerCall *call) {
    int64_t mode = layer_integer(call, "mode");
    GraphValue *x = call->inputs[0];
    Numbers shape = {0};
    int first = mode == UNIFORM_SCALE ? rank_of_value(x) : layer_axis(call, "axis");
    for (int axis = first; axis < rank_of_value(x); axis++) {
        shape.at[shape.count++] =
            mode == ELEMENTWISE_SCALE || axis == first ? dim_of_value(x, axis) : 1;
    }
    return shape;
}

// A batch norm comes with a power of ones, which must not cost a Pow.
static GraphValue *translate_scale(LayerCall *call) {
    static const struct {
        const char *property;
        const char *op_type;
        float neutral;
    } STEPS[] = {{"scale", "Mul", 1}, {"shift", "Add", 0}, {"power", "Pow", 1}};
    GraphValue *y = call->inputs[0];
    thimble_type type = type_of_value(y);
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        GraphValue *weights = layer_weights(call, STEPS[i].property, 0, scale_shape(call));
        float value = 0;
        if (weights &&
            are_uniform(&find_setting(call->layer, STEPS[i].property, 0)->value, &value)) {
            weights = value == STEPS[i].neutral
                          ? NULL
                          : scalar_constant(call, type_of_value(weights), value);
        }
        if (weights && type != THIMBLE_FLOAT32 && type != type_of_value(weights)) {
            y = cast_value(call, y, type = THIMBLE_FLOAT32);
        }
        y = weights ? NODE(call, STEPS[i].op_type, y, cast_value(call, weights, type)) : y;
    }
    return y;
}

// ---- Types ----

static GraphValue *translate_cast(LayerCall *call) {
    const NetworkPart *layer = call->layer;
    thimble_type type = asked_type(layer, "to_type", 0);
    type = type ? type : asked_type(layer, "output_type", 0);
    type = type ? type : asked_type(layer->outputs.items[0], "data_type", 0);
    // On floats, an identity's INT8 is a wish about precision, and no conversion.
    if (!type || (type == THIMBLE_INT8 && is_layer_of(layer, THIMBLE_TRT_IDENTITY) &&
                  type_is_float(type_of_value(call->inputs[0])))) {
        return call->inputs[0];
    }
    return cast_value(call, call->inputs[0], type);
}

static GraphValue *translate_quantization(LayerCall *call) {
    bool quantizes = is_layer_of(call->layer, THIMBLE_TRT_QUANTIZE);
    GraphValue *x = call->inputs[0];
    GraphValue *scale = call->inputs[1];
    thimble_type type = asked_type(call->layer, "to_type", 0);
    if (!quantizes && type_is_float(type_of_value(x))) { // 8.x has no constants of INT8
        x = cast_value(call, x, THIMBLE_INT8);
    }
    thimble_type byte_type = type == THIMBLE_UINT8 ? type : THIMBLE_INT8;
    GraphValue *zero =
        cast_value(call, layer_input(call, 2), quantizes ? byte_type : type_of_value(x));
    GraphValue *y = NODE(call, quantizes ? "QuantizeLinear" : "DequantizeLinear", x, scale, zero);
    if (quantizes || type) {
        with_integer(y, "output_dtype", quantizes ? byte_type : type);
    }
    return with_integer(in_domain(y, "", LAYER_OPSET + 1), "axis", layer_integer(call, "axis"));
}

// ---- Matrices ----

// TensorRT's MatrixOperation.
enum {
    AS_MATRIX,
    TRANSPOSED,
    AS_VECTOR,
    MATRIX_OPERATION_COUNT
};

static GraphValue *translate_matrix_multiply(LayerCall *call) {
    unify_types(call, call->inputs, 2);
    Numbers added = {0};
    for (int i = 0; i < 2; i++) {
        GraphValue *x = call->inputs[i];
        int64_t operation = layer_integer(call, i ? "second_operation" : "first_operation");
        int rank = rank_of_value(x);
        if (rank - call->batch_axes < (operation == AS_VECTOR ? 1 : 2)) {
            layer_fail(call, "input %d has too few axes", i);
        }
        if (operation == TRANSPOSED) {
            x = transpose_value(call, x, order_moving(rank, rank - 1, rank - 2));
        } else if (operation == AS_VECTOR) {
            added.at[added.count++] = i - 2;
            x = unsqueeze_value(call, x, NUMBERS(i - 2));
        }
        call->inputs[i] = x;
    }
    return squeeze_value(call, node_over(call, "MatMul", call->inputs, 2), added);
}

static GraphValue *translate_einsum(LayerCall *call) {
    unify_types(call, call->inputs, call->input_count);
    return with_text(node_over(call, "Einsum", call->inputs, call->input_count), "equation",
                     layer_text(call, "equation"));
}

#define OPERATION_OF(names)                                                                        \
    { "operation", PROPERTY_INTEGER, 0, (int)COUNT_OF(names) - 1 }

static const LayerProperty QUANTIZATION_PROPERTIES[] = {
    {"axis", PROPERTY_INTEGER, -1}, {"to_type", PROPERTY_DATA_TYPE, -1}, {0}};

const LayerKind ARITHMETIC_LAYERS[] = {
    {THIMBLE_TRT_ACTIVATION, "Activation", translate_activation, 1, 1,
     PROPERTIES(OPERATION_OF(ACTIVATIONS), {"alpha", PROPERTY_REAL}, {"beta", PROPERTY_REAL}),
     "Celu HardSwish Mish Swish", ACTIVATIONS},
    {THIMBLE_TRT_UNARY, "Unary", translate_unary, 1, 1, PROPERTIES(OPERATION_OF(UNARY_OPERATIONS)),
     NULL, UNARY_OPERATIONS},
    {THIMBLE_TRT_ELEMENTWISE, "ElementWise", translate_elementwise, 2, 2,
     PROPERTIES(OPERATION_OF(BINARY_OPERATIONS)), "Sum Mean Mod GreaterOrEqual LessOrEqual",
     BINARY_OPERATIONS},
    {THIMBLE_TRT_SELECT, "Select", translate_select, 3, 3, NULL, "Where"},
    {THIMBLE_TRT_PARAMETRIC_RELU, "Parametric ReLU", translate_parametric_relu, 2, 2, NULL,
     "PRelu"},
    {THIMBLE_TRT_SCALE, "Scale", translate_scale, 1, 1,
     PROPERTIES({"mode", PROPERTY_INTEGER, 0, SCALE_MODE_COUNT}, {"axis", PROPERTY_CHANNEL_AXIS},
                {"shift", PROPERTY_WEIGHTS}, {"scale", PROPERTY_WEIGHTS},
                {"power", PROPERTY_WEIGHTS}),
     "BatchNormalization"},
    {THIMBLE_TRT_IDENTITY, "Identity", translate_cast, 1, 1, NULL, "Identity Dropout"},
    {THIMBLE_TRT_CAST, "Cast", translate_cast, 1, 1,
     PROPERTIES({"to_type", PROPERTY_DATA_TYPE, -1}), "Cast CastLike"},
    {THIMBLE_TRT_QUANTIZE, "Quantize", translate_quantization, 2, 3, QUANTIZATION_PROPERTIES,
     "QuantizeLinear", .needs_explicit_batch = true},
    {THIMBLE_TRT_DEQUANTIZE, "Dequantize", translate_quantization, 2, 3, QUANTIZATION_PROPERTIES,
     "DequantizeLinear", .needs_explicit_batch = true},
    {THIMBLE_TRT_MATRIX_MULTIPLY, "Matrix Multiply", translate_matrix_multiply, 2, 2,
     PROPERTIES({"first_operation", PROPERTY_INTEGER, 0, MATRIX_OPERATION_COUNT},
                {"second_operation", PROPERTY_INTEGER, 0, MATRIX_OPERATION_COUNT}),
     "MatMul Gemm MatMulInteger QLinearMatMul"},
    {THIMBLE_TRT_EINSUM, "Einsum", translate_einsum, 1, ANY_NUMBER_OF_INPUTS,
     PROPERTIES({"equation", PROPERTY_TEXT}), "Einsum", .needs_explicit_batch = true},
    {0},
};
