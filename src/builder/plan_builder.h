// What a back end uses to turn nodes into the steps of a plan.
#ifndef THIMBLE_BUILDER_PLAN_BUILDER_H
#define THIMBLE_BUILDER_PLAN_BUILDER_H

#include "builder/size_table.h"
#include "builder/weight_table.h"

typedef struct PlanBuilder PlanBuilder;
typedef struct Target Target;
typedef LIST(uint32_t) WordList;

// `size` satisfies expr_is_size.
SizeId plan_size(PlanBuilder *plan, const Expr *size);
// The buffer that holds a tensor; a constant becomes a weight of the engine. A map's output may
// share the buffer of a tensor that the map reads only at the offsets where it writes.
uint32_t plan_buffer(PlanBuilder *plan, Tensor *tensor);
// A buffer that lives from the first to the last launch that names it.
uint32_t plan_scratch(PlanBuilder *plan, const Expr *bytes, bool per_thread);
// Adds a step for the node being lowered. The lists become the plan's.
void plan_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words);

// Lowers the graph's nodes, at its symbols' typical values. `largest` has, for each symbol, the
// value at which the placement order is found.
PlanProgram build_program(Graph *graph, Target *target, SizeTable *sizes, WeightTable *weights,
                          const int64_t *largest);

#endif
