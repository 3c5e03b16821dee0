// Memory for sizes that have no bound.
//
// A buffer that depends on one has a capacity, which lasts from run to run, and the arena is placed
// for the capacities. A step that needs more raises them to what the sizes now ask for. The live
// buffers are then set aside, the arena is placed and resized, and they are put back. So the arena
// is always one packed block, and a run that fits the last one allocates and moves nothing.
#ifndef THIMBLE_RUNTIME_MEMORY_GROWTH_H
#define THIMBLE_RUNTIME_MEMORY_GROWTH_H

#include "runtime/executor.h"

// Calls the function of a job whose plan grows, and then gives back what was far too much.
thimble_status perform_growing(thimble_context *context, JobFunction *function, const Job *job,
                               thimble_error *error);
// Gives each of a step's operands its room, which may change every address. A buffer that is live
// keeps its bytes, at its start. `stream` has the steps before it, and is NULL on the CPU.
thimble_status growth_make_room(const Launch *launch, CudaStream stream, thimble_error *error);
void growth_forget(thimble_context *context);

// Whether that much is worth freeing, when only `wanted` was used.
bool growth_gives_back(const thimble_context *context, uint64_t held, uint64_t wanted);
// Waits until the GPU, if there is one, has finished with the context's memory.
thimble_status growth_wait(thimble_context *context, CudaStream stream, thimble_error *error);

#endif
