// What a context keeps from run to run. A run writes only beyond a state's length or beside it, and
// the state takes that over once the run has succeeded.
#ifndef THIMBLE_RUNTIME_STATE_H
#define THIMBLE_RUNTIME_STATE_H

#include "format/carver.h"
#include "format/plan.h"
#include "runtime/memory/account.h"

typedef struct States {
    Block block;
    int64_t *lengths;      // of each; a GPU's kernels read a copy at the start of the block
    int64_t *next_lengths; // if the run that has begun succeeds
    bool are_lost;         // the driver failed while they were being written
} States;

States states_carve(const Plan *plan, Carver *carver);

// These two need the CUDA context current, and the back end started.
thimble_status states_open(thimble_context *context, thimble_error *error);
void states_close(thimble_context *context);

// Gives the solved geometry the lengths, and fails if the run would not fit.
thimble_status states_begin_run(thimble_context *context, thimble_error *error);
// Follows a run that has finished and succeeded.
thimble_status states_end_run(thimble_context *context, thimble_error *error);
// Whether the host passes a length to some step, so that one CUDA graph cannot serve all lengths.
bool states_steer_launches(const thimble_context *context);

#endif
