// How kernels/conv_chain.cu divides a chain among blocks and warps. That file explains the terms.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_TILING_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_TILING_H

#include "builder/targets/cuda/chains/chain_form.h"
#include "builder/targets/cuda/products/tiling.h"

typedef struct ChainAxis {
    int64_t extent; // of the results
    int taps;
    int stride;
    int dilation;
    int64_t fixed_input; // its length, if that and the padding are the same in every launch; or 0
    int64_t padding;
} ChainAxis;

// A number of channels is 0 where the chain lacks that convolution.
typedef struct ChainProblem {
    int64_t images;
    ChainAxis y;
    ChainAxis x;
    int input_chunks;
    int channels;
    int projected;
    int tail;
    bool is_gathered;
    double growth; // see unbounded_growth
    double bytes;  // that it reads and writes
    // The instructions of each epilogue, for one result.
    double expand_work;
    double filter_work;
    double last_work;
} ChainProblem;

// A product's share for each warp.
typedef struct WarpShare {
    int warps_n;
    int strips;
    int span;
    int rounds;
} WarpShare;

typedef struct ChainTiling {
    int height;
    int width;
    int strip;
    int slice;
    int block_slices;
    int warps;
    bool filters_by_mma;

    // The rest follows from those.
    int slices;
    int patch_height;
    int patch_width;
    int inside_height;
    int inside_width;
    WarpShare expand;
    WarpShare project;
    int tail_span;
    int pixel_bytes;
    int patch_at;
    int filtered_at;
    int filters_at;
    int biases_at;
    int expand_at;
    int project_at;
    int tail_at;
    int shared_bytes;
    int resident_blocks;
    double clocks;
} ChainTiling;

typedef LIST(ChainTiling) ChainTilingList;

// At the plan's estimates, or with no plan at typical shapes.
ChainProblem describe_chain(const ChainForm *form, const PlanBuilder *plan);
// Whether some tiling fits the device, whatever the size of the images.
bool chain_fits(const ChainProblem *problem, const DeviceTraits *device);
// Up to `most` of the quickest, in order. Given `like`, only those that pack the weights as it
// does, of which there may be none.
ChainTilingList rank_chain_tilings(Work *work, const ChainProblem *problem,
                                   const DeviceTraits *device, int most, const ChainTiling *like);

#endif
