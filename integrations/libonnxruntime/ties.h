// An engine takes axes of one name to be equal, and is faster for it. ONNX Runtime does not, so
// models that name unrelated axes alike are common.
#ifndef THIMBLE_LIBONNXRUNTIME_TIES_H
#define THIMBLE_LIBONNXRUNTIME_TIES_H

#include "ports.h"
#include "value.h"

// Whether two axes that have one name in the engine differ in the feed.
bool ties_are_broken(const thimble_engine_info *info, const RunFeed *feed);
// Unties all the axes of each name that has two sizes in the feed.
void ties_undo(const ModelPorts *ports, const RunFeed *feed);
// For a model that cannot be built again: unties an axis from an earlier one of the same input, as
// where a picture's height and width are both "?".
void ties_undo_within_inputs(const ModelPorts *ports);

#endif
