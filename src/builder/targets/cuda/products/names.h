// What a convolution's or a matmul's kernel is called: in a timing cache, and to a user.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_NAMES_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_NAMES_H

#include "builder/targets/cuda/products/gemm.h"
#include "builder/targets/cuda/products/tiling.h"

// It has what decides which tiling is fastest. Users keep timing caches, so its form must not
// change, nor that of a tiling's name.
const char *problem_key(const Node *node, const Problem *problem);
// As `inspect` prints it.
const char *describe_product(const Node *node, const Gemm *gemm, const Problem *problem,
                             const Tiling *tile);

// Such as " int8 weights"; empty for FP16.
const char *describe_weight_type(const Node *product);

#endif
