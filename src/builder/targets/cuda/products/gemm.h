// A convolution or matmul seen as a batch of GEMMs, and the packing of its weights.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_GEMM_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_GEMM_H

#include "builder/ir/quantized.h"
#include "builder/plan/target.h"
#include "builder/targets/cuda/source/axes.h"

typedef struct Gemm {
    Node product; // see node_as_product; the groups below point at it
    AxisGroup batch;
    AxisGroup rows;
    AxisGroup pixels; // along a row, where a kernel counts those separately
    AxisGroup columns;
    AxisGroup depth;
    int column_axis;
    int group_axis; // of a grouped convolution, or -1
    Tensor *fill;   // of an INT8 GEMM: a chunk of what its padding holds; NULL if that is 0
    QuantizedWeights quantized; // its matrix is NULL unless the weights are in blocks
    const Expr *activation;     // of the left operand, or NULL; see activation.h
} Gemm;

// Fills in `gemm`, which must then stay where it is.
void gemm_from_node(const Node *node, Gemm *gemm);

static inline const Expr *gemm_operand(const Gemm *gemm, OperandSide side) {
    return side == OPERAND_LEFT ? gemm->product.left : gemm->product.right;
}

// Arithmetic on FP16 or INT8 takes its operands as they are stored: an integer one is INT8.
static inline bool gemm_is_int8(const Gemm *gemm) {
    return gemm->product.left->type == VALUE_INTEGER;
}

// Whether INT8 weights must become FP16.
static inline bool gemm_has_narrow_weights(const Gemm *gemm) {
    return gemm->product.right->type == VALUE_INTEGER && !gemm_is_int8(gemm);
}

// Replaces a constant operand by a copy laid out for a kernel: by depth within each row or column,
// each run of channels padded to a multiple of `alignment`. Other operands are left alone.
void gemm_pack(Gemm *gemm, OperandSide side, int alignment, thimble_type stored_type);
// The same for a right side that is constant, in the type that it is to have. INT8 weights, which
// are then an integer operand, have the same layout for every kernel, and so have FP16 ones and
// codes. An engine therefore holds them once, for all its GPUs and numbers of rows.
void gemm_pack_weights(Gemm *gemm);
void gemm_pack_codes(Gemm *gemm); // if it has any
// A load of that copy, for weights that are one matrix, and not in blocks.
const Expr *gemm_packed_weight(const Gemm *gemm);
// Whether gemm_pack can do so.
bool gemm_is_packable(const Gemm *gemm, const Expr *operand);

// The indices of this block's batch, with all others at the start of their windows.
void gemm_batch_indices(const Gemm *gemm, const Expr **indices);
// Opens a function of the batch, a row or column, and the depth.
Scope *open_operand_function(Kernel *kernel, const char *type, const char *name, OperandSide side);

#endif
