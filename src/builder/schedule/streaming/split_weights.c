// Each piece is a product of its own, with its own weights, that stores into a slice of the output.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/schedule/rewrites.h"

enum {
    CHANNEL_STEP = 32 // whole panels and tiles for either back end
};

static int64_t weight_bytes(const Node *product) {
    Node whole = node_as_product(product);
    const Expr *count = node_extent_product(&whole, whole.right->axes);
    return expr_is_constant(count) ? (int64_t)((double)count->max * stored_weight_bits(product) / 8)
                                   : 0;
}

// How many output channels a piece should have; 0 if the node stays whole.
static int64_t piece_channels(const Node *node, int64_t piece_bytes) {
    bool is_product =
        node->kind == NODE_MATMUL || (node->kind == NODE_CONV && node->conv.groups == 1);
    if (!is_product || !value_is_constant(node->right) ||
        !expr_is_constant(node->extents[node_channel_axis(node)])) {
        return 0;
    }
    int64_t channels = node->extents[node_channel_axis(node)]->max;
    int64_t bytes = weight_bytes(node);
    int64_t pieces = (bytes + piece_bytes - 1) / piece_bytes;
    int64_t steps = (channels + CHANNEL_STEP - 1) / CHANNEL_STEP;
    int64_t chosen = pieces > 1 ? (steps + pieces - 1) / pieces * CHANNEL_STEP : channels;
    return chosen < channels ? chosen : 0;
}

static const Expr *shift_along(const Expr *value, int axis, const Expr *extent, int64_t begin) {
    const Expr *indices[MAX_AXES] = {0};
    indices[axis] = expr_plus(expr_index(axis, extent), begin);
    return expr_substitute(value, indices, MAX_AXES);
}

static Node *make_piece(const Node *node, int64_t begin, int64_t count) {
    Tensor *whole = node->outputs[0];
    Graph *graph = whole->graph;
    int axis = node_channel_axis(node);
    Node *piece = WORK_NEW(graph->work, Node, 1);
    *piece = *node;
    piece->extents[axis] = expr_integer(graph, count);
    piece->values[0] = shift_along(node->values[0], axis, piece->extents[axis], begin);
    if (node->kind == NODE_CONV) {
        piece->conv.weights.dims[0] = piece->extents[axis];
    }
    piece->right =
        shift_along(node->right, node->kind == NODE_CONV ? 0 : axis, piece->extents[axis], begin);
    // The model's nodes are named once, since names are much of a plan's size.
    piece->origins.count = begin == 0 ? node->origins.count : 0;

    Shape shape = whole->shape;
    shape.dims[axis] = piece->extents[axis];
    Tensor *slice = graph_tensor_like(whole, &shape);
    store_as_slice(slice, (Slice){whole, axis, expr_integer(graph, begin)});
    slice->producer = piece;
    piece->outputs[0] = slice;
    return piece;
}

bool split_large_weights(Graph *graph, int64_t piece_bytes) {
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        int64_t step = piece_channels(node, piece_bytes);
        if (step == 0) {
            LIST_PUSH(graph->work, nodes, node);
            continue;
        }
        int64_t channels = node->extents[node_channel_axis(node)]->max;
        for (int64_t begin = 0; begin < channels; begin += step) {
            Node *piece =
                make_piece(node, begin, begin + step < channels ? step : channels - begin);
            LIST_PUSH(graph->work, nodes, piece);
        }
    }
    bool has_changed = nodes.count > graph->nodes.count;
    graph->nodes = nodes;
    return has_changed;
}
