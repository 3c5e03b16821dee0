// The graph's inputs, as they follow from the caller's choices.
#ifndef THIMBLE_BUILDER_PORTS_INPUTS_H
#define THIMBLE_BUILDER_PORTS_INPUTS_H

#include "builder/onnx/import.h"
#include "builder/ports/choices.h"

// Adds the model to an empty graph, between the inputs and outputs that the engine will have.
void lower_with_choices(Graph *graph, const OnnxModel *model, const InputChoices *choices);
// The same with all the model's outputs, as it gives them. Returns the tensor for each choice.
Tensor **lower_between_ports(Graph *graph, const OnnxModel *model, const InputChoices *choices);
// For each profile, of which there is at least one, the range of each of the graph's inputs. Call
// it after lowering, which may limit them.
const thimble_shape_range *profile_ranges(Graph *graph, const InputChoices *choices);

#endif
