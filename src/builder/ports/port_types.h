// Inputs and outputs that the engine has in another type than the model, or does not have.
#ifndef THIMBLE_BUILDER_PORTS_PORT_TYPES_H
#define THIMBLE_BUILDER_PORTS_PORT_TYPES_H

#include "builder/onnx/import.h"

// These two fail `work` with a message for the caller.
void check_input_type(Work *work, const char *name, thimble_type model_type, thimble_type type);
// Returns the name as the model holds it.
const char *check_output_type(Work *work, const OnnxModel *model, const char *name,
                              thimble_type type);

// What the model reads in place of `given`.
Tensor *convert_input(Tensor *given, thimble_type model_type);
// Replaces the graph's output of this name.
void convert_output(Graph *graph, const char *name, thimble_type type);
// The model's own copy of the name, or a failure that lists its outputs.
const char *find_output_name(Work *work, const OnnxModel *model, const char *name);
// NULL if there is none.
Tensor *tensor_named(const TensorList *tensors, const char *name);
// Makes it an ordinary tensor.
void drop_output(Tensor *output);

#endif
