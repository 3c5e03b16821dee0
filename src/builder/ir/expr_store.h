// Interning: what the files that build expressions share.
#ifndef THIMBLE_BUILDER_IR_EXPR_STORE_H
#define THIMBLE_BUILDER_IR_EXPR_STORE_H

#include "builder/ir/graph.h"

typedef struct ExprStore ExprStore;

typedef struct Bounds {
    int64_t min;
    int64_t max;
} Bounds;

ExprStore *expr_store_create(Work *work);
// The one expression equal to `pattern`, with no simplification except that an integer whose bounds
// meet becomes a constant. The pattern needs no id, axes, contents or bounds.
const Expr *expr_intern(const Expr *pattern);
const Expr *expr_intern_binary(Operation op, ValueType type, const Expr *a, const Expr *b);
// Narrows the bounds of a symbol. Expressions that exist keep theirs, which are still true.
void expr_limit_symbol(const Expr *symbol, Bounds bounds);

// These saturate.
Bounds bounds_add(Bounds a, Bounds b);
Bounds bounds_multiply(Bounds a, Bounds b);
Bounds bounds_of(const Expr *x);
// What an element of an integer type can hold.
Bounds element_bounds(thimble_type type);

// Whether x depends on the contents of a tensor, and not only on shapes and positions.
bool expr_is_data(const Expr *x);
// Whether arithmetic on x may overflow, so that the rules of unbounded integers do not hold.
bool expr_may_wrap(const Expr *x);
bool expr_is_boolean(const Expr *x);

// An operation on two integers that are not both constant, simplified.
const Expr *integer_binary(Operation op, const Expr *a, const Expr *b);
const Expr *integer_floor_divide(const Expr *a, const Expr *b);
const Expr *integer_modulo(const Expr *a, const Expr *b);

#endif
