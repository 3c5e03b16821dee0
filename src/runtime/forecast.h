// The sizes that a run will read, where they follow from the values of inputs on the host.
#ifndef THIMBLE_RUNTIME_FORECAST_H
#define THIMBLE_RUNTIME_FORECAST_H

#include "runtime/context.h"

// With THIMBLE_UNKNOWN on any other axis that depends on data. The context is solved.
thimble_shape forecast_shape(thimble_context *context, const PlanPort *output);

#endif
