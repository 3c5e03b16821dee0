#include "builder/passes/channel_affine.h"

#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

#include <float.h>
#include <math.h>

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

static const Expr *is_nonzero(const Expr *x) {
    return expr_not(expr_equal(x, expr_number(x->graph, x->type, 0)));
}

static void add_factor(ChannelAffine *affine, Operation op, const Expr *factor) {
    const Expr *scale = expr_binary(op, affine->scale, factor);
    if (scale != factor) {
        const Expr *is_tiny =
            expr_less(expr_unary(OP_ABS, scale), expr_number(scale->graph, scale->type, FLT_MIN));
        const Expr *had_digits = expr_and(is_nonzero(affine->scale), is_nonzero(factor));
        affine->underflows = expr_or(affine->underflows, expr_and(is_tiny, had_digits));
    }
    affine->scale = scale;
}

// Returns false if `user` is not affine too.
static bool extend(ChannelAffine *affine, const Expr *user, int channel_axis) {
    if (!user || user->argument_count != 2) {
        return false;
    }
    bool comes_first = user->arguments[0] == affine->part;
    const Expr *other = user->arguments[comes_first ? 1 : 0];
    bool scales = user->op == OP_MULTIPLY || (user->op == OP_DIVIDE && comes_first);
    bool shifts = user->op == OP_ADD || (user->op == OP_SUBTRACT && comes_first);
    if ((!scales && !shifts) || !value_is_constant(other) || other->axes & ~(1U << channel_axis)) {
        return false;
    }
    affine->part = user;
    if (scales) {
        add_factor(affine, user->op, other);
    }
    if (shifts || !expr_is(affine->bias, 0)) {
        affine->bias = expr_binary(user->op, affine->bias, other);
    }
    return true;
}

ChannelAffine find_channel_affine(const Node *product) {
    Graph *graph = product->left->graph;
    ChannelAffine affine = {.part = expr_accumulator(graph, VALUE_FLOAT),
                            .scale = expr_number(graph, VALUE_FLOAT, 1),
                            .bias = expr_number(graph, VALUE_FLOAT, 0),
                            .underflows = expr_integer(graph, 0)};
    ExprList parts = {0};
    expr_collect(product->values[0], &parts);
    while (extend(&affine, only_user(&parts, affine.part), node_channel_axis(product))) {
    }
    return affine;
}

// A scale or a bias as one number or one load; NULL if some of it is not finite.
static const Expr *precomputed(const Node *product, const Expr *value) {
    if (expr_is_constant(value)) {
        return isfinite(value->value.real) ? value : NULL;
    }
    int axis = node_channel_axis(product);
    Shape channels = {1, {product->extents[axis]}};
    const Expr *indices[MAX_AXES] = {0};
    indices[axis] = expr_index(0, channels.dims[0]);
    Tensor *vector = pack_constant(value->graph, &channels,
                                   expr_substitute(value, indices, MAX_AXES), THIMBLE_FLOAT32);
    const Expr *channel = node_index(product, axis);
    return constant_is_finite(vector) ? expr_load(vector, &channel) : NULL;
}

void fold_channel_affine(Node *product, const ChannelAffine *affine) {
    const Expr *scale = precomputed(product, affine->scale);
    const Expr *bias = precomputed(product, affine->bias);
    if (scale && bias) {
        const Expr *sum = expr_accumulator(scale->graph, VALUE_FLOAT);
        const Expr *folded = expr_add(expr_multiply(sum, scale), bias);
        product->values[0] = expr_replace(product->values[0], affine->part, folded);
    }
}

static void check_finite(void *are_finite, const void *elements, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *(bool *)are_finite &= isfinite(((const float *)elements)[i]) != 0;
    }
}

bool constant_is_finite(Tensor *constant) {
    bool are_finite = true;
    evaluate_constant(constant, THIMBLE_FLOAT32, check_finite, &are_finite);
    return are_finite;
}
