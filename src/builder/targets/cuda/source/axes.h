// Several axes of a node's domain, walked by one index of a kernel.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_AXES_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_AXES_H

#include "builder/targets/cuda/source/emit.h"

typedef struct AxisGroup {
    const Node *node;
    int count;
    int axes[MAX_AXES]; // outermost first
    int lanes;          // one point of the group is this many along its last axis
    // If `split` is above 1, two groups walk this axis: one that many at a time, and one within
    // that.
    int split_axis;
    int split;
    bool is_within_split;
} AxisGroup;

// Those of `axes` on which the node's window is longer than 1, in the given order or else their
// own.
AxisGroup axis_group(const Node *node, uint32_t axes, const int *order);
// Leaves to `outer` every `count`th position of one of its axes, which has no window. The positions
// between become the last axis of `inner`.
void split_axis(AxisGroup *outer, AxisGroup *inner, int axis, int count);
// The extent of the group's last axis, in elements; 1 if it has none.
const Expr *group_last_extent(const AxisGroup *group);
// The largest power of two, up to `most`, that provably divides that extent.
int group_widest_lanes(const AxisGroup *group, int most);
// The number of points. A last axis that its lanes do not divide is rounded up.
const Expr *group_size(const AxisGroup *group);

// Sets every one of the node's indices to the start of its window.
void start_indices(const Node *node, const Expr **indices);
// Moves the group's indices from there to one lane of a point.
void move_indices(const AxisGroup *group, const Expr *point, const Expr *lane,
                  const Expr **indices);
// An expression over the node's domain at these indices, with its layouts applied.
const Expr *value_at(const Node *node, const Expr *value, const Expr *const *indices);
// The store of a value to one of the node's outputs, both at these indices.
Store store_at(const Node *node, int output, const Expr *value, const Expr *const *indices);

#endif
