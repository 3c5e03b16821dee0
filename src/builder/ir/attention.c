#include "builder/ir/attention.h"

#include "builder/ir/group.h"
#include "builder/ir/views.h"

#include <math.h>

static const Expr *with_substitute(const Expr *x, double value, double substitute) {
    return expr_select(expr_equal(x, expr_number(x->graph, x->type, value)),
                       expr_number(x->graph, x->type, substitute), x);
}

static const Expr *softmax_of(const Expr *x, ZeroedRows zeroed) {
    bool is_masked = zeroed == ZEROES_HIDDEN_ROWS;
    const Expr *peak = expr_reduce(OP_REDUCE_MAX, x);
    peak = is_masked ? with_substitute(peak, -INFINITY, 0) : peak;
    const Expr *power = expr_unary(OP_EXP, expr_subtract(x, peak));
    const Expr *total = expr_reduce(OP_REDUCE_SUM, power);
    const Expr *weight = expr_divide(power, is_masked ? with_substitute(total, 0, 1) : total);
    if (zeroed != ZEROES_NAN_ROWS) {
        return weight;
    }
    const Expr *is_nan = expr_not(expr_equal(weight, weight));
    return expr_select(is_nan, expr_number(x->graph, x->type, 0), weight);
}

// Exports in 16 bits cast the weights down, and a kernel rounds them in its own way.
static const Expr *without_rounded_weights(const Expr *part, void *user) {
    (void)user;
    bool rounds = operation_rounds_to_16_bits(part->op) && part->contents & HAS_REDUCTION;
    return rounds ? part->arguments[0] : part;
}

// Returns NULL if `value` is no softmax.
static const Expr *softmax_argument(const Expr *value, ZeroedRows *zeroed) {
    value = expr_rewrite(value, without_rounded_weights, NULL);
    ExprList parts = {0};
    expr_collect(value, &parts);
    int first = 0;
    while (first < parts.count && !operation_is_reduction(parts.items[first]->op)) {
        first++;
    }
    const Expr *x = first < parts.count ? parts.items[first]->arguments[0] : NULL;
    for (int kind = 0; x && x->type == VALUE_FLOAT && kind <= ZEROES_NAN_ROWS; kind++) {
        *zeroed = (ZeroedRows)kind;
        if (value == softmax_of(x, *zeroed)) {
            return x;
        }
    }
    return NULL;
}

bool as_softmax_attention(const Node *node, SoftmaxAttention *attention) {
    const Group *group = node->group;
    if (group->kind != GROUP_ATTENTION || group->members.count != 3) {
        return false;
    }
    const Node *weights = group->members.items[1];
    const Expr *argument = softmax_argument(weights->values[0], &attention->zeroed_rows);
    if (!argument) {
        return false;
    }
    Node *scores = &attention->scores;
    *scores = group_member(node, 0);
    scores->values[0] =
        expr_replace(argument, load_in_place(scores->outputs[0]), scores->values[0]);
    attention->mix = group_member(node, 2);
    attention->has_weights_on_right = attention->mix.right->tensor == weights->outputs[0];
    return attention->has_weights_on_right || attention->mix.left->tensor == weights->outputs[0];
}
