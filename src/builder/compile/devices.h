// Checks a build's options, and settles which devices it is for.
#ifndef THIMBLE_BUILDER_COMPILE_DEVICES_H
#define THIMBLE_BUILDER_COMPILE_DEVICES_H

#include "builder/stages/stages.h"

void check_build_options(Work *work, const thimble_build_options *options);
Build describe_build(Work *work, const OnnxModel *model, const InputChoices *choices,
                     const thimble_build_options *options, const char *engine_path);

#endif
