// The inputs that only restate how long a state is: a mask of ones, and the new rows' positions.
// The engine supplies them, so that no input's shape follows the length.
#ifndef THIMBLE_BUILDER_PORTS_STATE_POSITIONS_H
#define THIMBLE_BUILDER_PORTS_STATE_POSITIONS_H

#include "builder/ports/choices.h"

// The input whose first two axes are the batch and the new tokens, or NULL.
InputChoice *find_tokens(const InputChoices *choices);
// Marks them, by the names that exporters give them. One with a shape or a profile is the caller's.
void choose_supplied_inputs(InputChoices *choices);
// Fills in their tensors, once `tensors` has those of the other inputs.
void supply_inputs(const InputChoices *choices, Tensor **tensors);

#endif
