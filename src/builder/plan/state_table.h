// Where the states lie in a context's block: first a length for each, then their pasts, and then
// the presents of those that are replaced, in the same order.
#ifndef THIMBLE_BUILDER_PLAN_STATE_TABLE_H
#define THIMBLE_BUILDER_PLAN_STATE_TABLE_H

#include "builder/plan/size_table.h"

// Gives the graph's states their offsets, and the plan its states.
void lay_out_states(Graph *graph, SizeTable *sizes, Plan *plan);
// Of a state's past, present or holder.
uint64_t offset_in_states(const Tensor *tensor);

#endif
