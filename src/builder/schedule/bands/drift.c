// The bounds are worked out as sizes, in which the axis's length mostly cancels.
#include "builder/schedule/bands/drift.h"

#include <math.h>

enum {
    LARGEST_DENOMINATOR = 256,
    DEEPEST_ROW = 32,
    MOST_SHAPES = 1 << 16
};

// One bound on denominator * row - numerator * i.
typedef struct Question {
    int axis;
    const Expr *last; // position on it
    int64_t numerator;
    int64_t denominator;
    bool is_upper;
} Question;

// How a part x counts in the row: as (factor * x + offset) / divisor. All three are sizes.
typedef struct LinearShare {
    const Expr *factor;
    const Expr *offset;
    const Expr *divisor;
} LinearShare;

// The end of an integer's range, as a size, or NULL if that is out of sight.
static const Expr *end_of(const Expr *x, bool is_upper) {
    const Expr *varying;
    const Expr *size;
    expr_split_terms(x, ~0U, &varying, &size);
    bool is_near = varying->min >= -MAX_DIMENSION && varying->max <= MAX_DIMENSION;
    return is_near && expr_is_size(size) ? expr_plus(size, is_upper ? varying->max : varying->min)
                                         : NULL;
}

// A straight line strays furthest at one of its ends.
static const Expr *bound_line(const Question *question, const Expr *stride, LinearShare share) {
    const Expr *first = expr_times(share.offset, question->denominator);
    const Expr *step =
        expr_subtract(expr_times(expr_multiply(share.factor, stride), question->denominator),
                      expr_times(share.divisor, question->numerator));
    const Expr *last = expr_add(first, expr_multiply(step, question->last));
    return question->is_upper ? expr_ceil_divide(expr_max(first, last), share.divisor)
                              : expr_floor_divide(expr_min(first, last), share.divisor);
}

static const Expr *bound(const Question *question, const Expr *x, LinearShare share);

static const Expr *bound_choice(const Question *question, const Expr *x, LinearShare share) {
    const Expr *a = bound(question, x->arguments[x->argument_count - 2], share);
    const Expr *b = a ? bound(question, x->arguments[x->argument_count - 1], share) : NULL;
    if (!b) {
        return NULL;
    }
    if (x->op == OP_SELECT && expr_is_size(x->arguments[0])) {
        return expr_select(x->arguments[0], a, b);
    }
    bool takes_larger =
        x->op == OP_SELECT ? question->is_upper : (x->op == OP_MAX) == (share.factor->min >= 0);
    return takes_larger ? expr_max(a, b) : expr_min(a, b);
}

// Of a sum, leaves in `x` the part that follows the axis, and returns the rest.
static const Expr *split_off_rest(const Expr **x, int axis) {
    const Expr *rest;
    const Expr *stride;
    expr_split_terms(*x, 1U << axis, x, &rest);
    while ((*x)->op == OP_ADD && !expr_split_linear(*x, axis, &(const Expr *){0}, &stride)) {
        const Expr *a = (*x)->arguments[0];
        const Expr *b = (*x)->arguments[1];
        bool is_a_wider = (double)a->max - (double)a->min > (double)b->max - (double)b->min;
        rest = expr_add(rest, is_a_wider ? b : a);
        *x = is_a_wider ? a : b;
    }
    return rest;
}

static const Expr *bound(const Question *question, const Expr *x, LinearShare share) {
    bool wants_largest = question->is_upper == (share.factor->min >= 0);
    const Expr *rest = split_off_rest(&x, question->axis);
    rest = end_of(rest, wants_largest);
    if (!rest || (share.factor->min < 0 && share.factor->max > 0)) {
        return NULL;
    }
    share.offset = expr_add(share.offset, expr_multiply(share.factor, rest));
    const Expr *stride;
    if (expr_split_linear(x, question->axis, &rest, &stride)) {
        return bound_line(question, stride, share);
    }
    if (x->op == OP_MIN || x->op == OP_MAX || x->op == OP_SELECT) {
        return bound_choice(question, x, share);
    }
    const Expr *size = x->argument_count == 2 ? x->arguments[1] : NULL;
    if (x->op == OP_MULTIPLY && size && expr_is_size(size)) {
        share.factor = expr_multiply(share.factor, size);
        return bound(question, x->arguments[0], share);
    }
    if (x->op == OP_FLOOR_DIVIDE && size && expr_is_size(size) && size->min >= 0) {
        // A divisor of 0 means an empty tensor, of which no row is read.
        size = expr_max(size, expr_integer(x->graph, 1));
        share.offset = expr_multiply(share.offset, size);
        share.divisor = expr_multiply(share.divisor, size);
        const Expr *dropped = wants_largest ? expr_integer(x->graph, 0) : expr_plus(size, -1);
        return bound(question, expr_subtract(x->arguments[0], dropped), share);
    }
    return NULL;
}

// A size's own bounds do not know that its parts move together, so it is tried at every shape.
static int64_t extreme_of(const Expr *size, bool is_upper) {
    int64_t loose = is_upper ? size->max : size->min;
    int64_t extreme = budgeted_size(size);
    ExprList parts = {0};
    expr_collect(size, &parts);
    LIST(Symbol) symbols = {0};
    double shapes = 1;
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_SYMBOL) {
            Symbol symbol = size->graph->symbols.items[parts.items[i]->value.integer];
            LIST_PUSH(size->graph->work, symbols, symbol);
            shapes *= (double)(symbol.max - symbol.min) + 1;
        }
    }
    if (shapes > MOST_SHAPES) {
        return loose;
    }
    SymbolValues trial = graph_symbol_values(size->graph);
    for (int64_t shape = 0; shape < (int64_t)shapes && extreme != loose; shape++) {
        int64_t rest = shape;
        for (int i = 0; i < symbols.count; i++) {
            const Symbol *symbol = &symbols.items[i];
            int64_t choices = symbol->max - symbol->min + 1;
            trial.values[symbol->expr->value.integer] = symbol->min + rest % choices;
            rest /= choices;
        }
        int64_t value = expr_evaluate(size, &trial);
        extreme = (value > extreme) == is_upper ? value : extreme;
    }
    return extreme;
}

bool find_drift(const Node *node, const Expr *row, int axis, double slope, double *low,
                double *high) {
    const double tolerance = 1e-7;
    Question question = {axis, expr_plus(node->extents[axis], -1), .denominator = 1};
    while (fabs(remainder(slope * (double)question.denominator, 1)) > tolerance) {
        if (++question.denominator > LARGEST_DENOMINATOR) {
            return false;
        }
    }
    question.numerator = llround(slope * (double)question.denominator);
    const Expr *one = expr_integer(row->graph, 1);
    const LinearShare whole = {one, expr_integer(row->graph, 0), one};
    const Expr *lower = row->depth <= DEEPEST_ROW ? bound(&question, row, whole) : NULL;
    question.is_upper = true;
    const Expr *upper = lower ? bound(&question, row, whole) : NULL;
    if (upper) {
        *low = (double)extreme_of(lower, false) / (double)question.denominator;
        *high = (double)extreme_of(upper, true) / (double)question.denominator;
    }
    return upper != NULL;
}
