// The least that a node must do, whichever kernel runs it. `bench --layers` makes a floor of it.
#ifndef THIMBLE_BUILDER_PLAN_EFFORT_H
#define THIMBLE_BUILDER_PLAN_EFFORT_H

#include "builder/ir/graph.h"

// Both are for all the bands of a node, and for one round of a model's loop.
double node_operations(const Node *node, const SymbolValues *symbols);
double node_least_bytes(const Node *node, const SymbolValues *symbols);

#endif
