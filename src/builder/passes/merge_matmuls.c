// Joins matmuls that multiply one tensor by different weights, such as the queries, keys and values
// of attention. The result has all their columns, and their readers each read a part of it.
//
//     q = (x * A + a) * s;  k = x * B  ->  qk = x * [A*s B] + [a*s 0]
#include "base/invariant.h"
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/ir/views.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    MOST_MERGED = 4,
    FEW_ROWS = 4,
    COLUMN_ALIGNMENT = 8, // so that each part can still be read in vectors
    // A product this large fills a GPU anyway, and merging would only keep its parts alive longer.
    MOST_ELEMENTS = 1 << 20
};

// Scaled weights must stay well within float16's range.
static const double LEAST_SCALE = 1.0 / 16;

typedef struct Siblings {
    int count;
    Node *nodes[MOST_MERGED];
    int64_t starts[MOST_MERGED + 1]; // of each one's columns
} Siblings;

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
    if (node->kind != NODE_MATMUL || node->left->type != VALUE_FLOAT) {
        return false;
    }
    const Tensor *output = node->outputs[0];
    bool is_merged_already = output->producer != node;
    if (is_merged_already || leaves_engine(output) || output->keeps_fp32 ||
        typical_elements(output) > MOST_ELEMENTS) {
        return false;
    }
    const Expr *width = node->extents[node_channel_axis(node)];
    uint32_t matrix_axes = 1U << node_channel_axis(node) | node->reduced;
    return expr_is_constant(width) && expr_is_multiple(width, COLUMN_ALIGNMENT) &&
           value_is_constant(node->right) && node->right->axes == matrix_axes &&
           has_mergeable_epilogue(node);
}

static bool are_alike(const Node *a, const Node *b) {
    if (a->axis_count != b->axis_count || a->left != b->left || a->repeat != b->repeat ||
        has_byte_weights(a) != has_byte_weights(b) || a->outputs[0]->type != b->outputs[0]->type ||
        weight_storage_type(a->right) != weight_storage_type(b->right)) {
        return false;
    }
    QuantizedWeights first = {0};
    QuantizedWeights second = {0};
    if (as_quantized_weights(a, &first) != as_quantized_weights(b, &second) ||
        (first.matrix && !quantized_weights_are_alike(first.matrix, second.matrix))) {
        return false;
    }
    for (int axis = 0; axis < a->axis_count; axis++) {
        if (axis != node_channel_axis(a) && a->extents[axis] != b->extents[axis]) {
            return false;
        }
    }
    return true;
}

// A load, over the merged node's domain, of a constant that has each sibling's `parts` side by
// side. Its axes are the columns and, at rank 2, the depth.
static const Expr *side_by_side(const Siblings *siblings, const Node *merged,
                                const Expr *const *parts, int rank) {
    Graph *graph = merged->left->graph;
    int columns = node_channel_axis(merged);
    bool is_one_number = expr_is_constant(parts[0]);
    for (int i = 1; i < siblings->count; i++) {
        is_one_number &= parts[i] == parts[0];
    }
    if (is_one_number && rank == 1) {
        return parts[0];
    }
    Tensor *pieces[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        const Node *node = siblings->nodes[i];
        Shape shape = {rank, {node->extents[columns], node->extents[columns + 1]}};
        const Expr *indices[MAX_AXES] = {0};
        shape_indices(&shape, indices + columns);
        thimble_type type = parts[i]->type == VALUE_INTEGER ? THIMBLE_INT8 : THIMBLE_FLOAT32;
        pieces[i] =
            graph_map(graph, type, &shape, expr_substitute(parts[i], indices, node->axis_count));
    }
    const Expr *indices[] = {node_index(merged, columns), node_index(merged, columns + 1)};
    return expr_load(view_concat(pieces, siblings->count, 0), indices);
}

static void merge_float_weights(const Siblings *siblings, Node *merged) {
    Graph *graph = merged->left->graph;
    const Expr *weights[MOST_MERGED];
    const Expr *biases[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        const Node *node = siblings->nodes[i];
        Affine epilogue = as_affine(node->values[0]);
        weights[i] = expr_multiply(node->right, expr_number(graph, VALUE_FLOAT, epilogue.scale));
        biases[i] = epilogue.bias;
    }
    merged->right = side_by_side(siblings, merged, weights, 2);
    merged->values[0] =
        expr_add(expr_accumulator(graph, VALUE_FLOAT), side_by_side(siblings, merged, biases, 1));
}

static const Expr *in_fp32(const Expr *load) {
    if (load->tensor) {
        load->tensor->keeps_fp32 = true;
    }
    return load;
}

static const Expr *merged_bytes(const Siblings *siblings, const Node *merged) {
    const Expr *weights[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        weights[i] = siblings->nodes[i]->right->arguments[0];
    }
    return expr_convert(side_by_side(siblings, merged, weights, 2), VALUE_FLOAT);
}

