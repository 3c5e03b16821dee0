// A context's slots for checks. They are host memory that the GPU can write, so a run that passes
// its checks copies nothing, and the host can look at any time.
#ifndef THIMBLE_RUNTIME_CUDA_CHECK_SLOTS_H
#define THIMBLE_RUNTIME_CUDA_CHECK_SLOTS_H

#include "runtime/context.h"

// The second follows even a failure.
thimble_status map_check_slots(thimble_context *context, thimble_error *error);
void unmap_check_slots(thimble_context *context);

#endif
