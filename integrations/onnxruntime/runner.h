// Runs one engine as a node of ONNX Runtime's.
#ifndef THIMBLE_ONNXRUNTIME_RUNNER_H
#define THIMBLE_ONNXRUNTIME_RUNNER_H

#include "bridge.h"

// It takes over the engine, even if it fails.
thimble_status runner_create(thimble_engine *engine, const thimble_context_options *options,
                             const OrtNode *fused, OrtNodeComputeInfo **runner,
                             thimble_error *error);
// Accepts NULL.
void runner_destroy(OrtNodeComputeInfo *runner);

#endif
