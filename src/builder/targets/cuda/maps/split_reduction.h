// Cuts a long reduction in two: one map for the totals of slices, and one that joins those.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_MAPS_SPLIT_REDUCTION_H
#define THIMBLE_BUILDER_TARGETS_CUDA_MAPS_SPLIT_REDUCTION_H

#include "builder/targets/cuda/source/axes.h"

typedef struct Slicing {
    const Expr *slices;
    int64_t most_rows; // if not 0, the two maps run only where there are no more rows than this
} Slicing;

// The two groups are of one map. Returns false if there is one slice, or the map cannot be cut.
bool split_reduction(const AxisGroup *terms, const AxisGroup *rows, const Slicing *slicing,
                     Node *partial, Node *finish);
// The axes of `partial`, outermost first.
const int *slices_loop_order(bool rows_are_innermost);

#endif
