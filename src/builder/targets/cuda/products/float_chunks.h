// Operands for float32 arithmetic. Each chunk of four is computed, so they may have any form.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_FLOAT_CHUNKS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_FLOAT_CHUNKS_H

#include "builder/targets/cuda/products/gemm.h"

// Whether stepping through the depth, and not through rows or columns, moves least in memory.
bool runs_deep(const Gemm *gemm, OperandSide side);
// Adds `uint4 name(batch, row or column, depth in chunks)`. The kernel may ask for up
// to `depth` elements, past the operand's end.
void emit_float_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                               const Expr *depth);

#endif
