// Simplifies integer sums, products, comparisons and logic.
#include "builder/ir/polynomial.h"

static const Expr *plain(Operation op, const Expr *a, const Expr *b) {
    return expr_intern_binary(op, VALUE_INTEGER, a, b);
}

// For operations that commute: constants go last, then sizes.
static const Expr *ordered(Operation op, const Expr *a, const Expr *b) {
    int rank_a = expr_is_constant(a) + expr_is_size(a);
    int rank_b = expr_is_constant(b) + expr_is_size(b);
    bool is_swapped = rank_a != rank_b ? rank_a > rank_b : a->id > b->id;
    return is_swapped ? plain(op, b, a) : plain(op, a, b);
}

static const Expr *add_or_multiply(Operation op, const Expr *a, const Expr *b) {
    if (op == OP_MULTIPLY && expr_is_data(a) && expr_is_data(b)) {
        return ordered(op, a, b);
    }
    Polynomial left;
    Polynomial right;
    Polynomial product = {0};
    polynomial_of(a, &left);
    polynomial_of(b, &right);
    if (op == OP_ADD) {
        polynomial_add_scaled(&left, &right, 1);
    } else {
        polynomial_add_product(&product, &left, &right);
    }
    const Polynomial *result = op == OP_ADD ? &left : &product;
    return result->overflowed ? ordered(op, a, b) : polynomial_to_expr(a->graph, result);
}

static void difference_of(const Expr *a, const Expr *b, Polynomial *difference) {
    Polynomial right;
    polynomial_of(a, difference);
    polynomial_of(b, &right);
    polynomial_add_scaled(difference, &right, -1);
    difference->overflowed |= expr_may_wrap(a) || expr_may_wrap(b);
}

// Whether a + gap <= b can be proved, for a gap of 0 or 1.
static bool is_at_most(const Expr *a, const Expr *b, int gap) {
    if (gap ? a->max < b->min : a == b || a->max <= b->min) {
        return true;
    }
    Polynomial room;
    difference_of(b, a, &room);
    polynomial_add_constant(&room, -gap);
    if (polynomial_is_nonnegative(&room)) {
        return true;
    }
    if (a->op == OP_MIN && a->depth < 8) {
        return is_at_most(a->arguments[0], b, gap) || is_at_most(a->arguments[1], b, gap);
    }
    if (a->op == OP_FLOOR_DIVIDE && a->arguments[1]->min >= 1 && !expr_is_data(a) &&
        expr_is_size(b) && !expr_may_wrap(b) && b->min < INT32_MAX) {
        const Expr *limit = expr_multiply(expr_plus(b, 1 - gap), a->arguments[1]);
        return is_at_most(a->arguments[0], limit, 1);
    }
    return false;
}

static const Expr *min_or_max(Operation op, const Expr *a, const Expr *b) {
    if (is_at_most(a, b, 0)) {
        return op == OP_MIN ? a : b;
    }
    if (is_at_most(b, a, 0)) {
        return op == OP_MIN ? b : a;
    }
    return ordered(op, a, b);
}

// step * steps + rest < 0 just when steps < 0. This is what makes 8 * j + lane < 32 the same
// condition for every lane.
static void drop_fine_terms(Polynomial *difference) {
    int64_t best = 1;
    int64_t common = 0;
    Polynomial coarse = *difference;
    for (int i = 0; i < difference->count && difference->terms[i].factor_count > 0; i++) {
        int64_t coefficient = difference->terms[i].coefficient;
        common = greatest_common_divisor(common, coefficient);
        int64_t candidates[] = {common, greatest_common_divisor(0, coefficient)};
        for (size_t k = 0; k < COUNT_OF(candidates); k++) {
            Polynomial steps;
            Polynomial rest;
            if (candidates[k] > best &&
                polynomial_split_at(difference, candidates[k], &steps, &rest)) {
                best = candidates[k];
                coarse = steps;
            }
        }
    }
    *difference = coarse;
}

static const Expr *less(const Expr *a, const Expr *b) {
    Graph *graph = a->graph;
    if (is_at_most(a, b, 1)) {
        return expr_integer(graph, 1);
    }
    if (is_at_most(b, a, 0)) {
        return expr_integer(graph, 0);
    }
    Polynomial difference;
    difference_of(a, b, &difference);
    if (difference.overflowed) {
        return plain(OP_LESS, a, b);
    }
    drop_fine_terms(&difference);

    Polynomial left = {0};
    Polynomial negative = {0};
    for (int i = 0; i < difference.count; i++) {
        const Term *term = &difference.terms[i];
        bool goes_left = term->coefficient > 0 && term->factor_count > 0;
        polynomial_add_term(goes_left ? &left : &negative, term);
    }
    if (left.count == 0) {
        int64_t constant = polynomial_constant(&negative);
        polynomial_add_constant(&left, constant);
        polynomial_add_scaled(&negative, &left, -1);
    }
    Polynomial right = {0};
    polynomial_add_scaled(&right, &negative, -1);
    if (right.overflowed) {
        return plain(OP_LESS, a, b);
    }
    return plain(OP_LESS, polynomial_to_expr(graph, &left), polynomial_to_expr(graph, &right));
}

static const Expr *equal(const Expr *a, const Expr *b) {
    if (a == b || is_at_most(a, b, 1) || is_at_most(b, a, 1)) {
        return expr_integer(a->graph, a == b);
    }
    if (expr_is_boolean(a) && expr_is_constant(b)) {
        return expr_is(b, 1) ? a : expr_not(a);
    }
    return ordered(OP_EQUAL, a, b);
}

