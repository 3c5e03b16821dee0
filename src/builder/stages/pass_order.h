// The order of the passes, which turn an imported graph into one node for each kernel.
#ifndef THIMBLE_BUILDER_STAGES_PASS_ORDER_H
#define THIMBLE_BUILDER_STAGES_PASS_ORDER_H

#include "builder/plan/target.h"

void run_passes(Graph *graph, const Target *target);
// Only the first of them, which fuse what decides the tensors to calibrate. run_passes may follow,
// so each of those must also be right for a graph whose epilogues are fused.
void run_passes_before_quantizing(Graph *graph, const Target *target);

#endif
