#include "builder/ir/polynomial.h"

static void clear(Polynomial *sum) {
    sum->overflowed = false;
    sum->count = 0;
}

static void set_factor(Polynomial *sum, const Expr *factor) {
    clear(sum);
    sum->terms[sum->count++] = (Term){1, 1, {factor}};
}

// Higher degrees first, then by id. Division needs an order that multiplication preserves.
static int compare_factors(const Term *a, const Term *b) {
    if (a->factor_count != b->factor_count) {
        return b->factor_count - a->factor_count;
    }
    for (int i = 0; i < a->factor_count; i++) {
        if (a->factors[i] != b->factors[i]) {
            return a->factors[i]->id - b->factors[i]->id;
        }
    }
    return 0;
}

void polynomial_add_term(Polynomial *sum, const Term *term) {
    if (term->coefficient == 0) {
        return;
    }
    int at = 0;
    while (at < sum->count && compare_factors(&sum->terms[at], term) < 0) {
        at++;
    }
    if (at < sum->count && compare_factors(&sum->terms[at], term) == 0) {
        int64_t *coefficient = &sum->terms[at].coefficient;
        sum->overflowed |= __builtin_add_overflow(*coefficient, term->coefficient, coefficient);
        if (*coefficient == 0) {
            sum->count--;
            for (int i = at; i < sum->count; i++) {
                sum->terms[i] = sum->terms[i + 1];
            }
        }
        return;
    }
    if (sum->count == MAX_TERMS) {
        sum->overflowed = true;
        return;
    }
    for (int i = sum->count++; i > at; i--) {
        sum->terms[i] = sum->terms[i - 1];
    }
    sum->terms[at] = *term;
}

void polynomial_add_constant(Polynomial *sum, int64_t constant) {
    polynomial_add_term(sum, &(Term){.coefficient = constant});
}

static void add_term_product(Polynomial *sum, const Term *a, const Term *b) {
    Term product = {.factor_count = a->factor_count + b->factor_count};
    if (product.factor_count > MAX_FACTORS ||
        __builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient)) {
        sum->overflowed = true;
        return;
    }
    int from_a = 0;
    int from_b = 0;
    for (int i = 0; i < product.factor_count; i++) {
        bool takes_a =
            from_b == b->factor_count ||
            (from_a < a->factor_count && a->factors[from_a]->id < b->factors[from_b]->id);
        product.factors[i] = takes_a ? a->factors[from_a++] : b->factors[from_b++];
    }
    polynomial_add_term(sum, &product);
}

static void add_multiple(Polynomial *sum, const Polynomial *addend, const Term *multiplier) {
    sum->overflowed |= addend->overflowed;
    for (int i = 0; i < addend->count; i++) {
        add_term_product(sum, &addend->terms[i], multiplier);
    }
}

void polynomial_add_scaled(Polynomial *sum, const Polynomial *addend, int64_t scale) {
    add_multiple(sum, addend, &(Term){.coefficient = scale});
}

void polynomial_add_product(Polynomial *sum, const Polynomial *a, const Polynomial *b) {
    sum->overflowed |= b->overflowed;
    for (int i = 0; i < b->count; i++) {
        add_multiple(sum, a, &b->terms[i]);
    }
}

void polynomial_of(const Expr *x, Polynomial *result) {
    // Deep expressions and products of data stay whole: expanding them gains nothing.
    enum {
        DEEPEST_EXPANDED = 96
    };
    clear(result);
    if (x->op == OP_CONSTANT) {
        polynomial_add_constant(result, x->value.integer);
        return;
    }
    bool is_product =
        x->op == OP_MULTIPLY && !(expr_is_data(x->arguments[0]) && expr_is_data(x->arguments[1]));
    if ((x->op != OP_ADD && !is_product) || x->depth > DEEPEST_EXPANDED) {
        set_factor(result, x);
        return;
    }
    Polynomial right;
    polynomial_of(x->arguments[1], &right);
    if (is_product) {
        Polynomial left;
        polynomial_of(x->arguments[0], &left);
        polynomial_add_product(result, &left, &right);
    } else {
        polynomial_of(x->arguments[0], result);
        polynomial_add_scaled(result, &right, 1);
    }
    if (result->overflowed) {
        set_factor(result, x);
    }
}

// ---- Back to an expression ----

