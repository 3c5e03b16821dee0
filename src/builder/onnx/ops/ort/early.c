// What exporters wrote before the standard had it, and the experiments that the standard dropped.
// ONNX Runtime still runs them.
#include "builder/onnx/ops/compose.h"

#include <string.h>

// The variant is the opset in which the standard operator has that meaning.
static void lower_as_standard(Call *call) {
    const char *name = strrchr(call->op->name, '.') + 1;
    Call inner = inner_call(call, name, (TensorList){call->inputs, call->input_count});
    use_opset(&inner, call->op->variant);
    pass_attributes(&inner, call);
    set_output(call, 0, result_of(&inner));
}

static void lower_dynamic_slice(Call *call) {
    set_output(call, 0, apply(call, "Slice", (TensorList){call->inputs, call->input_count}));
}

static void lower_affine(Call *call) {
    Tensor *x = call->inputs[0];
    const Expr *value = scaled(load_in_place(x), real_attribute(call, "alpha", 1));
    set_output(call, 0, map_like(x, shifted(value, real_attribute(call, "beta", 0))));
}

static void lower_scale(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, map_like(x, scaled(load_in_place(x), real_attribute(call, "scale", 1))));
}

// alpha * f(beta * x)
static void lower_stretched(Call *call) {
    Tensor *x = call->inputs[0];
    const Expr *inner = scaled(load_in_place(x), real_attribute(call, "beta", 1));
    const Expr *curve = call->op->variant == OP_TANH ? expr_unary(OP_TANH, inner) : softplus(inner);
    set_output(call, 0, map_like(x, scaled(curve, real_attribute(call, "alpha", 1))));
}

static void lower_image_scaler(Call *call) {
    Tensor *x = ranked_input(call, 0, 4, 4);
    const Expr *value = scaled(load_in_place(x), real_attribute(call, "scale", 1));
    const OnnxAttribute *bias = find_attribute(call, "bias", ATTRIBUTE_FLOATS);
    if (bias) {
        Tensor *biases =
            literal_from(call->graph, THIMBLE_FLOAT64, bias->reals.items, bias->reals.count);
        graph_require_equal(call->graph, x->shape.dims[1], biases->shape.dims[0],
                            "the channels and the values of bias");
        value = expr_add(value, LOAD(map_cast(biases, x->type), expr_index(1, x->shape.dims[1])));
    }
    set_output(call, 0, map_like(x, value));
}

// The border is left, top, right and bottom. A scale, which is a size, replaces the last two.
static void lower_crop(Call *call) {
    Tensor *x = ranked_input(call, 0, 4, 4);
    IntegerList border = integers_attribute(call, "border");
    IntegerList size = integers_attribute(call, "scale");
    require_count(call, border.count, 4, "border");
    if (size.count > 0) {
        require_count(call, size.count, 2, "scale");
    }
    for (int k = 0; k < 2; k++) {
        const Expr *begin = checked_dim(call, expr_integer(call->graph, border.items[1 - k]));
        const Expr *after = checked_dim(call, expr_integer(call->graph, border.items[3 - k]));
        const Expr *rest = expr_subtract(x->shape.dims[2 + k], begin);
        const Expr *extent =
            checked_dim(call, size.count > 0 ? expr_integer(call->graph, size.items[k])
                                             : expr_subtract(rest, after));
        graph_require_at_most(call->graph, extent, rest, "the cropped size");
        x = view_slice(x, 2 + k, begin, extent);
    }
    set_output(call, 0, x);
}

static const Operator ROWS[] = {
    {"Affine", 1, lower_affine, "float", "alpha beta"},
    {"Crop", 1, lower_crop, "float", "border scale"},
    {"DynamicSlice", 1, lower_dynamic_slice, "any integer integer integer?"},
    {"ImageScaler", 1, lower_image_scaler, "float", "bias scale"},
    {"ParametricSoftplus", 1, lower_stretched, "float", "alpha beta"},
    {"Scale", 1, lower_scale, "float", "scale"},
    {"ScaledTanh", 1, lower_stretched, "float", "alpha beta", OP_TANH},
    {"com.microsoft.DequantizeLinear", 1, lower_as_standard, "Integer float Integer?", "axis", 21},
    {"com.microsoft.GatherND", 1, lower_as_standard, "any integer", "", 11},
    {"com.microsoft.GridSample", 1, lower_as_standard, "any float",
     "align_corners mode padding_mode", 16},
    {"com.microsoft.QuantizeLinear", 1, lower_as_standard, "float float integer?", "axis", 21},
    {"com.microsoft.Trilu", 1, lower_as_standard, "any integer?", "upper", 14},
};

const OperatorFamily ORT_EARLY_OPERATORS = {"Early operators that ONNX Runtime keeps", ROWS,
                                            COUNT_OF(ROWS)};
