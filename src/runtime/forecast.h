// The sizes that a run will read, where they follow from inputs whose values have a range and are
// on the host.
#ifndef THIMBLE_RUNTIME_FORECAST_H
#define THIMBLE_RUNTIME_FORECAST_H

#include "runtime/context.h"

// Any other axis has its bound. Fails if the run is sure to. The context is solved.
thimble_status forecast_shape(thimble_context *context, const PlanPort *output,
                              thimble_shape *shape, thimble_error *error);

#endif
