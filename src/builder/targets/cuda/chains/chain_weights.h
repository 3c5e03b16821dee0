// Packs a chain's weights slice after slice, each as kernels/conv_chain.cu has it in shared memory.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_WEIGHTS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_WEIGHTS_H

#include "builder/targets/cuda/chains/chain_tiling.h"

// Adds the methods that return them. The biases are values over a convolution's channel.
void emit_chain_weights(Kernel *kernel, const ChainForm *form, const ChainTiling *tile,
                        const ExprList *biases);
// Adds one such method.
void emit_packed(Kernel *kernel, const char *name, const Shape *shape, const Expr *value,
                 thimble_type type);

// The right operand of kernels/shared_product.cuh, for each slice of the depth.
typedef struct DenseWeights {
    const char *name;
    const Node *conv;
    int64_t columns;
    int64_t chunks; // of a slice
    int run;        // see kernels/fragments.cuh
} DenseWeights;

void emit_dense(Kernel *kernel, const DenseWeights *dense);

#endif