// Whether `condition` holding proves that `other` does.
static bool implies(const Expr *condition, const Expr *other) {
    if (condition == other) {
        return true;
    }
    if (condition->op == OP_AND && expr_is_boolean(condition->arguments[0]) &&
        expr_is_boolean(condition->arguments[1]) && condition->depth < 32) {
        return implies(condition->arguments[0], other) || implies(condition->arguments[1], other);
    }
    if (condition->op != OP_LESS || other->op != OP_LESS ||
        condition->arguments[0]->type != VALUE_INTEGER ||
        other->arguments[0]->type != VALUE_INTEGER) {
        return false;
    }
    return other->arguments[0]->max <= condition->arguments[0]->min
               ? condition->arguments[1] == other->arguments[1]
               : condition->arguments[0] == other->arguments[0] &&
                     condition->arguments[1]->max <= other->arguments[1]->min;
}

static const Expr *both(const Expr *a, const Expr *b) {
    if (expr_is(a, 0) || expr_is(b, 1) || implies(a, b)) {
        return a;
    }
    if (expr_is(b, 0) || expr_is(a, 1) || implies(b, a)) {
        return b;
    }
    if (implies(a, expr_not(b)) || implies(b, expr_not(a))) {
        return expr_integer(a->graph, 0);
    }
    return ordered(OP_AND, a, b);
}

static const Expr *either(const Expr *a, const Expr *b) {
    if (expr_is(a, 1) || expr_is(b, 0) || a == b) {
        return a;
    }
    return expr_is(b, 1) || expr_is(a, 0) ? b : ordered(OP_OR, a, b);
}

const Expr *integer_binary(Operation op, const Expr *a, const Expr *b) {
    bool are_booleans = expr_is_boolean(a) && expr_is_boolean(b);
    switch (op) {
    case OP_ADD:
    case OP_MULTIPLY:
        return add_or_multiply(op, a, b);
    case OP_MIN:
    case OP_MAX:
        return min_or_max(op, a, b);
    case OP_FLOOR_DIVIDE:
        return integer_floor_divide(a, b);
    case OP_MODULO:
        return integer_modulo(a, b);
    case OP_LESS:
        return less(a, b);
    case OP_EQUAL:
        return expr_is_constant(a) ? equal(b, a) : equal(a, b);
    case OP_AND:
        return are_booleans ? both(a, b) : ordered(op, a, b);
    case OP_OR:
        return are_booleans ? either(a, b) : ordered(op, a, b);
    case OP_XOR:
        return ordered(op, a, b);
    default:
        return plain(op, a, b);
    }
}

const Expr *expr_not(const Expr *x) {
    if (expr_is_constant(x)) {
        return expr_integer(x->graph, expr_is(x, 0));
    }
    if (x->op == OP_LESS && x->arguments[0]->type == VALUE_INTEGER &&
        !expr_may_wrap(x->arguments[0])) {
        return expr_less(x->arguments[1], expr_plus(x->arguments[0], 1));
    }
    if (x->op == OP_EQUAL && expr_is_boolean(x->arguments[0]) && expr_is(x->arguments[1], 0)) {
        return x->arguments[0];
    }
    return plain(OP_EQUAL, x, expr_integer(x->graph, 0));
}

// ---- Questions ----

bool expr_is_multiple(const Expr *x, int64_t factor) {
    if (x->op == OP_SELECT) {
        return expr_is_multiple(x->arguments[1], factor) &&
               expr_is_multiple(x->arguments[2], factor);
    }
    return expr_is(expr_modulo(x, expr_integer(x->graph, factor)), 0);
}

void expr_split_terms(const Expr *x, uint32_t axes, const Expr **with_axes, const Expr **rest) {
    Polynomial sum;
    Polynomial with = {0};
    Polynomial without = {0};
    polynomial_of(x, &sum);
    for (int i = 0; i < sum.count; i++) {
        uint32_t term_axes = 0;
        for (int k = 0; k < sum.terms[i].factor_count; k++) {
            term_axes |= sum.terms[i].factors[k]->axes;
        }
        polynomial_add_term(term_axes & axes ? &with : &without, &sum.terms[i]);
    }
    *with_axes = polynomial_to_expr(x->graph, &with);
    *rest = polynomial_to_expr(x->graph, &without);
}

bool expr_split_linear(const Expr *x, int axis, const Expr **rest, const Expr **stride) {
    const Expr *varying;
    const Expr *others;
    expr_split_terms(x, 1U << axis, &varying, &others);
    Polynomial sum;
    Polynomial steps = {0};
    polynomial_of(varying, &sum);
    for (int i = 0; i < sum.count; i++) {
        Term size = {.coefficient = sum.terms[i].coefficient};
        int indices = 0;
        for (int k = 0; k < sum.terms[i].factor_count; k++) {
            const Expr *factor = sum.terms[i].factors[k];
            if (expr_is_size(factor)) {
                size.factors[size.factor_count++] = factor;
            } else if (factor->op != OP_INDEX || ++indices > 1) {
                return false;
            }
        }
        polynomial_add_term(&steps, &size);
    }
    *rest = others;
    *stride = polynomial_to_expr(x->graph, &steps);
    return true;
}
