// Computes a map on the host, a strip of points at a time.
#ifndef THIMBLE_BUILDER_IR_EVALUATOR_H
#define THIMBLE_BUILDER_IR_EVALUATOR_H

#include "builder/ir/interpreter.h"

// What a map reads.
typedef struct MapInputs {
    // Gives a tensor's row-major elements, and their type.
    const void *(*elements_of)(void *user, Tensor *tensor, thimble_type *type);
    void *user;
    const SymbolValues *symbols;
} MapInputs;

// Passes one output of the map to `sink`, in row-major order, as elements of `type`.
void evaluate_map(const Node *map, int output, const MapInputs *inputs, thimble_type type,
                  ConstantSink sink, void *sink_user);

#endif
