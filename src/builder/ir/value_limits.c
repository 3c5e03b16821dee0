#include "builder/ir/value_limits.h"

#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "format/plan.h"

enum {
    LARGEST_TELLING_CLAMP = 4096,
    MOST_VISITS = 2048
};

typedef struct LimitSearch {
    const Node *map; // whose value is being looked at, or NULL
    int *visits_left;
} LimitSearch;

static ValueLimits search_limits(const Expr *x, LimitSearch search);

int input_element(const Expr *x) {
    if (x->op != OP_LOAD || x->tensor->input_index < 0 || !expr_is(x->arguments[0], 1) ||
        !shape_is_fixed(&x->tensor->shape)) {
        return -1;
    }
    const Shape *shape = &x->tensor->shape;
    const Expr *position = flatten_indices(x->graph, x->arguments + 1, shape->dims, shape->rank);
    bool is_certain = expr_is_constant(position) && position->max < MOST_SIZE_ELEMENTS;
    return is_certain && position->min >= 0 ? (int)position->max : -1;
}

static const Expr *combine(Operation op, const Expr *a, const Expr *b) {
    return a && b ? expr_binary(op, a, b) : NULL;
}

static const Expr *if_constant(const Expr *x) {
    return x && expr_is_constant(x) ? x : NULL;
}

static double number_of(const Expr *constant) {
    return expr_convert(constant, VALUE_DOUBLE)->value.real;
}

static bool is_at_least(const Expr *low, double least) {
    return low && number_of(low) >= least;
}

static const Expr *if_telling(const Expr *high) {
    return if_constant(high) && !(number_of(high) <= LARGEST_TELLING_CLAMP) ? NULL : high;
}

static ValueLimits between(const Expr *like, double low, double high) {
    return (ValueLimits){expr_number(like->graph, like->type, low),
                         expr_number(like->graph, like->type, high)};
}

static ValueLimits hull(ValueLimits a, ValueLimits b) {
    return (ValueLimits){combine(OP_MIN, a.low, b.low), combine(OP_MAX, a.high, b.high)};
}

static ValueLimits negated(ValueLimits x) {
    return (ValueLimits){if_constant(x.high) ? expr_unary(OP_NEGATE, x.high) : NULL,
                         x.low ? expr_unary(OP_NEGATE, x.low) : NULL};
}

static ValueLimits sum_of(ValueLimits a, ValueLimits b) {
    return (ValueLimits){combine(OP_ADD, a.low, b.low), combine(OP_ADD, a.high, b.high)};
}

static ValueLimits product_of(ValueLimits a, ValueLimits b) {
    if (b.low && b.low == b.high) {
        bool flips = !is_at_least(b.low, 0);
        ValueLimits scaled = flips ? negated(a) : a;
        const Expr *factor = flips ? expr_unary(OP_NEGATE, b.low) : b.low;
        return (ValueLimits){combine(OP_MULTIPLY, scaled.low, factor),
                             combine(OP_MULTIPLY, scaled.high, factor)};
    }
    if (!is_at_least(a.low, 0) || !is_at_least(b.low, 0)) {
        return (ValueLimits){0};
    }
    return (ValueLimits){expr_multiply(a.low, b.low), combine(OP_MULTIPLY, a.high, b.high)};
}

static ValueLimits quotient_of(Operation op, ValueLimits a, ValueLimits b) {
    if (!b.low || !(number_of(b.low) > 0)) {
        return (ValueLimits){0};
    }
    if (b.low == b.high) {
        return (ValueLimits){combine(op, a.low, b.low), combine(op, a.high, b.low)};
    }
    if (!is_at_least(a.low, 0)) {
        return (ValueLimits){0};
    }
    const Expr *low = combine(op, a.low, if_constant(b.high));
    return (ValueLimits){low ? low : between(a.low, 0, 0).low, combine(op, a.high, b.low)};
}

// A cast to a narrower integer is a remainder too, which mostly changes nothing.
static ValueLimits remainder_of(ValueLimits a, ValueLimits b) {
    if (!is_at_least(b.low, 1)) {
        return (ValueLimits){0};
    }
    const Expr *zero = expr_integer(b.low->graph, 0);
    if (is_at_least(a.low, 0) && a.high) {
        return (ValueLimits){a.high->max < b.low->min ? a.low : zero, a.high};
    }
    return (ValueLimits){zero, b.high ? if_telling(expr_plus(b.high, -1)) : NULL};
}

static ValueLimits extreme_of(Operation op, ValueLimits a, ValueLimits b) {
    ValueLimits both = {combine(op, a.low, b.low), combine(op, a.high, b.high)};
    if (op == OP_MAX && !both.low) {
        both.low = a.low ? a.low : b.low;
    }
    if (op == OP_MIN && !both.high) {
        both.high = if_telling(a.high ? a.high : b.high);
    }
    return both;
}

// Only a count. A sum of larger terms is seldom near their number times the largest.
static ValueLimits total_of(ValueLimits term, const Node *map) {
    if (!map || !is_at_least(term.low, 0)) {
        return (ValueLimits){0};
    }
    const Expr *count = expr_over_all_rounds(node_extent_product(map, map->reduced));
    bool is_count = if_constant(term.high) && number_of(term.high) <= 1;
    return (ValueLimits){between(term.low, 0, 0).low,
                         is_count ? expr_convert(count, term.low->type) : NULL};
}

