// What the reference interpreter says about a model, and about each step of its engine.
#ifndef THIMBLE_BUILDER_PROBE_REFERENCE_H
#define THIMBLE_BUILDER_PROBE_REFERENCE_H

#include "builder/build.h"
#include "builder/ir/coarsening.h"

typedef struct ReferenceRun {
    const thimble_tensor *inputs; // one for each of the model's
    thimble_layer_visitor visit;
    void *user;
    Coarsening coarsening;
} ReferenceRun;

// `graph` is new. These are behind thimble_builder_interpret and thimble_builder_trace.
void interpret_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                     const ReferenceRun *run);
void trace_model(Graph *graph, Build *build, const ReferenceRun *run);

#endif
