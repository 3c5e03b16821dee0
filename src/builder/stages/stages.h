// What one build was asked for, and the stages that a budget or a probe may go through again.
// compile/compile.c has their order.
#ifndef THIMBLE_BUILDER_STAGES_STAGES_H
#define THIMBLE_BUILDER_STAGES_STAGES_H

#include "builder/onnx/import.h"
#include "builder/plan/write_engine.h"
#include "builder/ports/inputs.h"
#include "builder/targets/targets.h"

#include <thimble/builder.h>

typedef LIST(GpuChoice) GpuList;

typedef struct Build {
    const OnnxModel *model;
    const InputChoices *choices;
    const thimble_build_options *options;
    const char *engine_path;
    GpuList gpus; // from the oldest to the newest; none for the CPU
    // From calibration, by tensor id, which is the same in every import. NULL if there was none.
    const bool *is_large;
    const struct Scales *scales; // for INT8, from calibration or its cache; or NULL
    bool is_scheduled;           // for a budget, which may cut up its layers and its weights
    bool is_traced;              // the interpreter runs its nodes too
} Build;

// For one of `gpus`, or for the CPU if there are none.
// Whether there are any, and all compute in bfloat16.
bool gpus_have_bf16(const Build *build);
Target *create_target(const Build *build, Graph *graph, int index);
// The newest is the most particular about its operands; the others read anything that it can.
Target *create_newest_target(const Build *build, Graph *graph);
// Imports the model into a new graph.
void import_graph(const Build *build, Graph *graph);
// The profiles of an imported graph, and the path.
EngineRequest request_without_targets(const Build *build, Graph *graph);
// Runs the passes on an imported graph, and forms groups. The request has targets that are unused.
EngineRequest optimize_graph(const Build *build, Graph *graph);
// Imports and optimizes.
EngineRequest prepare_graph(const Build *build, Graph *graph);

#endif
