// Activation functions.
#include "builder/onnx/ops/shared.h"

#include <float.h>
#include <math.h>

const Expr *relu(const Expr *x) {
    return expr_max(x, number_like(x, 0));
}

const Expr *leaky_relu(const Expr *x, const Expr *slope) {
    return expr_select(is_negative(x), expr_multiply(x, slope), x);
}

const Expr *thresholded_relu(const Expr *x, double threshold) {
    return expr_select(expr_less(number_like(x, threshold), x), x, number_like(x, 0));
}

const Expr *elu(const Expr *x, double alpha) {
    return expr_select(is_negative(x), scaled(expr_unary(OP_EXPM1, x), alpha), x);
}

const Expr *hard_sigmoid(const Expr *x, double alpha, double beta) {
    return clamped(shifted(scaled(x, alpha), beta), number_like(x, 0), number_like(x, 1));
}

const Expr *softsign(const Expr *x) {
    return expr_divide(x, shifted(expr_unary(OP_ABS, x), 1));
}

// log(1 + exp(x)), in a form that cannot overflow.
const Expr *softplus(const Expr *x) {
    const Expr *small = expr_unary(OP_EXP, expr_unary(OP_NEGATE, expr_unary(OP_ABS, x)));
    return expr_add(relu(x), expr_unary(OP_LOG1P, small));
}

const Expr *swish(const Expr *x, double alpha) {
    return expr_multiply(x, expr_unary(OP_SIGMOID, scaled(x, alpha)));
}

// The curve is halved first, or the largest numbers would overflow on their way. With tanh, that
// makes it a sigmoid, which takes fewer steps.
static const Expr *gelu(const Call *call, const Expr *x) {
    static const char *const APPROXIMATIONS[] = {"none", "tanh", NULL};
    if (choice_attribute(call, "approximate", APPROXIMATIONS) == 0) {
        const Expr *curve = expr_unary(OP_ERF, expr_divide(x, number_like(x, sqrt(2))));
        return expr_multiply(x, scaled(shifted(curve, 1), 0.5));
    }
    const double slope = 2 * sqrt(2 / PI);
    const Expr *cubic = expr_multiply(shifted(scaled(squared(x), 0.044715 * slope), slope), x);
    return expr_multiply(x, expr_unary(OP_SIGMOID, cubic));
}

static const Expr *element(const Call *call) {
    return load_in_place(call->inputs[0]);
}

static void set_elements(Call *call, const Expr *value) {
    set_output(call, 0, map_like(call->inputs[0], value));
}

static void lower_primitive(Call *call) {
    set_elements(call, expr_unary((Operation)call->op->variant, element(call)));
}

static void lower_relu(Call *call) {
    set_elements(call, relu(element(call)));
}

static void lower_leaky_relu(Call *call) {
    const Expr *x = element(call);
    set_elements(call, leaky_relu(x, number_like(x, real_attribute(call, "alpha", 0.01))));
}

static void lower_prelu(Call *call) {
    Tensor *x = call->inputs[0];
    const Expr *slope = load_stretched(call, call->inputs[1], &x->shape);
    set_elements(call, type_is_signed(x->type) ? leaky_relu(element(call), slope) : element(call));
}

static void lower_thresholded_relu(Call *call) {
    set_elements(call, thresholded_relu(element(call), real_attribute(call, "alpha", 1)));
}

static void lower_elu(Call *call) {
    set_elements(call, elu(element(call), real_attribute(call, "alpha", 1)));
}

static void lower_selu(Call *call) {
    double alpha = real_attribute(call, "alpha", 1.67326319217681884765625);
    double gamma = real_attribute(call, "gamma", 1.05070102214813232421875);
    set_elements(call, scaled(elu(element(call), alpha), gamma));
}

static void lower_celu(Call *call) {
    const Expr *x = element(call);
    double alpha = real_attribute(call, "alpha", 1);
    const Expr *curve = scaled(expr_unary(OP_EXPM1, expr_divide(x, number_like(x, alpha))), alpha);
    set_elements(call, expr_select(is_negative(x), curve, x));
}

static void lower_hard_sigmoid(Call *call) {
    double alpha = real_attribute(call, "alpha", 0.2);
    double beta = real_attribute(call, "beta", 0.5);
    set_elements(call, hard_sigmoid(element(call), alpha, beta));
}

