// Lets a branch write its result where the merge would copy it; see ir/branches.h.
#ifndef THIMBLE_BUILDER_PLAN_MERGES_H
#define THIMBLE_BUILDER_PLAN_MERGES_H

#include "builder/ir/graph.h"

// The graph's nodes, with each such merge replaced by a copy in any branch that still needs one.
// `homes` has, by tensor id, NULL or the tensor whose buffer it takes, and is brought up to date.
NodeList split_merges(Graph *graph, Tensor **homes);

#endif
