// Cuts a long reduction in two: one map for the totals of slices, and one that joins those.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_MAPS_SPLIT_REDUCTION_H
#define THIMBLE_BUILDER_TARGETS_CUDA_MAPS_SPLIT_REDUCTION_H

#include "builder/targets/cuda/source/axes.h"

// The two groups are of one map. Returns false if there is one slice, or the map cannot be cut.
bool split_reduction(const AxisGroup *terms, const AxisGroup *rows, int slices, Node *partial,
                     Node *finish);

#endif
