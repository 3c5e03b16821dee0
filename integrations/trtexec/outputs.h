// Reports about a context's tensors.
#ifndef THIMBLE_TRTEXEC_OUTPUTS_H
#define THIMBLE_TRTEXEC_OUTPUTS_H

#include "bindings.h"

void print_bindings(const BoundContext *bound);
// --dumpOutput and --exportOutput.
thimble_status report_outputs(const BoundContext *bound, thimble_error *error);

#endif
