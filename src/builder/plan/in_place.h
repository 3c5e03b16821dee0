// Lets a map or an algorithm overwrite a tensor that nothing reads after it.
#ifndef THIMBLE_BUILDER_PLAN_IN_PLACE_H
#define THIMBLE_BUILDER_PLAN_IN_PLACE_H

#include "builder/ir/graph.h"

// Whether a tensor's memory is in the arena, and is not the caller's or a weight.
bool tensor_is_in_arena(const Tensor *tensor);
// For each node, the input whose memory its output takes, or NULL.
Tensor *const *find_overwritten_inputs(Graph *graph);

#endif
