// Simplifies floor division and modulo, which is what undoes a chain of reshapes.
#include "builder/ir/polynomial.h"

static const Expr *plain(Operation op, const Expr *a, const Expr *b) {
    return expr_intern_binary(op, VALUE_INTEGER, a, b);
}

static bool is_below(const Polynomial *value, const Polynomial *limit) {
    Polynomial room = *limit;
    polynomial_add_scaled(&room, value, -1);
    polynomial_add_constant(&room, -1);
    return polynomial_is_nonnegative(value) && polynomial_is_nonnegative(&room);
}

// a = quotient * b + rest
typedef struct Division {
    const Expr *quotient;
    const Expr *rest;
    bool is_complete; // 0 <= rest < b
} Division;

static bool rules_hold(const Expr *a, const Expr *b) {
    // Except for data, a divisor of 0 means an empty tensor, so the result does not matter.
    int64_t least_divisor = !expr_is_data(a) && !expr_is_constant(b) ? 0 : 1;
    return expr_is_size(b) && b->min >= least_divisor && !expr_may_wrap(a) && !expr_may_wrap(b);
}

static Division take_out_multiples(const Expr *a, const Expr *b) {
    Graph *graph = a->graph;
    Polynomial dividend;
    Polynomial divisor;
    Polynomial quotient;
    Polynomial rest;
    polynomial_of(a, &dividend);
    polynomial_of(b, &divisor);

    bool is_fixed = expr_is_constant(b);
    bool is_complete = is_fixed && polynomial_split_at(&dividend, b->min, &quotient, &rest);
    if (!is_complete) {
        polynomial_divide(&dividend, &divisor, &quotient, &rest);
        if (is_fixed) {
            int64_t constant = polynomial_constant(&rest);
            int64_t whole = constant / b->min - (constant % b->min < 0);
            polynomial_add_constant(&quotient, whole);
            polynomial_add_scaled(&rest, &divisor, -whole);
        }
        is_complete = is_below(&rest, &divisor);
    }
    if (rest.overflowed || quotient.overflowed || (!is_complete && divisor.count > 1)) {
        return (Division){expr_integer(graph, 0), a, is_below(&dividend, &divisor)};
    }
    return (Division){polynomial_to_expr(graph, &quotient), polynomial_to_expr(graph, &rest),
                      is_complete};
}

// Finds the largest factor `step` of a fixed divisor with a = step * steps + rest, rest < step.
// Returns 1 if there is none.
static int64_t split_at_common_step(const Expr *a, const Expr *b, const Expr **steps,
                                    const Expr **rest) {
    if (!expr_is_constant(b)) {
        return 1;
    }
    Polynomial sum;
    polynomial_of(a, &sum);
    int64_t best = 1;
    int64_t common = b->min;
    for (int i = 0; i < sum.count && sum.terms[i].factor_count > 0; i++) {
        common = greatest_common_divisor(common, sum.terms[i].coefficient);
        int64_t candidates[] = {common, greatest_common_divisor(b->min, sum.terms[i].coefficient)};
        for (size_t k = 0; k < COUNT_OF(candidates); k++) {
            Polynomial high;
            Polynomial low;
            if (candidates[k] > best && polynomial_split_at(&sum, candidates[k], &high, &low)) {
                best = candidates[k];
                *steps = polynomial_to_expr(a->graph, &high);
                *rest = polynomial_to_expr(a->graph, &low);
            }
        }
    }
    return best;
}

// Unless a tensor is empty.
static bool is_positive_size(const Expr *x) {
    return expr_is_size(x) && x->min >= 0 && x->max > 0;
}

// Whether b divides the divisor of `remainder`.
static bool is_coarser_modulo(const Expr *remainder, const Expr *b) {
    return remainder->op == OP_MODULO && is_positive_size(remainder->arguments[1]) &&
           (remainder->arguments[1]->min > 0 || !expr_is_data(remainder)) &&
           expr_is(expr_modulo(remainder->arguments[1], b), 0);
}

