// Checks the files that a build is going to write, before it starts.
#ifndef THIMBLE_BUILDER_API_GUARD_BUILD_H
#define THIMBLE_BUILDER_API_GUARD_BUILD_H

#include "base/guard.h"
#include "builder/onnx/import.h"

// Each is a result or an input, so they come after a job's other results.
thimble_status guard_add_caches(Guard *guard, const thimble_build_options *options,
                                bool has_samples, thimble_error *error);
// `engine_path` is NULL if the builder chooses it.
void guard_build(Work *work, const OnnxModel *model, const thimble_build_options *options,
                 const char *engine_path);

#endif