static ValueLimits stated_limits(const Expr *load) {
    StatedValues *values = load->tensor->values;
    values->is_used = true;
    int element = input_element(load);
    ValueLimits limits = {0};
    for (int i = 0; i < values->range.min.rank; i++) {
        ValueLimits own =
            between(load, (double)values->range.min.dims[i], (double)values->range.max.dims[i]);
        if (element < 0 || element == i) {
            limits = limits.low ? hull(limits, own) : own;
        }
    }
    return limits;
}

static ValueLimits limits_of_element(const Expr *load, LimitSearch search) {
    const Tensor *tensor = load->tensor;
    const Node *node = tensor->producer;
    ValueLimits limits = {0};
    if (tensor->values) {
        return stated_limits(load);
    }
    if (tensor->elements) {
        limits = search_limits(tensor->elements[0], search);
        for (int64_t i = 1; i < shape_element_count(load->graph, &tensor->shape)->max; i++) {
            limits = hull(limits, search_limits(tensor->elements[i], search));
        }
    } else if (node && node->kind == NODE_MAP) {
        limits = search_limits(node->values[0], (LimitSearch){node, search.visits_left});
    } else if (algorithm_index_end(tensor)) {
        limits.low = expr_integer(load->graph, 0);
        limits.high = expr_plus(expr_over_all_rounds(algorithm_index_end(tensor)), -1);
    }
    return limits;
}

static ValueLimits limits_of_unary(const Expr *x, ValueLimits a, LimitSearch search) {
    switch (x->op) {
    case OP_CONVERT:
        return (ValueLimits){a.low ? expr_convert(a.low, x->type) : NULL,
                             a.high ? expr_convert(a.high, x->type) : NULL};
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_ROUND_TO_FLOAT16:
    case OP_ROUND_TO_BFLOAT16:
        return (ValueLimits){a.low ? expr_unary(x->op, a.low) : NULL,
                             a.high ? expr_unary(x->op, a.high) : NULL};
    case OP_NEGATE:
        return negated(a);
    case OP_SIGMOID:
        return between(x, 0, 1);
    case OP_REDUCE_MIN:
    case OP_REDUCE_MAX:
        return a;
    case OP_REDUCE_SUM:
        return total_of(a, search.map);
    default:
        return (ValueLimits){0};
    }
}

static ValueLimits limits_of_binary(Operation op, ValueLimits a, ValueLimits b) {
    switch (op) {
    case OP_ADD:
        return sum_of(a, b);
    case OP_SUBTRACT:
        return sum_of(a, negated(b));
    case OP_MULTIPLY:
        return product_of(a, b);
    case OP_DIVIDE:
    case OP_FLOOR_DIVIDE:
        return quotient_of(op, a, b);
    case OP_MODULO:
        return remainder_of(a, b);
    case OP_MIN:
    case OP_MAX:
        return extreme_of(op, a, b);
    case OP_SELECT:
        return hull(a, b);
    default:
        return (ValueLimits){0};
    }
}

static ValueLimits limits_by_operation(const Expr *x, LimitSearch search) {
    if (x->op == OP_INDEX) {
        return (ValueLimits){.high = expr_plus(expr_over_all_rounds(x->extent), -1)};
    }
    if (x->op == OP_LOAD) {
        ValueLimits limits = limits_of_element(x, search);
        return expr_is(x->arguments[0], 1) ? limits : hull(limits, between(x, 0, 0));
    }
    if (x->argument_count == 0) {
        return (ValueLimits){0};
    }
    ValueLimits last = search_limits(x->arguments[x->argument_count - 1], search);
    if (x->argument_count == 1) {
        return limits_of_unary(x, last, search);
    }
    return limits_of_binary(x->op, search_limits(x->arguments[x->argument_count - 2], search),
                            last);
}

static ValueLimits search_limits(const Expr *x, LimitSearch search) {
    const int64_t far = INT64_C(1) << 40;
    if (expr_is_constant(x)) {
        bool is_far = x->type == VALUE_INTEGER && (x->min < -far || x->min > far);
        return is_far ? (ValueLimits){0} : (ValueLimits){x, x};
    }
    ValueLimits limits = {0};
    if (expr_is_size(x) && !(x->contents & HAS_FLOAT)) {
        limits.high = expr_over_all_rounds(x);
    } else if (--*search.visits_left >= 0) {
        limits = limits_by_operation(x, search);
    }
    if (x->type == VALUE_INTEGER) {
        if (x->min > -far && !is_at_least(limits.low, (double)x->min)) {
            limits.low = expr_integer(x->graph, x->min);
        }
        limits.high = limits.high ? limits.high : if_telling(expr_integer(x->graph, x->max));
    }
    return limits;
}

ValueLimits limits_of(const Expr *value) {
    return search_limits(value, (LimitSearch){.visits_left = &(int){MOST_VISITS}});
}
