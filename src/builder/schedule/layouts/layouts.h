// The passes that decide where elements lie. Maps are fused after them, into the copies too.
#ifndef THIMBLE_BUILDER_SCHEDULE_LAYOUTS_LAYOUTS_H
#define THIMBLE_BUILDER_SCHEDULE_LAYOUTS_LAYOUTS_H

#include "builder/passes/passes.h"

Pass choose_layouts;
Pass connect_operands;

// For a GPU, after the passes. The interpreter cannot run the result.
void store_in_outputs(Graph *graph);

#endif
