// Joins matmuls that multiply one tensor by different weights, such as the queries, keys and values
// of attention. The result has all their columns, and their readers each read a part of it.
//
//     q = (x * A + a) * s;  k = x * B  ->  qk = x * [A*s B] + [a*s 0]
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"
#include "builder/passes/siblings.h"
#include "builder/passes/usage.h"

enum {
    FEW_ROWS = 4,
    COLUMN_ALIGNMENT = 8, // so that each part can still be read in vectors
    // A product this large fills a GPU anyway, and merging would only keep its parts alive longer.
    MOST_ELEMENTS = 1 << 22
};

// Scaled weights must stay well within float16's range.
static const double LEAST_SCALE = 1.0 / 16;

// An epilogue as sum * scale + bias.
typedef struct Affine {
    double scale;
    const Expr *bias; // NULL if the epilogue has no such form
} Affine;

static Affine as_affine(const Expr *value) {
    Graph *graph = value->graph;
    if (value->op == OP_ACCUMULATOR) {
        return (Affine){1, expr_number(graph, VALUE_FLOAT, 0)};
    }
    if (value->op != OP_ADD && value->op != OP_MULTIPLY) {
        return (Affine){0};
    }
    bool sum_is_first = value->arguments[0]->contents & HAS_ACCUMULATOR;
    const Expr *other = value->arguments[sum_is_first ? 1 : 0];
    Affine inner = as_affine(value->arguments[sum_is_first ? 0 : 1]);
    if (inner.bias && value->op == OP_ADD && value_is_constant(other)) {
        return (Affine){inner.scale, expr_add(inner.bias, other)};
    }
    if (inner.bias && value->op == OP_MULTIPLY && expr_is_constant(other)) {
        return (Affine){inner.scale * other->value.real, expr_multiply(inner.bias, other)};
    }
    return (Affine){0};
}

// Float weights take their scale in; quantised ones keep one for each column in the epilogue.
static bool has_mergeable_epilogue(const Node *node) {
    if (has_byte_weights(node) || as_quantized_weights(node, NULL)) {
        return find_channel_affine(node).part == node->values[0];
    }
    Affine epilogue = as_affine(node->values[0]);
    return epilogue.bias && !(epilogue.bias->axes & ~(1U << node_channel_axis(node))) &&
           epilogue.scale >= LEAST_SCALE && epilogue.scale <= 1;
}

static bool is_mergeable(const Node *node) {
    if (node->kind != NODE_MATMUL || !may_have_siblings(node, COLUMN_ALIGNMENT)) {
        return false;
    }
    uint32_t matrix_axes = 1U << node_channel_axis(node) | node->reduced;
    return typical_elements(node->outputs[0]) <= MOST_ELEMENTS &&
           node->right->axes == matrix_axes && has_mergeable_epilogue(node);
}

static void merge_float_weights(const Siblings *siblings, Node *merged) {
    Graph *graph = merged->left->graph;
    const Expr *weights[MOST_SIBLINGS];
    const Expr *biases[MOST_SIBLINGS];
    for (int i = 0; i < siblings->count; i++) {
        const Node *node = siblings->nodes[i];
        Affine epilogue = as_affine(node->values[0]);
        weights[i] = expr_multiply(node->right, expr_number(graph, VALUE_FLOAT, epilogue.scale));
        biases[i] = epilogue.bias;
    }
    merged->right = join_weights(siblings, merged, weights);
    merged->values[0] =
        expr_add(expr_accumulator(graph, VALUE_FLOAT), join_channels(siblings, merged, biases));
}

static Node merge(const Siblings *siblings) {
    Node merged = siblings_as_one(siblings);
    if (has_byte_weights(&merged) || as_quantized_weights(siblings->nodes[0], NULL)) {
        join_affine_parts(siblings, &merged);
    } else {
        merge_float_weights(siblings, &merged);
    }
    return merged;
}

// Drops the readers before `first` from the list, so that none is looked at again.
static Siblings find_siblings(const Node *first, NodeList *readers) {
    while (readers->items[0] != first) {
        readers->items++;
        readers->count--;
    }
    Siblings siblings = {0};
    for (int i = 0; i < readers->count && siblings.count < MOST_SIBLINGS; i++) {
        Node *node = readers->items[i];
        if (is_mergeable(node) && are_siblings(first, node)) {
            add_sibling(&siblings, node);
        }
    }
    return siblings;
}

// On the CPU only a short step spends a noticeable share of its time on starting.
static bool gains(const Target *target, const Node *matmul) {
    uint32_t row_axes = (1U << node_channel_axis(matmul)) - 1;
    return target->device == THIMBLE_DEVICE_CUDA ||
           (expr_typical(node_extent_product(matmul, row_axes)) <= FEW_ROWS &&
            !is_byte_product(matmul));
}

void merge_matmuls(Graph *graph, const Target *target) {
    const NodeList *readers = find_readers(graph);
    NodeList *candidates = find_readers(graph);
    const Tensor **inputs = left_tensors(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *first = graph->nodes.items[i];
        if (inputs[i] && is_mergeable(first) && gains(target, first)) {
            const Siblings siblings = find_siblings(first, &candidates[inputs[i]->id]);
            if (siblings.count > 1) {
                const Node merged = merge(&siblings);
                replace_siblings(&siblings, &merged, readers);
            }
        }
    }
}
