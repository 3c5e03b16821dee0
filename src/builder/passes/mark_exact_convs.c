// Marks the convolutions whose last bits matter, so that the CPU computes them as they are written:
// not by Winograd's method, and with no factors merged. There are two kinds.
//
// Weights that are whole numbers or simple fractions were written by hand, and give exact sums of
// whole inputs, such as counts. And a result that is compared or rounded shows any error, unless
// earlier layers have already made their own.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

#include <math.h>

enum {
    FINEST_FRACTION = 256
};

static bool filters_are_simple(const Node *conv, const Expr *count) {
    Graph *graph = count->graph;
    Shape shape = conv->conv.weights;
    shape.dims[0] = count;
    const Expr *filter = expr_index(0, count);
    const Expr *steps = expr_times(expr_substitute(conv->right, &filter, 1), FINEST_FRACTION);
    const Expr *verdict =
        expr_select(expr_equal(steps, expr_unary(OP_FLOOR, steps)),
                    expr_number(graph, VALUE_FLOAT, 0), expr_number(graph, VALUE_FLOAT, NAN));
    return constant_is_finite(pack_constant(graph, &shape, verdict, THIMBLE_FLOAT32));
}

// For trained weights, the first filter nearly always settles it.
static bool has_simple_weights(const Node *node) {
    if (node->kind != NODE_CONV || !value_is_constant(node->right) || has_byte_weights(node)) {
        return false;
    }
    return filters_are_simple(node, expr_integer(node->right->graph, 1)) &&
           filters_are_simple(node, node->conv.weights.dims[0]);
}

// Comparisons within an activation function do not count, since it is continuous.
static bool compares_or_rounds(const Node *node) {
    ExprList parts = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        Operation op = parts.items[i]->op;
        if (op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_REMAINDER) {
            return true;
        }
    }
    return node->values[0]->type == VALUE_INTEGER;
}

// For each tensor id, whether it reaches a comparison or a rounding through maps alone.
static bool *find_decisive(Graph *graph) {
    bool *decides = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.items[i];
        bool passes_on = node->kind == NODE_MAP && decides[node->outputs[0]->id];
        if (passes_on || picks_indices(node) ||
            (node->kind == NODE_MAP && compares_or_rounds(node))) {
            TensorList inputs = node_inputs(node);
            for (int k = 0; k < inputs.count; k++) {
                decides[inputs.items[k]->id] = true;
            }
        }
    }
    return decides;
}

void mark_exact_convs(Graph *graph, const Target *target) {
    if (target->device != THIMBLE_DEVICE_CPU) {
        return;
    }
    const bool *decides = find_decisive(graph);
    bool *follows_trained = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        int output = node->outputs[0]->id;
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            follows_trained[output] |= follows_trained[inputs.items[k]->id];
        }
        bool is_simple = has_simple_weights(node);
        if (node->kind == NODE_CONV) {
            node->conv.is_exact |= is_simple || (decides[output] && !follows_trained[output]);
        }
        follows_trained[output] |= node->right && value_is_constant(node->right) && !is_simple;
    }
}
