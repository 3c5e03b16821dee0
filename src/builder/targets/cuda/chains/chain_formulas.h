// Generates the methods through which kernels/conv_chain.cu reads its input, and
// applies each convolution's epilogue.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORMULAS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORMULAS_H

#include "builder/targets/cuda/chains/chain_tiling.h"
#include "builder/targets/cuda/products/epilogue.h"

// The kernel's node is the last convolution.
void emit_chain_formulas(Kernel *kernel, const ChainForm *form, const ChainTiling *tile);

// ---- Its parts, which dense chains use too ----

// An overflow is reported under the name of the convolution in which it happens.
void turn_to(Kernel *kernel, const Node *conv);
void emit_input(Kernel *kernel, const ChainForm *form);
// Takes from the epilogue a constant for each channel that it adds first, and returns that or 0.
const Expr *take_bias(Node *conv);

typedef struct InnerEpilogue {
    const char *name;
    const Node *conv;
    void (*find_indices)(const ChainForm *form, const Expr *channel, const Expr **indices);
    int lanes;
    int64_t channels; // that the kernel computes; those past the end must be 0
} InnerEpilogue;

void emit_inner(Kernel *kernel, const ChainForm *form, const InnerEpilogue *inner);
void emit_last(Kernel *kernel, const Node *last, const Outlet *outlet);

#endif
