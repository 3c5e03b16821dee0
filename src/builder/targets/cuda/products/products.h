// The kernel families for convolutions and matmuls, between which lower_product.c chooses.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_PRODUCTS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_PRODUCTS_H

#include "builder/targets/cuda/products/gemm.h"
#include "builder/targets/cuda/products/tiling.h"

// Whether a convolution has so few channels that a patch computes its chunks, from any operand.
bool patch_can_gather(const DeviceTraits *device, const Node *node);
// Fills in the problem's part about patches, if kernels/conv_patch.cu can run the node.
void describe_patch(const Lowering *lowering, const Node *node, const Gemm *gemm, Problem *problem);

// `gemm` is made from `node`. Its weights are packed, unless the problem is gathered. The step
// takes the tiling's name.
void lower_patch(const Lowering *lowering, const Node *node, const Gemm *gemm,
                 const Problem *problem, const Tiling *tile);
void lower_gemm(const Lowering *lowering, const Node *node, const Gemm *gemm,
                const Problem *problem, const Tiling *tile);
// The depth that kernels/gemm.cu steps through, with any padding between taps.
const Expr *product_depth(const Gemm *gemm, Family family);

// For doubles and integers.
bool suits_wide_gemm(const Lowering *lowering, const Gemm *gemm);
void lower_wide_gemm(const Lowering *lowering, const Gemm *gemm);

#endif
