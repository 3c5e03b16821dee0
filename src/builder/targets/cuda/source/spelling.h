// How each operation is written in CUDA. kernels/scalar.cuh has the functions that C lacks.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_SPELLING_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_SPELLING_H

#include "builder/targets/cuda/source/kernel.h"

typedef struct Operand {
    const char *text; // a name, or a term that needs no brackets
    bool is_wide;     // an integer of 64 bits, and not 32
} Operand;

Operand spell_constant(const Expr *constant);
// An operation with an arity. `is_wide` is the result's width, if that is an integer.
const char *spell_operation(Kernel *kernel, const Expr *x, const Operand *arguments, bool is_wide);
// Whether an integer's bounds are within 32 bits.
bool is_proved_narrow(const Expr *x);
// Whether an integer can be computed in 32 bits. Where bounds do not prove it but typical shapes
// are far from the limit, the engine is made to refuse the shapes that would pass it.
bool fits_32_bits(Kernel *kernel, const Expr *x);

#endif
