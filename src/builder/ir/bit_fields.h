// Integers narrower than a byte, as a model's file packs them, and the dequantising of such codes.
#ifndef THIMBLE_BUILDER_IR_BIT_FIELDS_H
#define THIMBLE_BUILDER_IR_BIT_FIELDS_H

#include "builder/ir/quantized.h"

// The int8 or uint8 elements that `bytes` holds in row-major order, from the lowest bits of each
// byte up. Whatever is computed from them while building reads the bytes themselves.
Tensor *unpack_bit_fields(Tensor *bytes, const Shape *shape, int bits, thimble_type type);
// The bits that each of an integer tensor's elements needs.
int element_bits(const Tensor *tensor);

// (codes - zeros) * scales. The last two have an element for each block along the axis.
typedef struct BlockCodes {
    Tensor *codes;
    Tensor *scales;
    Tensor *zeros; // NULL if they are all `zero`; it may be longer than it needs on the last axis
    int zero;
    int axis;
    int64_t block;
    bool may_round_input; // see QuantizedMatrix
} BlockCodes;

// Constants of at most 8 bits, in blocks that kernels take, become a QuantizedMatrix which the
// result reads. Codes that two operators share give one matrix.
Tensor *dequantize_blocks(const BlockCodes *codes, thimble_type type);

#endif
