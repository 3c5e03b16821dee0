// A context's run on the GPU: copies in, kernels, copies out.
#ifndef THIMBLE_RUNTIME_CUDA_RUN_H
#define THIMBLE_RUNTIME_CUDA_RUN_H

#include "runtime/cuda/fetch.h"
#include "runtime/cuda/replay.h"

// A context's back-end state.
typedef struct CudaRunner {
    CudaStream stream;
    Replay replay;
    Staging staging;
    int64_t read_size;         // where one lands
    bool has_registered_slots; // see check_slots.c
    bool follows_kernel;       // the last step that was queued on its own was one
} CudaRunner;

// Queues whatever comes between the copies.
typedef thimble_status RunBody(thimble_context *context, const Job *job, CudaStream stream,
                               thimble_error *error);

// Queues the steps one by one.
thimble_status queue_plainly(thimble_context *context, CudaStream stream, thimble_error *error);
thimble_status queue_step(const Launch *launch, CudaStream stream, thimble_error *error);

// Orders the work after the arena's last, and waits for it unless the caller will.
thimble_status cuda_run_around(thimble_context *context, const Job *job, RunBody *body,
                               thimble_error *error);

JobFunction cuda_run;
// In timing.c.
JobFunction cuda_time_runs;
JobFunction cuda_time_steps;

#endif
