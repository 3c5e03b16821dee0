// The tensor maps through which kernels/persistent_gemm.cu reads its operands.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TENSOR_MAPS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TENSOR_MAPS_H

#include "builder/targets/cuda/products/gemm.h"
#include "builder/targets/cuda/products/tiling.h"

// Fills in which operands can have one. `gemm` is made from `node`.
void describe_maps(const Lowering *lowering, const Node *node, const Gemm *gemm, Problem *problem);
// `run` is RUN of kernels/fragments.cuh.
void emit_maps(Kernel *kernel, const Node *node, const Gemm *gemm, const Tiling *tile, int run);

#endif
