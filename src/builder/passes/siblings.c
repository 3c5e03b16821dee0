#include "builder/passes/siblings.h"

#include "base/invariant.h"
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/ir/views.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/usage.h"

bool may_have_siblings(const Node *product, int alignment) {
    const Tensor *output = product->outputs[0];
    const Expr *width = product->extents[node_channel_axis(product)];
    bool is_merged_already = output->producer != product;
    return !is_merged_already && product->left->type == VALUE_FLOAT && !leaves_engine(output) &&
           !output->keeps_fp32 && expr_is_constant(width) && expr_is_multiple(width, alignment) &&
           value_is_constant(product->right);
}

const Tensor **left_tensors(Graph *graph) {
    const Tensor **tensors = WORK_NEW(graph->work, const Tensor *, (size_t)graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++) {
        ExprList loads = {0};
        if (graph->nodes.items[i]->left) {
            expr_collect_loads(graph->nodes.items[i]->left, &loads);
        }
        for (int k = loads.count - 1; k >= 0; k--) {
            tensors[i] = loads.items[k]->tensor->is_constant ? tensors[i] : loads.items[k]->tensor;
        }
    }
    return tensors;
}

bool are_siblings(const Node *a, const Node *b) {
    if (a->kind != b->kind || a->axis_count != b->axis_count || a->left != b->left ||
        a->repeat != b->repeat || has_byte_weights(a) != has_byte_weights(b) ||
        a->outputs[0]->type != b->outputs[0]->type ||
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

void add_sibling(Siblings *siblings, Node *product) {
    siblings->starts[siblings->count + 1] =
        siblings->starts[siblings->count] + product->extents[node_channel_axis(product)]->max;
    siblings->nodes[siblings->count++] = product;
}

Node siblings_as_one(const Siblings *siblings) {
    INVARIANT(siblings->count > 1);
    const Node *first = siblings->nodes[0];
    int axis = node_channel_axis(first);
    Node merged = *first;
    Shape shape = first->outputs[0]->shape;
    shape.dims[axis] = expr_integer(first->left->graph, siblings->starts[siblings->count]);
    merged.extents[axis] = shape.dims[axis];
    if (merged.kind == NODE_CONV) {
        merged.conv.weights.dims[0] = shape.dims[axis];
    }
    merged.outputs[0] = graph_tensor_like(first->outputs[0], &shape);
    for (int i = 0; i < siblings->count; i++) {
        node_add_origins(&merged, siblings->nodes[i]);
    }
    return merged;
}

// A load of a constant that has the `parts` side by side. They are over the axes from `first` on
// that have the extents of `whole`, but for their own channels on the first of those.
static const Expr *side_by_side(const Siblings *siblings, const Expr *const *parts, int first,
                                const Shape *whole) {
    Graph *graph = whole->dims[0]->graph;
    Tensor *pieces[MOST_SIBLINGS];
    for (int i = 0; i < siblings->count; i++) {
        Shape shape = *whole;
        shape.dims[0] = expr_integer(graph, siblings->starts[i + 1] - siblings->starts[i]);
        const Expr *indices[MAX_AXES] = {0};
        shape_indices(&shape, indices + first);
        thimble_type type = parts[i]->type == VALUE_INTEGER ? THIMBLE_INT8 : THIMBLE_FLOAT32;
        pieces[i] =
            graph_map(graph, type, &shape, expr_substitute(parts[i], indices, first + shape.rank));
    }
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < whole->rank; axis++) {
        indices[axis] = expr_index(first + axis, whole->dims[axis]);
    }
    return expr_load(view_concat(pieces, siblings->count, 0), indices);
}

const Expr *join_weights(const Siblings *siblings, const Node *merged, const Expr *const *parts) {
    if (merged->kind == NODE_CONV) {
        return side_by_side(siblings, parts, 0, &merged->conv.weights);
    }
    int columns = node_channel_axis(merged);
    const Shape matrix = {2, {merged->extents[columns], merged->extents[columns + 1]}};
    return side_by_side(siblings, parts, columns, &matrix);
}

const Expr *join_channels(const Siblings *siblings, const Node *merged, const Expr *const *parts) {
    bool is_one_number = expr_is_constant(parts[0]);
    for (int i = 1; i < siblings->count; i++) {
        is_one_number &= parts[i] == parts[0];
    }
    int axis = node_channel_axis(merged);
    return is_one_number
               ? parts[0]
               : side_by_side(siblings, parts, axis, &(Shape){1, {merged->extents[axis]}});
}

static const Expr *in_fp32(const Expr *load) {
    if (load->tensor) {
        load->tensor->keeps_fp32 = true;
    }
    return load;
}

static const Expr *join_codes(const Siblings *siblings, const Node *merged) {
    QuantizedWeights parts[MOST_SIBLINGS];
    for (int i = 0; i < siblings->count; i++) {
        as_quantized_weights(siblings->nodes[i], &parts[i]);
    }
    int columns = node_channel_axis(merged);
    return quantized_weight(join_quantized_weights(parts, siblings->count),
                            node_index(merged, columns), node_index(merged, columns + 1));
}

void join_affine_parts(const Siblings *siblings, Node *merged) {
    INVARIANT(siblings->count > 1);
    const Expr *weights[MOST_SIBLINGS] = {0};
    const Expr *scales[MOST_SIBLINGS] = {0};
    const Expr *biases[MOST_SIBLINGS] = {0};
    for (int i = 0; i < siblings->count; i++) {
        const Node *node = siblings->nodes[i];
        ChannelAffine epilogue = find_channel_affine(node);
        weights[i] = has_byte_weights(node) ? node->right->arguments[0] : node->right;
        scales[i] = epilogue.scale;
        biases[i] = epilogue.bias;
    }
    merged->right = as_quantized_weights(siblings->nodes[0], NULL)
                        ? join_codes(siblings, merged)
                        : expr_convert(join_weights(siblings, merged, weights), VALUE_FLOAT);
    const Expr *sum = expr_accumulator(merged->left->graph, VALUE_FLOAT);
    const Expr *scaled = expr_multiply(sum, in_fp32(join_channels(siblings, merged, scales)));
    merged->values[0] = expr_add(scaled, in_fp32(join_channels(siblings, merged, biases)));
}

// Where the result of a sibling has gone.
typedef struct MergedPart {
    const Tensor *result;
    Tensor *merged;
    int axis;
    int64_t start;
} MergedPart;

static const Expr *read_part(const Expr *load, void *user) {
    const MergedPart *part = user;
    if (load->op != OP_LOAD || load->tensor != part->result) {
        return load;
    }
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < load->tensor->shape.rank; axis++) {
        indices[axis] = expr_plus(load->arguments[1 + axis], axis == part->axis ? part->start : 0);
    }
    return expr_load_if(part->merged, indices, load->arguments[0]);
}

void replace_siblings(const Siblings *siblings, const Node *merged, const NodeList *readers) {
    for (int i = 0; i < siblings->count; i++) {
        Tensor *result = siblings->nodes[i]->outputs[0];
        MergedPart part = {result, merged->outputs[0], node_channel_axis(merged),
                           siblings->starts[i]};
        for (int k = 0; k < readers[result->id].count; k++) {
            node_rewrite(readers[result->id].items[k], read_part, &part);
        }
        result->producer = NULL;
    }
    *siblings->nodes[0] = *merged;
    merged->outputs[0]->producer = siblings->nodes[0];
}
