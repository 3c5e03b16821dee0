// Shortens the epilogue of a product with byte weights. Its constant factors become one scale and
// one bias for each channel, and its quantisers multiply instead of dividing. What it quantises
// only to dequantise again is rounded and clamped without leaving the floats.
//
//     quantize(relu((sum * sw * sx - mean) * g + b) / s)  ->  quantize(relu(sum * k + c) * (1 / s))
#include "builder/ir/bytes.h"
#include "builder/ir/node.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"

#include <math.h>

static const Expr *multiply_by_reciprocal(const Expr *part, void *user) {
    (void)user;
    Quantizer quantizer;
    if (!as_quantizer(part, &quantizer) || quantizer.steps->op != OP_DIVIDE ||
        !expr_is_constant(quantizer.steps->arguments[1])) {
        return part;
    }
    const Expr *one = expr_number(part->graph, VALUE_FLOAT, 1);
    const Expr *reciprocal = expr_divide(one, quantizer.steps->arguments[1]);
    if (!isnormal((float)reciprocal->value.real)) {
        return part;
    }
    quantizer.steps = expr_multiply(quantizer.steps->arguments[0], reciprocal);
    return quantizer_value(quantizer);
}

static const Expr *round_in_floats(const Expr *part, void *user) {
    (void)user;
    if (part->op != OP_CONVERT || part->type != VALUE_FLOAT) {
        return part;
    }
    const Expr *centered = part->arguments[0];
    bool is_shifted = centered->op == OP_ADD && expr_is_constant(centered->arguments[0]);
    Quantizer quantizer;
    if (!as_quantizer(is_shifted ? centered->arguments[1] : centered, &quantizer) ||
        quantizer.zero != (is_shifted ? -centered->arguments[0]->min : 0)) {
        return part;
    }
    double least = least_byte(quantizer.type) - quantizer.zero;
    const Expr *rounded = expr_unary(OP_ROUND, quantizer.steps);
    return expr_min(expr_max(rounded, expr_number(part->graph, VALUE_FLOAT, least)),
                    expr_number(part->graph, VALUE_FLOAT, least + UINT8_MAX));
}

// Halving scales would save little, and a product of two is often below float16's normal range.
static void keep_scales_in_fp32(const Node *product) {
    ExprList loads = {0};
    expr_collect_loads(product->values[0], &loads);
    for (int i = 0; i < loads.count; i++) {
        bool is_by_channel = !(loads.items[i]->axes & ~(1U << node_channel_axis(product)));
        Tensor *tensor = loads.items[i]->tensor;
        // With one row, a residual is by channel too.
        bool is_parameter = tensor->is_constant || tensor->shape.rank <= 1;
        tensor->keeps_fp32 |= is_by_channel && is_parameter;
    }
}

void fold_byte_epilogues(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (has_byte_weights(node) && expr_is_constant(node->extents[node_channel_axis(node)])) {
            ChannelAffine affine = find_channel_affine(node);
            fold_channel_affine(node, &affine);
            node->values[0] = expr_rewrite(node->values[0], multiply_by_reciprocal, NULL);
            node->values[0] = expr_rewrite(node->values[0], round_in_floats, NULL);
            keep_scales_in_fp32(node);
        }
    }
}
