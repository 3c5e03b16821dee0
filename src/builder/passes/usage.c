#include "builder/passes/usage.h"

#include "builder/ir/node.h"

NodeList *find_readers(Graph *graph) {
    NodeList *readers = WORK_NEW(graph->work, NodeList, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        TensorList inputs = node_inputs(graph->nodes.items[i]);
        for (int k = 0; k < inputs.count; k++) {
            LIST_PUSH(graph->work, readers[inputs.items[k]->id], graph->nodes.items[i]);
        }
    }
    return readers;
}

int *find_positions(Graph *graph) {
    int *positions = WORK_NEW(graph->work, int, (size_t)graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        positions[id] = -1;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->output_count; k++) {
            positions[node->outputs[k]->id] = i;
        }
    }
    return positions;
}

double typical_elements(const Tensor *tensor) {
    double count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        count *= (double)expr_typical(tensor->shape.dims[axis]);
    }
    return count;
}

bool is_pointwise_result(const Tensor *tensor) {
    const Node *producer = tensor->producer;
    return producer && producer->kind == NODE_MAP && producer->reduced == 0 &&
           producer->output_count == 1 && !tensor->is_frozen;
}

bool picks_indices(const Node *node) {
    bool has_integers = false;
    for (int k = 0; node->opaque && k < node->output_count; k++) {
        has_integers |= node->values[k]->type == VALUE_INTEGER;
    }
    return has_integers;
}

bool leaves_engine(const Tensor *tensor) {
    return tensor->output_index >= 0 || tensor->is_plain;
}

bool value_reads(const Expr *value, const Tensor *tensor) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (loads.items[i]->tensor == tensor) {
            return true;
        }
    }
    return false;
}

bool is_operand_of(const Node *node, const Tensor *tensor) {
    return node->left && (value_reads(node->left, tensor) || value_reads(node->right, tensor));
}

bool is_shallow(const Node *node) {
    enum {
        DEEPEST = 128
    };
    for (int i = 0; i < node->output_count; i++) {
        if (node->values[i]->depth > DEEPEST) {
            return false;
        }
    }
    return true;
}

bool is_within_fusion_limits(const Node *node) {
    enum {
        MOST_PARTS = 400,
        MOST_REDUCTIONS = 16 // each is a pass over the row, and the CPU has room for few more
    };
    ExprList parts = {0};
    for (int i = 0; i < node->output_count; i++) {
        expr_collect(node->values[i], &parts);
    }
    int reductions = 0;
    for (int i = 0; i < parts.count; i++) {
        reductions += operation_is_reduction(parts.items[i]->op);
    }
    return is_shallow(node) && parts.count <= MOST_PARTS && reductions <= MOST_REDUCTIONS &&
           node_inputs(node).count <= MAX_NODE_TENSORS;
}

// Roots and transcendental functions.
static bool is_slow(Operation op) {
    return (op >= OP_SQRT && op <= OP_ATANH) || op == OP_POWER;
}

bool value_is_cheap(const Expr *value) {
    enum {
        MOST_OPERATIONS = 6
    };
    ExprList parts = {0};
    expr_collect(value, &parts);
    int operations = 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (is_slow(part->op)) {
            return false;
        }
        operations += operation_arity(part->op) > 0 && part->contents & (HAS_FLOAT | HAS_LOAD);
    }
    return operations <= MOST_OPERATIONS;
}
