// Under AddressSanitizer, hides all of the arena from a launch except its own operands, so that a
// kernel which strays into a neighbour or a dead range is caught. Otherwise these do nothing.
#ifndef THIMBLE_RUNTIME_POISON_H
#define THIMBLE_RUNTIME_POISON_H

#include "runtime/executor.h"

void poison_arena(const thimble_context *context, bool is_poisoned);
void poison_operands(const Launch *launch, bool is_poisoned);

#endif
