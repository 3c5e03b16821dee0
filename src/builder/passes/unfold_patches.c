// A convolution whose windows do not overlap, such as a patch embedding, reads each input once. If
// its few channels would be padded, it becomes a pointwise one over a copy that has each window's
// elements as channels.
//
//     conv 16x16 stride 16 of [n, 3, 224, 224]  ->  conv 1x1 of [n, 768, 14, 14]
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"

static bool has_disjoint_windows(const Node *node) {
    const Convolution *conv = &node->conv;
    int64_t taps = 1;
    for (int axis = 2; axis < conv->weights.rank; axis++) {
        if (conv->weights.dims[axis]->max != conv->strides[axis - 2] ||
            conv->dilations[axis - 2] != 1) {
            return false;
        }
        taps *= conv->strides[axis - 2];
    }
    return taps > 1;
}

static bool should_unfold(const Node *node, const Target *target) {
    return node->kind == NODE_CONV && node->conv.groups == 1 && has_disjoint_windows(node) &&
           node->conv.weights.dims[1]->max < target->row_alignment && node->left->op == OP_LOAD &&
           node->left->type == VALUE_FLOAT && !value_is_constant(node->left) &&
           node->right->op == OP_LOAD && value_is_constant(node->right) &&
           !target->can_read(target, node, OPERAND_LEFT, node->left);
}

// The channel and the taps that an unfolded channel stands for, in the weights' order.
static void split_channel(const Shape *weights, const Expr *channel, const Expr **indices) {
    for (int axis = weights->rank - 1; axis > 1; axis--) {
        indices[axis] = expr_modulo(channel, weights->dims[axis]);
        channel = expr_floor_divide(channel, weights->dims[axis]);
    }
    indices[1] = channel;
}

static Node *unfold_input(const Node *node, const Shape *shape) {
    Graph *graph = node->left->graph;
    const Convolution *conv = &node->conv;
    const Expr *indices[MAX_RANK] = {0};
    const Expr *is_inside = expr_integer(graph, 1);
    indices[0] = expr_index(0, shape->dims[0]);
    split_channel(&conv->weights, expr_index(1, shape->dims[1]), indices);
    for (int axis = 2; axis < shape->rank; axis++) {
        const Expr *corner =
            expr_times(expr_index(axis, shape->dims[axis]), conv->strides[axis - 2]);
        indices[axis] = expr_subtract(expr_add(corner, indices[axis]), conv->pads_before[axis - 2]);
        is_inside = expr_and(is_inside, expr_less_equal(expr_integer(graph, 0), indices[axis]));
        is_inside = expr_and(is_inside, expr_less(indices[axis], conv->input.dims[axis]));
    }
    Tensor *unfolded = graph_tensor(graph, node->left->tensor->type, shape);
    unfolded->name = node->left->tensor->name;
    unfolded->may_be_huge = node->left->tensor->may_be_huge;
    const Expr *pixel = node->left->tensor->is_decoded_input ? inline_load(node->left) : node->left;
    Node *map = graph_map_node(unfolded,
                               expr_guard(expr_substitute(pixel, indices, shape->rank), is_inside));
    map->repeat = node->repeat;
    node_add_origins(map, node);
    return map;
}

// Returns the map that makes the copy.
static Node *unfold(Node *node) {
    Graph *graph = node->left->graph;
    Convolution *conv = &node->conv;
    Shape input = node->outputs[0]->shape;
    input.dims[1] = expr_product(graph, conv->weights.dims + 1, conv->weights.rank - 1);
    Node *map = unfold_input(node, &input);

    const Expr *indices[MAX_RANK] = {expr_index(0, conv->weights.dims[0])};
    split_channel(&conv->weights, expr_index(1, input.dims[1]), indices);
    node->right = expr_substitute(node->right, indices, conv->weights.rank);
    node->left = load_in_place(map->outputs[0]);
    conv->input = input;
    conv->weights.dims[1] = input.dims[1];
    for (int axis = 2; axis < input.rank; axis++) {
        conv->weights.dims[axis] = expr_integer(graph, 1);
        conv->strides[axis - 2] = 1;
        conv->pads_before[axis - 2] = expr_integer(graph, 0);
    }
    return map;
}

void unfold_patches(Graph *graph, const Target *target) {
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (should_unfold(node, target)) {
            Node *map = unfold(node);
            LIST_PUSH(graph->work, nodes, map);
        }
        LIST_PUSH(graph->work, nodes, node);
    }
    graph->nodes = nodes;
}
