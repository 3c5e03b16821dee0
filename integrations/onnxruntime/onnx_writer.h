// Writes a group as an ONNX model, which is what the builder takes.
#ifndef THIMBLE_ONNXRUNTIME_ONNX_WRITER_H
#define THIMBLE_ONNXRUNTIME_ONNX_WRITER_H

#include "group.h"

typedef enum Weights {
    WITH_WEIGHTS,
    // For a check, which does not read them. Large ones stay zero, and so take no real memory.
    WITHOUT_WEIGHTS
} Weights;

// The model lasts as long as the group's pile.
thimble_status write_model(Group *group, Weights weights, const void **bytes, size_t *size,
                           thimble_error *error);

#endif
