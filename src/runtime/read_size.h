// Sizes that a run computes. The host reads one back at once if the steps that follow depend on it.
// Any other stays on the GPU, and is *deferred*: the host hears of it once the run is over.
#ifndef THIMBLE_RUNTIME_READ_SIZE_H
#define THIMBLE_RUNTIME_READ_SIZE_H

#include "runtime/executor.h"

bool is_deferred_size(const PlanProgram *program, const PlanStep *step);
// Whether a run must wait for the host on its way.
bool program_reads_sizes(const PlanProgram *program);
// Whether a STEP_READ_SIZE may find this value.
thimble_status check_read_size(const Sizes *sizes, const PlanStep *step, int64_t value,
                               thimble_error *error);
// Sets the symbol of a STEP_READ_SIZE, if the value is within its bound and its constraints.
thimble_status accept_read_size(const Launch *launch, int64_t value, thimble_error *error);
// Sets the deferred sizes to those of the last run that has finished, up to one that does not fit.
thimble_status accept_deferred_sizes(thimble_context *context, thimble_error *error);

#endif