static const Expr *merged_codes(const Siblings *siblings, const Node *merged) {
    QuantizedWeights parts[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        as_quantized_weights(siblings->nodes[i], &parts[i]);
    }
    int columns = node_channel_axis(merged);
    return quantized_weight(join_quantized_weights(parts, siblings->count),
                            node_index(merged, columns), node_index(merged, columns + 1));
}

static void merge_quantized_weights(const Siblings *siblings, Node *merged) {
    const Expr *scales[MOST_MERGED];
    const Expr *biases[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        ChannelAffine epilogue = find_channel_affine(siblings->nodes[i]);
        scales[i] = epilogue.scale;
        biases[i] = epilogue.bias;
    }
    merged->right = has_byte_weights(siblings->nodes[0]) ? merged_bytes(siblings, merged)
                                                         : merged_codes(siblings, merged);
    const Expr *sum = expr_accumulator(merged->left->graph, VALUE_FLOAT);
    const Expr *scaled = expr_multiply(sum, in_fp32(side_by_side(siblings, merged, scales, 1)));
    merged->values[0] = expr_add(scaled, in_fp32(side_by_side(siblings, merged, biases, 1)));
}

static Node merge(const Siblings *siblings) {
    INVARIANT(siblings->count > 1);
    const Node *first = siblings->nodes[0];
    Graph *graph = first->left->graph;
    Node merged = *first;
    Shape shape = first->outputs[0]->shape;
    shape.dims[node_channel_axis(first)] = expr_integer(graph, siblings->starts[siblings->count]);
    merged.extents[node_channel_axis(first)] = shape.dims[node_channel_axis(first)];
    merged.outputs[0] = graph_tensor(graph, first->outputs[0]->type, &shape);
    merged.outputs[0]->name = first->outputs[0]->name;

    if (has_byte_weights(first) || as_quantized_weights(first, NULL)) {
        merge_quantized_weights(siblings, &merged);
    } else {
        merge_float_weights(siblings, &merged);
    }
    for (int i = 0; i < siblings->count; i++) {
        node_add_origins(&merged, siblings->nodes[i]);
    }
    return merged;
}

// Where the result of a matmul has gone.
typedef struct MergedPart {
    Tensor *merged;
    int64_t start;
} MergedPart;

// `user` has a Part for each tensor id.
static const Expr *read_part(const Expr *load, void *user) {
    const MergedPart *part =
        load->op == OP_LOAD ? (const MergedPart *)user + load->tensor->id : NULL;
    if (!part || !part->merged) {
        return load;
    }
    int rank = load->tensor->shape.rank;
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        indices[axis] = expr_plus(load->arguments[1 + axis], axis == rank - 1 ? part->start : 0);
    }
    return expr_load_if(part->merged, indices, load->arguments[0]);
}

// Drops the readers before `first` from the list, so that none is looked at again.
static Siblings find_siblings(const Node *first, NodeList *readers) {
    while (readers->items[0] != first) {
        readers->items++;
        readers->count--;
    }
    Siblings siblings = {0};
    for (int i = 0; i < readers->count && siblings.count < MOST_MERGED; i++) {
        Node *node = readers->items[i];
        if (is_mergeable(node) && are_alike(first, node)) {
            siblings.starts[siblings.count + 1] =
                siblings.starts[siblings.count] + node->extents[node_channel_axis(node)]->max;
            siblings.nodes[siblings.count++] = node;
        }
    }
    return siblings;
}

static const Tensor *left_tensor(const Node *product) {
    ByteOperand bytes;
    return as_byte_operand(product->left, &bytes) ? bytes.stored->tensor : product->left->tensor;
}

// On the CPU only a short step spends a noticeable share of its time on starting.
static bool gains(const Target *target, const Node *matmul) {
    uint32_t row_axes = (1U << node_channel_axis(matmul)) - 1;
    return target->device == THIMBLE_DEVICE_CUDA ||
           (expr_typical(node_extent_product(matmul, row_axes)) <= FEW_ROWS &&
            !is_byte_product(matmul));
}

void merge_matmuls(Graph *graph, const Target *target) {
    NodeList *readers = find_readers(graph);
    MergedPart *parts = WORK_NEW(graph->work, MergedPart, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *first = graph->nodes.items[i];
        // Before the rewrite, which the later siblings have not had yet.
        Siblings siblings = {0};
        const Tensor *input =
            is_mergeable(first) && gains(target, first) ? left_tensor(first) : NULL;
        if (input) {
            siblings = find_siblings(first, &readers[input->id]);
        }
        node_rewrite(first, read_part, parts);
        if (siblings.count < 2) {
            continue;
        }
        Node merged = merge(&siblings);
        for (int k = 0; k < siblings.count; k++) {
            Tensor *result = siblings.nodes[k]->outputs[0];
            parts[result->id] = (MergedPart){merged.outputs[0], siblings.starts[k]};
            result->producer = NULL;
        }
        *first = merged;
        merged.outputs[0]->producer = first;
    }
}
