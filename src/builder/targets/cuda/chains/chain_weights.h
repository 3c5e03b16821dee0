// Packs a chain's weights slice after slice, each as kernels/conv_chain.cu has it in shared memory.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_WEIGHTS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_WEIGHTS_H

#include "builder/targets/cuda/chains/chain_tiling.h"

// Adds the methods that return them. The biases are values over a convolution's channel.
void emit_chain_weights(Kernel *kernel, const ChainForm *form, const ChainTiling *tile,
                        const ExprList *biases);

#endif
