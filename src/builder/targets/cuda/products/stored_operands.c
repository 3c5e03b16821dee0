#include "builder/targets/cuda/products/stored_operands.h"

#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/tiling.h"

static void replace_sum(Node *node, const Expr *sum) {
    node->values[0] = expr_replace(node->values[0], expr_accumulator(sum->graph, VALUE_FLOAT), sum);
}

Node with_narrow_weights(const Node *node) {
    Node narrow = *node;
    narrow.right = node->right->arguments[0];
    replace_sum(&narrow, expr_times(expr_accumulator(node->right->graph, VALUE_FLOAT), 128));
    return narrow;
}

const Expr *padded_value(const Gemm *gemm, const Expr *value, const Expr *is_inside,
                         const Expr *channel) {
    if (!gemm->fill) {
        return expr_guard(value, is_inside);
    }
    const Expr *lane = expr_modulo(channel, gemm->fill->shape.dims[0]);
    return expr_select(is_inside, expr_guard(value, is_inside), expr_load(gemm->fill, &lane));
}

// The padding stands for 0, so it holds the zero point.
static void fill_padding(const Node *node, const ByteOperand *operand, Gemm *gemm) {
    Graph *graph = node->left->graph;
    Node ones = *node;
    ones.left = expr_integer(graph, 1);
    const Expr *is_inside = node_as_product(&ones).left;
    if (expr_is(is_inside, 1)) {
        return;
    }
    Shape chunk = {1, {expr_integer(graph, CHUNK_BYTES)}};
    gemm->fill = pack_constant(graph, &chunk, expr_integer(graph, operand->zero), operand->type);
    Node *product = &gemm->product;
    const Expr *channel = node_index(product, gemm->depth.axes[gemm->depth.count - 1]);
    product->left = padded_value(gemm, product->left, is_inside, channel);
}

void gemm_from_int8(Node *node, Family family, Gemm *gemm) {
    ByteOperand operand;
    as_byte_operand(node->left, &operand);
    bool is_flipped = family == FAMILY_WMMA && operand.type == THIMBLE_UINT8;
    int excess = operand.zero - (is_flipped ? 128 : 0);
    if (excess != 0) {
        const Expr *sum = expr_accumulator(node->left->graph, VALUE_FLOAT);
        replace_sum(node, expr_subtract(sum, expr_times(weight_sums(node), excess)));
    }
    node->left = operand.stored;
    node->right = node->right->arguments[0];
    gemm_from_node(node, gemm);
    if (operand.zero != 0 && node->kind == NODE_CONV) {
        fill_padding(node, &operand, gemm);
    }
}

bool has_signed_bytes(const Node *node) {
    ByteOperand operand;
    return as_byte_operand(byte_operand(node->left, 0), &operand) && operand.type == THIMBLE_INT8;
}
