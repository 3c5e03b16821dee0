// The faults that only a run can find. Kernels set a check's slot, and these read it.
#ifndef THIMBLE_RUNTIME_CHECKS_H
#define THIMBLE_RUNTIME_CHECKS_H

#include "runtime/context.h"

// Looks without waiting, so a GPU may still be at work.
bool checks_have_failed(const thimble_context *context);
// Reports the first check that has failed, and clears them all. No kernel may be running.
thimble_status checks_report(thimble_context *context, thimble_error *error);

#endif
