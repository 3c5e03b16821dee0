#include "builder/ir/sum_type.h"

// A cast to a narrow type is a remainder of the sum plus an offset.
static const Expr *hide_low_bits(const Expr *part, void *user) {
    (void)user;
    if (part->op != OP_MODULO || part->type != VALUE_INTEGER) {
        return part;
    }
    const Expr *divisor = part->arguments[1];
    const Expr *sum = expr_accumulator(part->graph, VALUE_INTEGER);
    bool is_cast = expr_is_constant(divisor) && divisor->min > 0 &&
                   (INT64_C(1) << 32) % divisor->min == 0 &&
                   expr_is_constant(expr_subtract(part->arguments[0], sum));
    return is_cast ? expr_index(MAX_AXES, divisor) : part;
}

thimble_type product_sum_type(const Node *product) {
    if (product->left->type != VALUE_INTEGER) {
        return product->left->type == VALUE_FLOAT ? THIMBLE_FLOAT32 : THIMBLE_FLOAT64;
    }
    const Expr *rest = expr_rewrite(product->values[0], hide_low_bits, NULL);
    return rest->contents & HAS_ACCUMULATOR ? THIMBLE_INT64 : THIMBLE_INT32;
}
