// ONNX Runtime's calls, errors and log, in Thimble's terms.
#ifndef THIMBLE_ONNXRUNTIME_BRIDGE_H
#define THIMBLE_ONNXRUNTIME_BRIDGE_H

#include "base/status.h"

#include <onnxruntime_c_api.h>

// The first that lets a plugin read and compile a graph.
#define OLDEST_ORT_API 23

extern const OrtApi *ort;

// Returns false if ONNX Runtime is too old.
bool bridge_open(const OrtApiBase *base);

// Releases `status`.
thimble_status from_ort(OrtStatus *status, thimble_error *error);
OrtStatus *to_ort(thimble_status status, const thimble_error *error);

// Calls ONNX Runtime, and returns from a function that has an `error` if that fails.
#define ASK(call) TRY(from_ort(ort->call, error))

thimble_logger logger_for(const OrtLogger *logger);

// Before 1.24, a tensor of unknown rank looks like a scalar, so none is known to be one.
bool is_scalar(const OrtTensorTypeAndShapeInfo *without_axes);

#endif
