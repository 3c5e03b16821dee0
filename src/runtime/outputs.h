// Where a run writes its outputs. One that has a bound gets its memory before the run, and any
// other just before its first step.
#ifndef THIMBLE_RUNTIME_OUTPUTS_H
#define THIMBLE_RUNTIME_OUTPUTS_H

#include "runtime/context.h"

// The bytes that a run may touch at a port. A caller's buffer may hold only the output's forecast.
uint64_t port_room(const thimble_context *context, size_t port);
// Asks the caller's allocators, and checks the caller's buffers, for all that have a bound.
thimble_status outputs_prepare(thimble_context *context, thimble_error *error);
// The same in a run for one that lacks it, which then has room for the sizes as they are. The
// context's own memory for it may be replaced, so `stream` is waited for.
thimble_status output_fit(thimble_context *context, uint32_t output, CudaStream stream,
                          thimble_error *error);
// Frees the context's own memory for those.
void outputs_release(thimble_context *context, thimble_location location);

#endif
