// One build, from the parsed model to the engine file.
#ifndef THIMBLE_BUILDER_COMPILE_COMPILE_H
#define THIMBLE_BUILDER_COMPILE_COMPILE_H

#include "builder/probe/reference.h"

// `graph` is new; the caller keeps it to learn of an input to pin.
void compile_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                   const thimble_build_options *options, const char *engine_path);
// The same up to the engine, which is then run beside the reference, layer by layer.
void compile_and_trace_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                             const thimble_build_options *options, const ReferenceRun *run);

#endif
