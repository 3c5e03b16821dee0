// A function of each element of a convolution's input, which its kernel applies to the chunks that
// it has fetched; see kernels/activation.cuh.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_ACTIVATION_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_ACTIVATION_H

#include "builder/targets/cuda/products/gemm.h"

// If the node's left side is such a function of one load of halves, this leaves only the load
// there, and returns the function, of the accumulator. Otherwise it returns NULL.
const Expr *take_activation(Node *node);
// About how many instructions it takes for each element; 0 if there is none.
int activation_cost(const Gemm *gemm);
// For a kernel whose `row` counts those points of the product, and whose `chunk` counts the depth.
// It must come before any other function.
void emit_activation(Kernel *kernel, const Gemm *gemm, const AxisGroup *rows);

#endif
