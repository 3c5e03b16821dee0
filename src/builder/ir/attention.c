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

static const Expr *softmax_with_sink(const Expr *x, const Expr *sink) {
    const Expr *peak = expr_max(expr_reduce(OP_REDUCE_MAX, x), sink);
    const Expr *power = expr_unary(OP_EXP, expr_subtract(x, peak));
    const Expr *drained = expr_unary(OP_EXP, expr_subtract(sink, peak));
    return expr_divide(power, expr_add(expr_reduce(OP_REDUCE_SUM, power), drained));
}

// Exports in 16 bits cast the weights down, and a kernel rounds them in its own way.
static const Expr *without_rounded_weights(const Expr *part, void *user) {
    (void)user;
    bool rounds = operation_rounds_to_16_bits(part->op) && part->contents & HAS_REDUCTION;
    return rounds ? part->arguments[0] : part;
}

// Returns NULL if `value` is no softmax.
static const Expr *softmax_argument(const Expr *value, SoftmaxAttention *attention) {
    value = expr_rewrite(value, without_rounded_weights, NULL);
    ExprList parts = {0};
    expr_collect(value, &parts);
    int first = 0;
    while (first < parts.count && !operation_is_reduction(parts.items[first]->op)) {
        first++;
    }
    if (first == parts.count || parts.items[first]->type != VALUE_FLOAT) {
        return NULL;
    }
    const Expr *x = parts.items[first]->arguments[0];
    for (int kind = 0; kind < ZEROED_ROWS_COUNT; kind++) {
        attention->zeroed_rows = (ZeroedRows)kind;
        if (value == softmax_of(x, attention->zeroed_rows)) {
            return x;
        }
    }
    attention->zeroed_rows = ZEROES_NO_ROWS;
    for (int i = first + 1; i < parts.count; i++) {
        const Expr *peak = parts.items[i];
        if (peak->op == OP_MAX && peak->arguments[0] == parts.items[first] &&
            value == softmax_with_sink(x, peak->arguments[1])) {
            attention->sink = peak->arguments[1];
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
    attention->sink = NULL;
    const Expr *argument = softmax_argument(weights->values[0], attention);
    const Expr *sink = attention->sink;
    if (!argument || (sink && (sink->axes & weights->reduced || sink->contents & HAS_REDUCTION))) {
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

static bool is_shared_by(const SoftmaxAttention *attention, int axis, int count) {
    const Expr *extent = attention->scores.extents[axis];
    if (!expr_is_multiple(extent, count)) {
        return false;
    }
    const Expr *sharers = expr_integer(extent->graph, count);
    const Expr *owner = expr_index(axis, expr_floor_divide(extent, sharers));
    const Expr *indices[MAX_AXES] = {0};
    indices[axis] = expr_add(expr_multiply(owner, sharers), expr_index(MAX_AXES, sharers));
    const Expr *keys = expr_substitute(attention->scores.right, indices, MAX_AXES);
    const Expr *values = expr_substitute(attention_values(attention), indices, MAX_AXES);
    return !((keys->axes | values->axes) >> MAX_AXES);
}

SharedHeads find_shared_heads(const SoftmaxAttention *attention) {
    for (int axis = attention_query_axis(attention) - 1; axis >= 0; axis--) {
        const Window *window = &attention->scores.windows[axis];
        int64_t most = window->begin || window->extent ? 1 : attention->scores.extents[axis]->max;
        for (int count = most < MOST_SHARED_HEADS ? (int)most : MOST_SHARED_HEADS; count > 1;
             count--) {
            if (is_shared_by(attention, axis, count)) {
                return (SharedHeads){axis, count};
            }
        }
    }
    return (SharedHeads){0, 1};
}
