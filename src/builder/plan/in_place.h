// Lets a map, an epilogue or an algorithm overwrite a tensor that nothing reads after it.
#ifndef THIMBLE_BUILDER_PLAN_IN_PLACE_H
#define THIMBLE_BUILDER_PLAN_IN_PLACE_H

#include "builder/ir/graph.h"

// Whether a tensor's memory is in the arena, and is not the caller's or a weight.
bool tensor_is_in_arena(const Tensor *tensor);
// By tensor id, the input of its node whose memory it takes, or NULL.
Tensor **find_overwritten_inputs(Graph *graph);

#endif