static const Expr *join(Operation op, const Expr *so_far, const Expr *next) {
    return so_far ? expr_intern_binary(op, VALUE_INTEGER, so_far, next) : next;
}

static const Expr *term_to_expr(Graph *graph, const Term *term) {
    const Expr *product = NULL;
    for (int i = 0; i < term->factor_count; i++) {
        product = join(OP_MULTIPLY, product, term->factors[i]);
    }
    if (product && term->coefficient == 1) {
        return product;
    }
    return join(OP_MULTIPLY, product, expr_integer(graph, term->coefficient));
}

// The product of a term's factors that are not sizes, or NULL; `size` gets the remainder.
static const Expr *split_off_size(const Term *term, Term *size) {
    const Expr *varying = NULL;
    *size = (Term){.coefficient = term->coefficient};
    for (int i = 0; i < term->factor_count; i++) {
        if (expr_is_size(term->factors[i])) {
            size->factors[size->factor_count++] = term->factors[i];
        } else {
            varying = join(OP_MULTIPLY, varying, term->factors[i]);
        }
    }
    return varying;
}

static bool varies_slower(const Expr *a, const Expr *b) {
    if (!a || !b) {
        return !a && b;
    }
    return a->axes != b->axes ? a->axes < b->axes : a->id < b->id;
}

// Terms are grouped as index * stride, outer axes first. So a stride is one size that the host can
// work out, and the front of the sum can be lifted out of inner loops.
const Expr *polynomial_to_expr(Graph *graph, const Polynomial *sum) {
    const Expr *varying[MAX_TERMS];
    Term sizes[MAX_TERMS];
    int count = 0;
    for (; count < sum->count; count++) {
        Term size;
        const Expr *part = split_off_size(&sum->terms[count], &size);
        int at = count;
        for (; at > 0 && varies_slower(part, varying[at - 1]); at--) {
            varying[at] = varying[at - 1];
            sizes[at] = sizes[at - 1];
        }
        varying[at] = part;
        sizes[at] = size;
    }

    const Expr *result = NULL;
    for (int i = 0; i < count;) {
        const Expr *part = varying[i];
        const Expr *stride = NULL;
        for (; i < count && varying[i] == part; i++) {
            stride = join(OP_ADD, stride, term_to_expr(graph, &sizes[i]));
        }
        bool is_bare = part && expr_is(stride, 1);
        result = join(OP_ADD, result, is_bare ? part : join(OP_MULTIPLY, part, stride));
    }
    return result ? result : expr_integer(graph, 0);
}

// ---- Proofs ----

int64_t polynomial_constant(const Polynomial *sum) {
    bool has_constant = sum->count > 0 && sum->terms[sum->count - 1].factor_count == 0;
    return has_constant ? sum->terms[sum->count - 1].coefficient : 0;
}

static Bounds polynomial_bounds(const Polynomial *sum) {
    if (sum->overflowed) {
        return (Bounds){INT64_MIN, INT64_MAX};
    }
    Bounds total = {0, 0};
    for (int i = 0; i < sum->count; i++) {
        const Term *term = &sum->terms[i];
        Bounds product = {term->coefficient, term->coefficient};
        for (int k = 0; k < term->factor_count; k++) {
            product = bounds_multiply(product, bounds_of(term->factors[k]));
        }
        total = bounds_add(total, product);
    }
    return total;
}

// A size that a factor never exceeds, or else the factor itself.
static void ceiling_of(const Expr *factor, Polynomial *ceiling) {
    const Expr *above = factor->op == OP_INDEX ? factor->extent : NULL;
    if (factor->op == OP_MODULO &&
        factor->arguments[1]->min >= (factor->axes && !(factor->contents & HAS_LOAD) ? 0 : 1)) {
        above = factor->arguments[1];
    }
    if (above) {
        polynomial_of(above, ceiling);
        polynomial_add_constant(ceiling, -1);
    } else if (factor->op == OP_MIN && factor->axes && expr_is_size(factor->arguments[1])) {
        polynomial_of(factor->arguments[1], ceiling);
    } else {
        set_factor(ceiling, factor);
    }
}

// The factor as its least value plus an amount that is not negative, for which it then stands.
static void shifted(const Expr *factor, Polynomial *result) {
    set_factor(result, factor);
    polynomial_add_constant(result, factor->min);
}

