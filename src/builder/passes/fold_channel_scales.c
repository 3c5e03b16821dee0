// Moves a constant factor for each channel, such as a BatchNorm's, into a convolution's weights.
// What is left is a bias, which the CPU's kernels add in registers. On a GPU the factor is free.
//
//     (conv(x, w) - mean) * s + b  ->  conv(x, w * s) + (b - mean * s)
#include "builder/ir/layout.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static void fold(Node *conv) {
    Graph *graph = conv->left->graph;
    ChannelAffine affine = find_channel_affine(conv);
    if (expr_is(affine.scale, 1)) {
        return;
    }
    // Infinite weights of both signs would give NaN where the model gives infinity.
    Tensor *scales = pack_by_channel(conv, affine.scale);
    if (constant_is_finite(scales)) {
        const Expr *filter = expr_index(0, scales->shape.dims[0]);
        const Expr *sum = expr_accumulator(graph, VALUE_FLOAT);
        conv->right = expr_multiply(conv->right, expr_load(scales, &filter));
        conv->values[0] = expr_replace(conv->values[0], affine.part, expr_add(sum, affine.bias));
    }
}

void fold_channel_scales(Graph *graph, const Target *target) {
    // Scaled weights could leave float16's range.
    if (target->device != THIMBLE_DEVICE_CPU || graph->precision != THIMBLE_PRECISION_FP32) {
        return;
    }
    const NodeList *readers = find_readers(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        const Tensor *weights = node->kind == NODE_CONV ? node->right->tensor : NULL;
        // Shared weights would be stored once for each scale.
        if (weights && readers[weights->id].count == 1 && node->right->type == VALUE_FLOAT &&
            value_is_constant(node->right)) {
            fold(node);
        }
    }
}
