// What a model says about itself, kept after the model is closed.
#ifndef THIMBLE_LIBONNXRUNTIME_METADATA_H
#define THIMBLE_LIBONNXRUNTIME_METADATA_H

#include "status.h"

#include <thimble/graph.h>

// The result is the caller's to release, even after a failure.
OrtStatus *metadata_read(thimble_graph *graph, OrtModelMetadata **metadata);
// It never changes, so each holder has the same one.
OrtModelMetadata *metadata_hold(OrtModelMetadata *metadata);
void ReleaseModelMetadata(OrtModelMetadata *metadata);

#endif
