// One build, from the parsed model to the engine file.
#ifndef THIMBLE_BUILDER_COMPILE_H
#define THIMBLE_BUILDER_COMPILE_H

#include "builder/build.h"

void check_build_options(Work *work, const thimble_build_options *options);
// Checks the options, and settles which device to build for.
Build describe_build(Work *work, const OnnxModel *model, const InputChoices *choices,
                     const thimble_build_options *options, const char *engine_path);
// `graph` is new; the caller keeps it to learn of an input to pin.
void compile_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                   const thimble_build_options *options, const char *engine_path);

#endif
