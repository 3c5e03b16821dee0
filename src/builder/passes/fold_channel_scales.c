// Leaves one scale and one bias for each channel after a convolution, such as of a BatchNorm. The
// CPU's kernels apply those in registers; on a GPU any factor is free. The scale stays out of the
// weights, where it could overflow or vanish.
//
//     (conv(x, w) - mean) * s + b  ->  conv(x, w) * s + (b - mean * s)
#include "builder/ir/bytes.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"

#include <math.h>

static void fold(Node *conv) {
    ChannelAffine affine = find_channel_affine(conv);
    if (!expr_is(affine.scale, 1)) {
        const Expr *refusal = expr_number(conv->left->graph, VALUE_FLOAT, NAN);
        affine.scale = expr_select(affine.underflows, refusal, affine.scale);
        fold_channel_affine(conv, &affine);
    }
}

void fold_channel_scales(Graph *graph, const Target *target) {
    if (target->device != THIMBLE_DEVICE_CPU) {
        return;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind == NODE_CONV && node->right->type == VALUE_FLOAT && !node->conv.is_exact &&
            !has_byte_weights(node)) {
            fold(node);
        }
    }
}
