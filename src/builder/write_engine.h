// The last stage: from a graph that has been through the passes to an engine file.
#ifndef THIMBLE_BUILDER_WRITE_ENGINE_H
#define THIMBLE_BUILDER_WRITE_ENGINE_H

#include "builder/target.h"

typedef struct EngineRequest {
    const char *path;
    int target_count;
    Target *const *targets;
    int profile_count;                 // at least 1
    const thimble_shape_range *ranges; // [profile * graph->inputs.count + input]
} EngineRequest;

void write_engine(Graph *graph, const EngineRequest *request);

#endif
