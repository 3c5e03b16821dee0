// Keeps an engine and one context within the budget that the engine was built for.
#ifndef THIMBLE_RUNTIME_MEMORY_BUDGET_H
#define THIMBLE_RUNTIME_MEMORY_BUDGET_H

#include "runtime/engine.h"

uint64_t bookkeeping_bytes(const thimble_engine *engine, int threads);
void geometry_set_threads(Geometry *geometry, const thimble_engine *engine, int threads);

// Raises the engine's budget if this runtime's tables take more than the builder's did, and so
// leave no room for the shapes that it was built for.
void budget_allow_for_tables(thimble_engine *engine);

// The threads that a context will have, given the number in its options. It works in the engine's
// geometry for predictions, so it needs that lock.
thimble_status choose_threads(const thimble_engine *engine, int requested, int only_profile,
                              int *threads, thimble_error *error);

thimble_status budget_check(const Geometry *geometry, Needs needs, thimble_error *error);

#endif
