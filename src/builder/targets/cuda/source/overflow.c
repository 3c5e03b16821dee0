#include "builder/targets/cuda/source/overflow.h"

#include "base/element.h"
#include "builder/ir/expr_map.h"

#include <math.h>

// Bounds on a value, where it is finite.
typedef struct FiniteBounds {
    double least;
    double most;
} FiniteBounds;

static const FiniteBounds ANYTHING = {-INFINITY, INFINITY};

static bool is_finite_interval(FiniteBounds x) {
    return isfinite(x.least) && isfinite(x.most);
}

static FiniteBounds hull(FiniteBounds a, FiniteBounds b) {
    return (FiniteBounds){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static FiniteBounds of_product(FiniteBounds a, FiniteBounds b) {
    if (!is_finite_interval(a) || !is_finite_interval(b)) {
        return ANYTHING;
    }
    double most = fmax(-a.least, a.most) * fmax(-b.least, b.most);
    return (FiniteBounds){-most, most};
}

static FiniteBounds of_operation(const Expr *x, const FiniteBounds *arguments) {
    FiniteBounds a = arguments[0];
    FiniteBounds b = arguments[1];
    switch (x->op) {
    case OP_CONSTANT:
        // An infinity adds no finite result.
        return isfinite(x->value.real) ? (FiniteBounds){x->value.real, x->value.real}
                                       : (FiniteBounds){0, 0};
    case OP_LOAD:
    case OP_READ:
        return x->tensor->stored_type == THIMBLE_FLOAT16 ? (FiniteBounds){-FLOAT16_MAX, FLOAT16_MAX}
                                                         : ANYTHING;
    case OP_SIGMOID:
    case OP_TANH:
    case OP_ERF:
    case OP_SIN:
    case OP_COS:
        return (FiniteBounds){-1, 1};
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
static FiniteBounds clamp(const Expr *x, FiniteBounds interval) {
    for (int i = 0; (x->op == OP_MIN || x->op == OP_MAX) && i < 2; i++) {
        const Expr *limit = x->arguments[i];
        if (expr_is_constant(limit) && isfinite(limit->value.real)) {
            *(x->op == OP_MIN ? &interval.most : &interval.least) = limit->value.real;
        }
    }
    return interval;
}

static FiniteBounds interval_of(const Expr *x, ExprMap *known) {
    if (x->type == VALUE_INTEGER) {
        return (FiniteBounds){(double)x->min, (double)x->max};
    }
    const ExprMapEntry *entry = expr_map_find(known, x);
    if (entry) {
        return *(const FiniteBounds *)entry->pointer;
    }
    FiniteBounds arguments[3] = {0};
    for (int i = 0; i < operation_arity(x->op); i++) {
        arguments[i] = interval_of(x->arguments[i], known);
    }
    FiniteBounds *interval = WORK_NEW(x->graph->work, FiniteBounds, 1);
    *interval = clamp(x, of_operation(x, arguments));
    expr_map_put(known, x)->pointer = interval;
    return *interval;
}

bool may_overflow_half(const Expr *value) {
    FiniteBounds interval = interval_of(value, &(ExprMap){0});
    return interval.least < -FLOAT16_MAX || interval.most > FLOAT16_MAX;
}
