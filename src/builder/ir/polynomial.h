// Integer expressions as sums of products: the form in which they are simplified.
#ifndef THIMBLE_BUILDER_IR_POLYNOMIAL_H
#define THIMBLE_BUILDER_IR_POLYNOMIAL_H

#include "builder/ir/expr_store.h"

enum {
    MAX_FACTORS = 8,
    MAX_TERMS = 40
};

// A factor is anything that is not a sum or a product. Factors are in the order of their ids.
typedef struct Term {
    int64_t coefficient;
    int factor_count;
    const Expr *factors[MAX_FACTORS];
} Term;

// No term has a coefficient of 0. A zeroed polynomial is 0.
typedef struct Polynomial {
    bool overflowed; // it outgrew its arrays or 64 bits, and means nothing
    int count;
    Term terms[MAX_TERMS];
} Polynomial;

// Never overflows: a part that would is taken as one factor.
void polynomial_of(const Expr *x, Polynomial *result);
// The canonical expression.
const Expr *polynomial_to_expr(Graph *graph, const Polynomial *sum);

void polynomial_add_term(Polynomial *sum, const Term *term);
void polynomial_add_constant(Polynomial *sum, int64_t constant);
// sum += addend * scale
void polynomial_add_scaled(Polynomial *sum, const Polynomial *addend, int64_t scale);
// sum += a * b
void polynomial_add_product(Polynomial *sum, const Polynomial *a, const Polynomial *b);

int64_t polynomial_constant(const Polynomial *sum);
// True only if it can be proved, knowing that an index is below its extent.
bool polynomial_is_nonnegative(const Polynomial *sum);

// dividend = quotient * divisor + rest, with as much as possible in the quotient.
void polynomial_divide(const Polynomial *dividend, const Polynomial *divisor, Polynomial *quotient,
                       Polynomial *rest);
// sum = step * steps + rest, where 0 <= rest < step. Returns false if its terms do not split so.
bool polynomial_split_at(const Polynomial *sum, int64_t step, Polynomial *steps, Polynomial *rest);

int64_t greatest_common_divisor(int64_t a, int64_t b);

#endif
