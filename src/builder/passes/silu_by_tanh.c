// Writes SiLU in a form for which a GPU needs one special function and not two, which are what a
// convolution with few channels waits for:
//
//     x * sigmoid(x)  ->  h * tanh(h) + h,  where h = x / 2
//
// The quick tanh leaves the small results of negative x with few digits. That vanishes in a byte,
// and in a sum over all channels. But a layer that takes each channel alone may scale a faint one
// up.
#include "builder/ir/bytes.h"
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static const Expr *rewrite_silu(const Expr *part, void *user) {
    (void)user;
    for (int i = 0; part->op == OP_MULTIPLY && part->type == VALUE_FLOAT && i < 2; i++) {
        const Expr *x = part->arguments[i];
        const Expr *gate = part->arguments[1 - i];
        if (gate->op == OP_SIGMOID && gate->arguments[0] == x) {
            const Expr *half = expr_multiply(x, expr_number(x->graph, x->type, 0.5));
            return expr_add(expr_multiply(half, expr_unary(OP_TANH, half)), half);
        }
    }
    return part;
}

static bool is_dense_conv(const Node *node) {
    return node->kind == NODE_CONV && node->conv.groups == 1;
}

void silu_by_tanh(Graph *graph, const Target *target) {
    if (target->device != THIMBLE_DEVICE_CUDA || graph->precision != THIMBLE_PRECISION_FP16) {
        return;
    }
    const NodeList *readers = find_readers(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        const Tensor *result = node->outputs[0];
        bool is_only_summed = result->stored_type == graph->half_type;
        for (int k = 0; k < readers[result->id].count; k++) {
            is_only_summed &= is_dense_conv(readers[result->id].items[k]);
        }
        if (node->kind == NODE_CONV && !leaves_engine(result) &&
            (is_only_summed || type_is_byte(result->type))) {
            node->values[0] = expr_rewrite(node->values[0], rewrite_silu, NULL);
        }
    }
}
