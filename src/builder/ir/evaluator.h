// Computes a map on the host, a strip of points at a time.
#ifndef THIMBLE_BUILDER_IR_EVALUATOR_H
#define THIMBLE_BUILDER_IR_EVALUATOR_H

#include "builder/ir/interpreter.h"

// Gives the row-major elements of a tensor that a map reads, and their type.
typedef const void *(*TensorData)(void *user, Tensor *tensor, thimble_type *type);

// Passes one output of the map to `sink`, in row-major order, as elements of `type`. Symbols take
// their typical values.
void evaluate_map(const Node *map, int output, TensorData data, void *data_user, thimble_type type,
                  ConstantSink sink, void *sink_user);

#endif
