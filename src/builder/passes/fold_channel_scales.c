// Moves a constant factor for each channel, such as a BatchNorm's, into a convolution's weights.
// What is left is a bias, which the CPU's kernels add in registers. On a GPU the factor is free.
//
//     (conv(x, w) - mean) * s + b  ->  conv(x, w * s) + (b - mean * s)
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

#include <math.h>

enum {
    CHANNEL_AXIS = 1
};

// A part of an epilogue that equals sum * scale + bias.
typedef struct Affine {
    const Expr *part;
    const Expr *scale;
    const Expr *bias;
} Affine;

// NULL if there are several or none.
static const Expr *only_user(const ExprList *parts, const Expr *used) {
    const Expr *user = NULL;
    int uses = 0;
    for (int i = 0; i < parts->count; i++) {
        for (int k = 0; k < parts->items[i]->argument_count; k++) {
            if (parts->items[i]->arguments[k] == used) {
                user = parts->items[i];
                uses++;
            }
        }
    }
    return uses == 1 ? user : NULL;
}

// Returns false if `user` is not affine too.
static bool extend(Affine *affine, const Expr *user) {
    if (!user || user->argument_count != 2) {
        return false;
    }
    bool comes_first = user->arguments[0] == affine->part;
    const Expr *other = user->arguments[comes_first];
    bool scales = user->op == OP_MULTIPLY || (user->op == OP_DIVIDE && comes_first);
    bool shifts = user->op == OP_ADD || (user->op == OP_SUBTRACT && comes_first);
    if ((!scales && !shifts) || !value_is_constant(other) || other->axes & ~(1U << CHANNEL_AXIS)) {
        return false;
    }
    affine->part = user;
    affine->scale = scales ? expr_binary(user->op, affine->scale, other) : affine->scale;
    affine->bias = expr_binary(user->op, affine->bias, other);
    return true;
}

static void check_finite(void *are_finite, const void *elements, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *(bool *)are_finite &= isfinite(((const float *)elements)[i]) != 0;
    }
}

static void fold(Node *conv) {
    Graph *graph = conv->left->graph;
    const Expr *sum = expr_accumulator(graph, VALUE_FLOAT);
    const Expr *one = expr_number(graph, VALUE_FLOAT, 1);
    Affine affine = {sum, one, expr_number(graph, VALUE_FLOAT, 0)};
    ExprList parts = {0};
    expr_collect(conv->values[0], &parts);
    while (extend(&affine, only_user(&parts, affine.part))) {
    }
    if (affine.scale == one) {
        return;
    }
    Shape channels = {1, {conv->extents[CHANNEL_AXIS]}};
    const Expr *by_filter[] = {NULL, expr_index(0, channels.dims[0])};
    Tensor *scales = pack_constant(graph, &channels, expr_substitute(affine.scale, by_filter, 2),
                                   THIMBLE_FLOAT32);
    const Expr *scale = expr_load(scales, &by_filter[CHANNEL_AXIS]);
    // Infinite weights of both signs would give NaN where the model gives infinity.
    bool are_finite = true;
    evaluate_constant(scales, THIMBLE_FLOAT32, check_finite, &are_finite);
    if (are_finite) {
        conv->right = expr_multiply(conv->right, scale);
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
