// What the reference interpreter says about a model, and about each step of its engine.
#ifndef THIMBLE_BUILDER_PROBE_REFERENCE_H
#define THIMBLE_BUILDER_PROBE_REFERENCE_H

#include "builder/ir/coarsening.h"
#include "builder/stages/stages.h"

typedef struct ReferenceRun {
    const thimble_tensor *inputs; // one for each of the model's
    thimble_layer_visitor visit;
    void *user;
    Coarsening coarsening;
} ReferenceRun;

// `graph` is new. This is behind thimble_builder_interpret.
void interpret_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                     const ReferenceRun *run);
// `graph` and `request` come from optimize_graph. This is behind thimble_builder_trace.
void trace_graph(Graph *graph, const Build *build, const EngineRequest *request,
                 const ReferenceRun *run);

#endif
