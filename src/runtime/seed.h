// Starting the generators of a context's random nodes, whose states are among its checks' slots.
#ifndef THIMBLE_RUNTIME_SEED_H
#define THIMBLE_RUNTIME_SEED_H

#include "runtime/context.h"

// So that a server's workers do not all draw the same numbers.
void seed_unpredictably(thimble_context *context);

#endif
