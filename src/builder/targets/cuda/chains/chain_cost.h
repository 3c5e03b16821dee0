// Estimates of a chain's time, in one kernel and in one for each convolution.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_COST_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_COST_H

#include "builder/targets/cuda/chains/chain_tiling.h"

static const double CLOCKS_PER_SECOND = 1e9;

// The instructions for one result.
double epilogue_work(const Node *conv);
// How many times the guessed pixels a convolution should also be quick at: 1 if a profile bounds
// them. Each estimate is the geometric mean of the two.
double unbounded_growth(const Node *conv);
double chain_clocks(const ChainProblem *problem, const ChainTiling *tile,
                    const DeviceTraits *device);
// In the kernels for single convolutions, at typical shapes.
double lone_conv_clocks(const Node *conv, const DeviceTraits *device);

#endif
