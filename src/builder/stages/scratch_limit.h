// Holds each step's scratch to the build's `scratch_limit`.
#ifndef THIMBLE_BUILDER_STAGES_SCRATCH_LIMIT_H
#define THIMBLE_BUILDER_STAGES_SCRATCH_LIMIT_H

#include "builder/stages/stages.h"

// Marks the nodes that must save scratch, and fails if one is over the limit even so. The graph is
// ready for draft_engine.
void limit_scratch(const Build *build, Graph *graph, const EngineRequest *request);

#endif
