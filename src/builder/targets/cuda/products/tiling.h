// The ways to run one product, ranked by a model of their cost. All of this is a pure function of
// the problem and the device.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TILING_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TILING_H

#include "builder/ir/work.h"
#include "builder/targets/cuda/device.h"

// One axis of a convolution's output, in steps of what its patch holds.
typedef struct PatchAxis {
    int64_t extent;
    int taps;
    int stride;
    int dilation;
} PatchAxis;

// At typical shapes.
typedef struct Problem {
    const char *name;
    Family family;     // FAMILY_MMA stands for wgmma and patches too
    int element_bytes; // in shared memory
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool depth_is_fixed;
    bool right_runs_across;
    bool right_is_codes;
    bool suits_tma;      // the right operand can have a tensor map
    bool left_is_mapped; // and so can the left one
    int64_t overlap;     // how often each of the left operand's elements is read; 1 for a matmul
    int epilogue_reads;  // of tensors as large as the result
    int epilogue_operations; // for each sum, in simple instructions
    int activation_cost;     // see activation.h

    bool suits_gemm;
    bool suits_patch; // the rest is only for that
    bool is_gathered;
    int channel_chunks;
    PatchAxis y;
    PatchAxis x;
} Problem;

typedef struct FamilyTraits {
    const char *name;
    const char *arithmetic; // as kernels/gemm_layout.cuh names it
} FamilyTraits;

extern const FamilyTraits FAMILIES[FAMILY_COUNT];

enum {
    CHUNK_BYTES = 16,
    GROUP_WARPS = 4, // that share a wgmma
    SUMS_PADDING = 8 // floats after each row of sums in shared memory; see kernels/tile.cuh
};

// A patch has `m` outputs in rows of PATCH_WIDTH, and `k` channels in each slice.
typedef struct Tiling {
    Family family;
    int m;
    int n;
    int k;
    int warps_m;
    int warps_n;
    int warps_k;
    int stages;
    int split;          // blocks that divide the depth
    bool is_persistent; // of a patch: a block takes several tiles in turn

    int element_bytes;
    int shared_bytes;
    const char *name;
    double clocks; // as estimated
} Tiling;

typedef LIST(Tiling) TilingList;

// Those that fit the device, the most promising first.
TilingList rank_tilings(Work *work, const Problem *problem, const DeviceTraits *device);

int tiling_warps(const Tiling *tiling);
int tiling_threads(const Tiling *tiling);
// The elements in a chunk.
int tiling_chunk(const Tiling *tiling);
// Whether its sums leave through shared memory.
bool is_in_parts(const Tiling *tiling);
// Whether its operands come by cp.async, and not through registers.
bool copies_ahead(const Tiling *tiling, const DeviceTraits *device);
// How many sums a thread stores, if it has registers to spare for their epilogue; or else 0.
int early_sums(const Tiling *tiling, const DeviceTraits *device);
int64_t tiles_in(int64_t extent, int tile);
int64_t tiling_blocks(const Tiling *tiling, const Problem *problem);
// SWEPT_TILES of kernels/gemm.cu.
int swept_tiles(const Tiling *tiling, const Problem *problem, const DeviceTraits *device);

#endif
