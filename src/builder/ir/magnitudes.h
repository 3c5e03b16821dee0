// How large the channels of a constant are.
#ifndef THIMBLE_BUILDER_IR_MAGNITUDES_H
#define THIMBLE_BUILDER_IR_MAGNITUDES_H

#include "builder/ir/graph.h"

// The largest magnitude at each position of an axis; for an axis of -1, one for all.
float *largest_along(Tensor *constant, int axis, bool *are_finite);

#endif
