// Sizes that depend on data: a step of the run computes one, and the host reads it back.
#ifndef THIMBLE_RUNTIME_READ_SIZE_H
#define THIMBLE_RUNTIME_READ_SIZE_H

#include "runtime/executor.h"

bool program_reads_sizes(const PlanProgram *program);
// Takes the value that a STEP_READ_SIZE found in its operand.
thimble_status accept_read_size(const Launch *launch, int64_t value, thimble_error *error);

#endif
