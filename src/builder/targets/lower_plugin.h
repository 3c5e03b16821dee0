// Turns a plugin's node into steps, for either back end.
#ifndef THIMBLE_BUILDER_TARGETS_LOWER_PLUGIN_H
#define THIMBLE_BUILDER_TARGETS_LOWER_PLUGIN_H

#include "builder/targets/cuda/source/kernel.h"

void cpu_lower_plugin(PlanBuilder *plan, const Node *node);
void cuda_lower_plugin(const Lowering *lowering, const Node *node);

#endif
