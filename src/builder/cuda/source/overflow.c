#include "builder/cuda/source/overflow.h"

#include "base/element.h"
#include "builder/ir/expr_map.h"

#include <math.h>

// Bounds on a value, where it is finite.
typedef struct Interval {
    double least;
    double most;
} Interval;

static const Interval ANYTHING = {-INFINITY, INFINITY};

static bool is_finite_interval(Interval x) {
    return isfinite(x.least) && isfinite(x.most);
}

static Interval hull(Interval a, Interval b) {
    return (Interval){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static Interval of_product(Interval a, Interval b) {
    if (!is_finite_interval(a) || !is_finite_interval(b)) {
        return ANYTHING;
    }
    double most = fmax(-a.least, a.most) * fmax(-b.least, b.most);
    return (Interval){-most, most};
}

static Interval of_operation(const Expr *x, const Interval *arguments) {
    Interval a = arguments[0];
    Interval b = arguments[1];
    switch (x->op) {
    case OP_CONSTANT:
        // An infinity adds no finite result.
        return isfinite(x->value.real) ? (Interval){x->value.real, x->value.real}
                                       : (Interval){0, 0};
    case OP_LOAD:
    case OP_READ:
        return x->tensor->stored_type == THIMBLE_FLOAT16 ? (Interval){-FLOAT16_MAX, FLOAT16_MAX}
                                                         : ANYTHING;
    case OP_SIGMOID:
    case OP_TANH:
    case OP_ERF:
    case OP_SIN:
    case OP_COS:
        return (Interval){-1, 1};
    case OP_CONVERT:
        return a;
    case OP_SELECT:
        return hull(b, arguments[2]);
    case OP_MULTIPLY:
        return of_product(a, b);
    case OP_MIN:
    case OP_MAX:
        return hull(a, b);
    default:
        return ANYTHING;
    }
}

// Only a finite constant is sure to limit the other side, which may be infinite.
static Interval clamp(const Expr *x, Interval interval) {
    for (int i = 0; (x->op == OP_MIN || x->op == OP_MAX) && i < 2; i++) {
        const Expr *limit = x->arguments[i];
        if (expr_is_constant(limit) && isfinite(limit->value.real)) {
            *(x->op == OP_MIN ? &interval.most : &interval.least) = limit->value.real;
        }
    }
    return interval;
}

static Interval interval_of(const Expr *x, ExprMap *known) {
    if (x->type == VALUE_INTEGER) {
        return (Interval){(double)x->min, (double)x->max};
    }
    const ExprMapEntry *entry = expr_map_find(known, x);
    if (entry) {
        return *(const Interval *)entry->pointer;
    }
    Interval arguments[3] = {0};
    for (int i = 0; i < operation_arity(x->op); i++) {
        arguments[i] = interval_of(x->arguments[i], known);
    }
    Interval *interval = WORK_NEW(x->graph->work, Interval, 1);
    *interval = clamp(x, of_operation(x, arguments));
    expr_map_put(known, x)->pointer = interval;
    return *interval;
}

bool may_overflow_half(const Expr *value) {
    Interval interval = interval_of(value, &(ExprMap){0});
    return interval.least < -FLOAT16_MAX || interval.most > FLOAT16_MAX;
}
