// The forms in which the passes leave 8-bit values, so that back ends can recognise them.
//
// They are ordinary expressions, and a product of bytes is an ordinary float product. Any kernel
// therefore computes them rightly, and one that knows the form may sum in exact integers instead.
#ifndef THIMBLE_BUILDER_IR_BYTES_H
#define THIMBLE_BUILDER_IR_BYTES_H

#include "builder/ir/graph.h"

static inline bool type_is_byte(thimble_type type) {
    return type == THIMBLE_INT8 || type == THIMBLE_UINT8;
}

static inline int least_byte(thimble_type type) {
    return type == THIMBLE_INT8 ? INT8_MIN : 0;
}

// float(stored - zero). Its scale belongs to what follows, such as a product's epilogue.
typedef struct ByteOperand {
    const Expr *stored; // a load or a view, of tensors that all have `type`
    thimble_type type;
    int zero; // within the type's range
} ByteOperand;

const Expr *byte_operand(const Expr *stored, int zero);
bool as_byte_operand(const Expr *value, ByteOperand *operand);

// Whether a product's right side is float(w), for a constant integer w that fits in int8.
bool has_byte_weights(const Node *product);
// Whether it has those, a byte operand on the left, and too few terms to overflow 32 bits.
bool is_byte_product(const Node *product);
// The sum of the weights of each output channel or column, as a float over the product's own axes.
// It corrects for a zero point: sum((q - zero) * w) = sum(q * w) - zero * sum(w).
const Expr *weight_sums(const Node *product);

// round(steps) + zero, held within the range of an 8-bit type.
typedef struct Quantizer {
    const Expr *steps; // a float
    thimble_type type;
    int zero;
} Quantizer;

const Expr *quantizer_value(Quantizer quantizer);
bool as_quantizer(const Expr *value, Quantizer *quantizer);

#endif
