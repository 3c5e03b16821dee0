// What one build was asked for, and the stages that a budget may go through several times.
#ifndef THIMBLE_BUILDER_BUILD_H
#define THIMBLE_BUILDER_BUILD_H

#include "builder/inputs.h"
#include "builder/onnx/import.h"
#include "builder/write_engine.h"

#include <thimble/builder.h>

typedef struct GpuChoice {
    int architecture;
    int multiprocessors; // 0 if no such GPU is present
} GpuChoice;

typedef LIST(GpuChoice) GpuList;

typedef struct Build {
    const OnnxModel *model;
    const InputChoices *choices;
    const thimble_build_options *options;
    const char *engine_path;
    GpuList gpus; // from the oldest to the newest; none for the CPU
} Build;

// The newest is the most particular about its operands; the others read anything that it can.
Target *create_newest_target(const Build *build, Graph *graph);
// Imports the model into a new graph and runs the passes. The request has targets that are unused.
EngineRequest prepare_graph(const Build *build, Graph *graph);

#endif
