// The last stage: from a graph that has been through the passes to an engine file.
#ifndef THIMBLE_BUILDER_PLAN_WRITE_ENGINE_H
#define THIMBLE_BUILDER_PLAN_WRITE_ENGINE_H

#include "builder/plan/target.h"

typedef struct EngineRequest {
    const char *path;
    int target_count;
    Target *const *targets;
    int profile_count;                       // at least 1
    const thimble_shape_range *ranges;       // [profile * graph->inputs.count + input]
    const thimble_shape_range *value_ranges; // likewise, or NULL; see Plan
} EngineRequest;

// An engine whose code and weights are in a temporary file. Both last as long as the graph's Work.
typedef struct Draft {
    EngineWriter *writer;
    Plan plan;
} Draft;

Draft draft_engine(Graph *graph, const EngineRequest *request);

#endif
