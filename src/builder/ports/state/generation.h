// An engine that generates: it takes a piece of a prompt or one token, computes the logits of the
// last token alone, and picks the next.
#ifndef THIMBLE_BUILDER_PORTS_STATE_GENERATION_H
#define THIMBLE_BUILDER_PORTS_STATE_GENERATION_H

#include "builder/ports/choices.h"

// Gives the tokens a profile for one and another for a piece, and adds the input "sampling", for
// which the list must have room.
void choose_generation_inputs(Work *work, InputChoices *choices);
// Puts the outputs "next_token" and "logits" in the place of the model's logits.
void add_generation_outputs(Graph *graph, Tensor *sampling, bool is_for_gpu);

#endif
