// Generates the methods through which kernels/conv_chain.cu reads its input, and
// applies each convolution's epilogue.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORMULAS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORMULAS_H

#include "builder/targets/cuda/chains/chain_tiling.h"

// The kernel's node is the last convolution.
void emit_chain_formulas(Kernel *kernel, const ChainForm *form, const ChainTiling *tile);

#endif
