// How kernels/dense_chain.cu divides a chain among blocks and warps. That file explains the terms.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_DENSE_TILING_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_DENSE_TILING_H

#include "builder/targets/cuda/chains/chain_form.h"
#include "builder/targets/cuda/products/tiling.h"

typedef struct DenseStage {
    PatchAxis y; // their extents are a tile's
    PatchAxis x;
    int chunks;
    int span;
    int spans;
    double work;            // the instructions of its epilogue, for one result
    bool reads_activations; // its epilogue does

    int strips;
    int plane_bytes;
    int input_at;
    int weights_at;
} DenseStage;

typedef struct DenseTiling {
    int count;
    DenseStage stages[LONGEST_CONV_CHAIN];
    int warps;
    int fetched_rows;
    int shared_bytes;
    int resident_blocks;
    double tiles;
    double clocks; // INFINITY if nothing fits
} DenseTiling;

// Whether the first convolution's taps are gathered side by side, which makes it a pointwise one.
bool unfolds_its_input(const ConvChain *chain);
// The quickest at the plan's estimates, or with no plan at typical shapes. Whether any fits does
// not depend on those.
DenseTiling choose_dense_tiling(const ConvChain *chain, const DeviceTraits *device,
                                const PlanBuilder *plan);

#endif