static const Expr *divide_rest(const Expr *a, const Expr *b) {
    const Expr *steps = NULL;
    const Expr *rest = NULL;
    int64_t step = split_at_common_step(a, b, &steps, &rest);
    if (step > 1) {
        return expr_floor_divide(steps, expr_integer(a->graph, b->min / step));
    }

    // (x / d + c) / b = (x + c * d) / (d * b)
    bool has_constant =
        a->op == OP_ADD && (expr_is_constant(a->arguments[0]) || expr_is_constant(a->arguments[1]));
    const Expr *inner = has_constant ? a->arguments[expr_is_constant(a->arguments[0])] : a;
    if (inner->op == OP_FLOOR_DIVIDE && is_positive_size(inner->arguments[1]) &&
        !expr_is_data(inner)) {
        const Expr *divisor = inner->arguments[1];
        bool may_overflow = divisor->min > INT32_MAX || b->min > INT32_MAX;
        if (!may_overflow) {
            const Expr *shift = expr_multiply(expr_subtract(a, inner), divisor);
            return expr_floor_divide(expr_add(inner->arguments[0], shift),
                                     expr_multiply(divisor, b));
        }
    }
    if (is_coarser_modulo(a, b)) {
        return expr_modulo(expr_floor_divide(a->arguments[0], b),
                           expr_floor_divide(a->arguments[1], b));
    }
    return plain(OP_FLOOR_DIVIDE, a, b);
}

const Expr *integer_floor_divide(const Expr *a, const Expr *b) {
    if (expr_is(b, 1) || expr_is(a, 0)) {
        return a;
    }
    if (!rules_hold(a, b)) {
        return plain(OP_FLOOR_DIVIDE, a, b);
    }
    Division division = take_out_multiples(a, b);
    if (division.is_complete) {
        return division.quotient;
    }
    return expr_add(division.quotient, divide_rest(division.rest, b));
}

const Expr *integer_modulo(const Expr *a, const Expr *b) {
    if (expr_is(b, 1) || expr_is(a, 0)) {
        return expr_integer(a->graph, 0);
    }
    if (!rules_hold(a, b)) {
        return plain(OP_MODULO, a, b);
    }
    Division division = take_out_multiples(a, b);
    if (division.is_complete) {
        return division.rest;
    }
    const Expr *steps = NULL;
    const Expr *rest = NULL;
    int64_t step = split_at_common_step(division.rest, b, &steps, &rest);
    if (step > 1) {
        const Expr *wrapped = expr_modulo(steps, expr_integer(a->graph, b->min / step));
        return expr_add(expr_times(wrapped, step), rest);
    }
    if (is_coarser_modulo(division.rest, b)) {
        return expr_modulo(division.rest->arguments[0], b);
    }
    return plain(OP_MODULO, division.rest, b);
}

static int count_divisions(const Polynomial *sum) {
    int count = 0;
    for (int i = 0; i < sum->count; i++) {
        for (int k = 0; k < sum->terms[i].factor_count; k++) {
            const Expr *factor = sum->terms[i].factors[k];
            count += factor->axes && (factor->op == OP_MODULO || factor->op == OP_FLOOR_DIVIDE);
        }
    }
    return count;
}

// Writes one a % b as a - b * (a / b), if the division then cancels. Returns NULL if none does.
static const Expr *cancel_one_modulo(const Expr *x) {
    Polynomial sum;
    polynomial_of(x, &sum);
    int divisions = count_divisions(&sum);
    for (int i = 0; i < sum.count && divisions > 1; i++) {
        for (int k = 0; k < sum.terms[i].factor_count; k++) {
            const Expr *factor = sum.terms[i].factors[k];
            if (factor->op != OP_MODULO || !factor->axes ||
                !rules_hold(factor->arguments[0], factor->arguments[1])) {
                continue;
            }
            const Expr *a = factor->arguments[0];
            const Expr *b = factor->arguments[1];
            const Expr *whole = expr_multiply(expr_floor_divide(a, b), b);
            const Expr *change = expr_subtract(expr_subtract(a, whole), factor);

            Polynomial only_factor;
            Polynomial stride;
            Polynomial other;
            polynomial_of(factor, &only_factor);
            polynomial_divide(&sum, &only_factor, &stride, &other);
            const Expr *candidate =
                expr_add(x, expr_multiply(change, polynomial_to_expr(x->graph, &stride)));
            polynomial_of(candidate, &other);
            if (other.count > 0 && other.count < sum.count + 4 &&
                count_divisions(&other) < divisions) {
                return candidate;
            }
        }
    }
    return NULL;
}

const Expr *expr_recombine(const Expr *x) {
    for (const Expr *simpler = cancel_one_modulo(x); simpler; simpler = cancel_one_modulo(x)) {
        x = simpler;
    }
    return x;
}
