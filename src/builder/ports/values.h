// The range that profiles give an input's values, as TensorRT's shape tensors have one.
#ifndef THIMBLE_BUILDER_PORTS_VALUES_H
#define THIMBLE_BUILDER_PORTS_VALUES_H

#include "builder/ports/choices.h"

// If every profile gives one, sizes may rely on it, and a run checks it.
void declare_values(Tensor *tensor, const InputChoice *input);
// After the import: fails if an input has such a range, and its values decide no size.
void check_values_are_used(Graph *graph);
// As Plan.value_ranges has them.
const thimble_shape_range *profile_value_ranges(Graph *graph, const InputChoices *choices);

#endif
