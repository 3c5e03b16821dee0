// The normalisations that ONNX Runtime's optimiser joins with the sums before them.
#include "builder/onnx/ops/compose.h"

static const double TRANSFORMER_EPSILON = 1e-12;

enum {
    SKIP_SUM_OUTPUT = 3
};

// The bias is added first, as in the plain model, so that it joins the product before it.
static void lower_skip_layer_normalization(Call *call) {
    bool is_simplified = call->op->variant;
    Tensor *biased = plus(call, call->inputs[0], call_input(call, is_simplified ? 3 : 4));
    Tensor *sum = plus(call, biased, call->inputs[1]);
    Tensor *gamma = call->inputs[2];
    Call norm =
        is_simplified
            ? inner_call(call, "SimplifiedLayerNormalization", TENSORS(sum, gamma))
            : inner_call(call, "LayerNormalization", TENSORS(sum, gamma, call_input(call, 3)));
    give_real(&norm, "epsilon", real_attribute(call, "epsilon", TRANSFORMER_EPSILON));
    want_outputs(&norm, 3);
    set_output(call, 0, map_cast(result_of(&norm), sum->type));
    Tensor *inverse = norm.outputs[is_simplified ? 1 : 2];
    if (wants_output(call, 1)) {
        set_output(call, 1,
                   is_simplified ? map_filled(call->graph, inverse->type, &inverse->shape, 0)
                                 : norm.outputs[1]);
    }
    set_output(call, 2, inverse);
    set_output(call, SKIP_SUM_OUTPUT, sum);
}

static const Operator ROWS[] = {
    {"com.microsoft.SkipLayerNormalization", 1, lower_skip_layer_normalization,
     "Float Float float float? float?", "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, lower_skip_layer_normalization,
     "Float Float float float?", "epsilon", .variant = true},
};

const OperatorFamily ORT_NORMALIZATION_OPERATORS = {"ONNX Runtime's normalisations", ROWS,
                                                    COUNT_OF(ROWS)};
