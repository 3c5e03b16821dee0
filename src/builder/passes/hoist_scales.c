// Moves attention's scale from a matmul's operand to its result, which leaves the operand a view.
//
//     softmax(matmul(transpose(q) * s, k))  ->  softmax(matmul(transpose(q), k) * s)
//
// The sum could then overflow or vanish where the model's does not. So the scale must be moderate
// and the result bound for a softmax, to which scores near either end of the range mean nothing.
#include "builder/ir/attention.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    MOST_STEPS_TO_SOFTMAX = 16
};

static bool is_moderate(const Expr *factor) {
    const Expr *magnitude = expr_unary(OP_ABS, factor);
    const Expr *most = expr_number(factor->graph, factor->type, LARGEST_MOVED_SCALE);
    const Expr *least = expr_number(factor->graph, factor->type, 1.0 / LARGEST_MOVED_SCALE);
    return expr_typical(
        expr_and(expr_less_equal(least, magnitude), expr_less_equal(magnitude, most)));
}

static bool has_operation(const Node *node, Operation op) {
    ExprList parts = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == op) {
            return true;
        }
    }
    return false;
}

// A softmax begins with the greatest score. Masks, biases and views may come before that.
static bool feeds_softmax(const Node *node, const NodeList *readers) {
    for (int step = 0; step < MOST_STEPS_TO_SOFTMAX; step++) {
        const NodeList *next = &readers[node->outputs[0]->id];
        if (next->count == 0 || next->items[0]->kind != NODE_MAP) {
            return false;
        }
        node = next->items[0];
        if (has_operation(node, OP_REDUCE_MAX) || has_operation(node, OP_EXP)) {
            return true;
        }
    }
    return false;
}

static bool is_only_one_operand(const Node *product, const Tensor *tensor,
                                const NodeList *readers) {
    return readers[tensor->id].count == 1 && product->left->tensor != product->right->tensor &&
           !value_reads(product->values[0], tensor);
}

static void hoist_from(Node *product, const Expr *operand, const NodeList *readers) {
    Tensor *tensor = operand->tensor;
    if (!tensor || tensor->is_constant || !is_pointwise_result(tensor) ||
        !is_only_one_operand(product, tensor, readers)) {
        return;
    }
    const Expr *value = tensor->producer->values[0];
    bool is_scaled = (value->op == OP_MULTIPLY || value->op == OP_DIVIDE) &&
                     value->type != VALUE_INTEGER && expr_is_size(value->arguments[1]);
    if (!is_scaled || !value_is_view(value->arguments[0]) || !is_moderate(value->arguments[1]) ||
        !feeds_softmax(product, readers)) {
        return;
    }
    const Expr *sum = expr_accumulator(value->graph, value->type);
    product->values[0] =
        expr_replace(product->values[0], sum, expr_binary(value->op, sum, value->arguments[1]));
    tensor->producer->values[0] = value->arguments[0];
}

void hoist_scales(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = find_readers(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind == NODE_MATMUL) {
            hoist_from(node, node->left, readers);
            hoist_from(node, node->right, readers);
        }
    }
}