static void lower_hard_swish(Call *call) {
    const Expr *x = element(call);
    set_elements(call, expr_multiply(x, hard_sigmoid(x, 1.0 / 6, 0.5)));
}

static void lower_softsign(Call *call) {
    set_elements(call, softsign(element(call)));
}

static void lower_softplus(Call *call) {
    set_elements(call, softplus(element(call)));
}

static void lower_mish(Call *call) {
    const Expr *x = element(call);
    set_elements(call, expr_multiply(x, expr_unary(OP_TANH, softplus(x))));
}

static void lower_swish(Call *call) {
    set_elements(call, swish(element(call), real_attribute(call, "alpha", 1)));
}

static void lower_gelu(Call *call) {
    set_elements(call, gelu(call, element(call)));
}

static void set_gated(Call *call, const Expr *gate) {
    Tensor *value = shaped_input(call, 1, &call->inputs[0]->shape);
    set_elements(call, expr_multiply(gate, expr_load(value, point_in(&call->inputs[0]->shape).at)));
}

static void lower_swiglu(Call *call) {
    set_gated(call, swish(element(call), real_attribute(call, "alpha", 1)));
}

static void lower_geglu(Call *call) {
    set_gated(call, gelu(call, element(call)));
}

static void lower_shrink(Call *call) {
    thimble_type type = call->inputs[0]->type;
    const Expr *x = element(call);
    x = type_is_float(type) ? x : convert_element(x, type, THIMBLE_FLOAT64);
    double bias = real_attribute(call, "bias", 0);
    double lambda = real_attribute(call, "lambd", 0.5);
    const Expr *upper =
        expr_select(expr_less(number_like(x, lambda), x), shifted(x, -bias), number_like(x, 0));
    set_elements(call, expr_select(expr_less(x, number_like(x, -lambda)), shifted(x, bias), upper));
}

static void lower_clip_by_attributes(Call *call) {
    const Expr *x = element(call);
    const Expr *low = number_like(x, real_attribute(call, "min", -FLT_MAX));
    const Expr *high = number_like(x, real_attribute(call, "max", FLT_MAX));
    set_elements(call, clamped(x, low, high));
}

static void lower_clip(Call *call) {
    thimble_type type = call->inputs[0]->type;
    const Expr *low = scalar_input(call, 1);
    const Expr *high = scalar_input(call, 2);
    const Expr *x = flip_for_order(element(call), type);
    x = low ? expr_max(x, flip_for_order(low, type)) : x;
    x = high ? expr_min(x, flip_for_order(high, type)) : x;
    set_elements(call, flip_for_order(x, type));
}

static const Operator ROWS[] = {
    {"Celu", 12, lower_celu, "float", "alpha"},
    {"Clip", 6, lower_clip_by_attributes, "float", "max min"},
    {"Clip", 11, lower_clip, "Number Number? Number?"},
    {"Elu", 6, lower_elu, "float", "alpha"},
    {"GeGLU", 29, lower_geglu, "Float Float", "approximate"},
    {"Gelu", 20, lower_gelu, "float", "approximate"},
    {"HardSigmoid", 6, lower_hard_sigmoid, "float", "alpha beta"},
    {"HardSwish", 14, lower_hard_swish, "float"},
    {"LeakyRelu", 6, lower_leaky_relu, "float", "alpha"},
    {"Mish", 18, lower_mish, "float"},
    {"PRelu", 7, lower_prelu, "Number Number"},
    {"Relu", 6, lower_relu, "number"},
    {"Selu", 6, lower_selu, "float", "alpha gamma"},
    {"Shrink", 9, lower_shrink, "number", "bias lambd"},
    {"Sigmoid", 6, lower_primitive, "float", .variant = OP_SIGMOID},
    {"Softplus", 1, lower_softplus, "float"},
    {"Softsign", 1, lower_softsign, "float"},
    {"SwiGLU", 28, lower_swiglu, "Float Float", "alpha"},
    {"Swish", 24, lower_swish, "float", "alpha"},
    {"Tanh", 6, lower_primitive, "float", .variant = OP_TANH},
    {"ThresholdedRelu", 10, lower_thresholded_relu, "float", "alpha"},
};

const OperatorFamily ACTIVATION_OPERATORS = {"Activations", ROWS, COUNT_OF(ROWS)};
