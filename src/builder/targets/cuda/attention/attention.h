// Softmax attention on a GPU: what its two kernels share.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_ATTENTION_ATTENTION_H
#define THIMBLE_BUILDER_TARGETS_CUDA_ATTENTION_ATTENTION_H

#include "builder/ir/key_range.h"
#include "builder/targets/cuda/products/gemm.h"

enum {
    FEW_QUERIES = 4
};

// The two products count batches and rows alike. A row is one query of one of the heads that share
// their keys, and those heads are neighbours.
typedef struct AttentionGemms {
    SoftmaxAttention attention;
    Gemm scores;
    Gemm mix; // the weights are on its left
    int heads;
    const Expr *queries;
    const Expr *keys;
} AttentionGemms;

// The maps just before the group that the kernel for few queries can do in passing; or NULLs.
typedef struct Preludes {
    const Node *queries;
    const Node *keys; // it has both or neither of these two, which append to a cache
    const Node *values;
} Preludes;

// ---- formulas.c ----

// Fills in `gemms`, which must then stay where it is. Returns false for any other group.
bool take_attention_apart(const Node *group, AttentionGemms *gemms);
// Of a block's batch and row.
void row_indices(const Gemm *gemm, const Expr **indices);
// Begins a kernel, with what kernels/softmax.cuh needs.
Kernel begin_attention(const Lowering *lowering, const AttentionGemms *gemms,
                       const KeyRange *range);
// Such as ", 3 heads for each key".
const char *describe_attention(const AttentionGemms *gemms, const KeyRange *range);

// ---- preludes.c ----

// For the group that is this many nodes after the one being lowered.
Preludes find_preludes(const Lowering *lowering, const AttentionGemms *gemms, int distance);
// The expression that a prelude computes, or its place, for the element that `load` reads.
const Expr *prelude_value(const Node *prelude, const Expr *load);
const Expr *prelude_offset(const Node *prelude, const Expr *load);

// ---- The kernels ----

bool suits_attention_tiles(const DeviceTraits *device, const AttentionGemms *gemms);
// `queries` is the number to choose the tile for.
void lower_attention_tiles(const Lowering *lowering, const AttentionGemms *gemms, int64_t queries);
// Without preludes it is for many queries, where there are no tiles.
void lower_attention_lines(const Lowering *lowering, const AttentionGemms *gemms,
                           const Preludes *preludes);

#endif
