// Matmuls of a few rows by constant weights, on kernels/gemv.cu.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_GEMV_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_GEMV_H

#include "builder/ir/projection.h"
#include "builder/targets/cuda/products/gemm.h"

enum {
    MOST_GEMV_ROWS = 4
};

// Whether the kernel can run it, and is worth having where it usually has `rows`.
bool suits_gemv(const Projection *projection, int64_t rows);
void lower_gemv(const Lowering *lowering, const Projection *projection);

// ---- gemv_formulas.c ----

// The left side over the last matmul's domain. Its only reductions are sums along the depth.
// Returns NULL if the normalisation has no such form.
const Expr *gemv_input(const Projection *projection);

// Both are 0 without a normalisation.
typedef struct NormCounts {
    int totals;
    int loads; // for each element
} NormCounts;

NormCounts count_norm_parts(const Expr *input);
// These add what kernels/gemv_input.cuh lists, and the epilogue.
void emit_gemv_input(Kernel *kernel, const Gemm *gemm, const Expr *input, int piece,
                     int64_t pieces);
void emit_gemv_epilogue(Kernel *kernel, const Gemm *gemm, const Projection *projection);

#endif