static void add_with_factors_replaced(Polynomial *sum, const Term *term,
                                      void (*replace)(const Expr *, Polynomial *)) {
    Polynomial product;
    clear(&product);
    polynomial_add_constant(&product, term->coefficient);
    for (int k = 0; k < term->factor_count; k++) {
        Polynomial so_far = product;
        Polynomial replacement;
        replace(term->factors[k], &replacement);
        clear(&product);
        polynomial_add_product(&product, &so_far, &replacement);
    }
    polynomial_add_scaled(sum, &product, 1);
}

static bool factors_are_nonnegative(const Term *term) {
    for (int k = 0; k < term->factor_count; k++) {
        if (term->factors[k]->min < 0) {
            return false;
        }
    }
    return true;
}

bool polynomial_is_nonnegative(const Polynomial *sum) {
    Bounds bounds = polynomial_bounds(sum);
    if (bounds.min >= 0 || bounds.max < 0 || sum->overflowed) {
        return bounds.min >= 0;
    }
    Polynomial least;
    clear(&least);
    for (int i = 0; i < sum->count; i++) {
        const Term *term = &sum->terms[i];
        if (term->coefficient < 0 && factors_are_nonnegative(term)) {
            add_with_factors_replaced(&least, term, ceiling_of);
        } else {
            polynomial_add_term(&least, term);
        }
    }
    if (least.overflowed || polynomial_bounds(&least).min >= 0) {
        return !least.overflowed;
    }

    // Bounds cannot show that h*w - w >= 0, but with h = 1 + t every coefficient is positive.
    Polynomial expanded;
    clear(&expanded);
    for (int i = 0; i < least.count; i++) {
        if (!factors_are_nonnegative(&least.terms[i])) {
            return false;
        }
        add_with_factors_replaced(&expanded, &least.terms[i], shifted);
    }
    for (int i = 0; i < expanded.count; i++) {
        if (expanded.terms[i].coefficient < 0) {
            return false;
        }
    }
    return !expanded.overflowed;
}

// ---- Division ----

static bool divide_term(const Term *term, const Term *divisor, Term *quotient) {
    if (term->coefficient == INT64_MIN || term->coefficient % divisor->coefficient != 0) {
        return false;
    }
    *quotient = (Term){.coefficient = term->coefficient / divisor->coefficient};
    int matched = 0;
    for (int k = 0; k < term->factor_count; k++) {
        if (matched < divisor->factor_count && term->factors[k] == divisor->factors[matched]) {
            matched++;
        } else {
            quotient->factors[quotient->factor_count++] = term->factors[k];
        }
    }
    return matched == divisor->factor_count;
}

void polynomial_divide(const Polynomial *dividend, const Polynomial *divisor, Polynomial *quotient,
                       Polynomial *rest) {
    clear(quotient);
    *rest = *dividend;
    int at = 0;
    while (divisor->count > 0 && at < rest->count && !rest->overflowed && !quotient->overflowed) {
        Term step;
        if (divide_term(&rest->terms[at], &divisor->terms[0], &step)) {
            polynomial_add_term(quotient, &step);
            step.coefficient = -step.coefficient;
            add_multiple(rest, divisor, &step);
        } else {
            at++;
        }
    }
    rest->overflowed |= quotient->overflowed;
}

bool polynomial_split_at(const Polynomial *sum, int64_t step, Polynomial *steps, Polynomial *rest) {
    Polynomial divisor;
    clear(&divisor);
    polynomial_add_constant(&divisor, step);
    polynomial_divide(sum, &divisor, steps, rest);

    Bounds bounds = polynomial_bounds(rest);
    if (bounds.min <= INT64_MIN / 2 || bounds.max >= INT64_MAX / 2) {
        return false;
    }
    int64_t whole = bounds.min / step - (bounds.min % step < 0);
    if (bounds.max / step - (bounds.max % step < 0) != whole) {
        return false;
    }
    polynomial_add_constant(steps, whole);
    polynomial_add_constant(rest, -whole * step);
    return !steps->overflowed && !rest->overflowed;
}

int64_t greatest_common_divisor(int64_t a, int64_t b) {
    uint64_t left = a < 0 ? -(uint64_t)a : (uint64_t)a;
    uint64_t right = b < 0 ? -(uint64_t)b : (uint64_t)b;
    while (right != 0) {
        uint64_t remainder = left % right;
        left = right;
        right = remainder;
    }
    return left > INT64_MAX ? 1 : (int64_t)left;
}
