// What differs between the CPU and CUDA. Except for `choose_target` and the two byte counts, the
// functions are called with the engine's CUDA context current, if it has one.
#ifndef THIMBLE_RUNTIME_BACKEND_H
#define THIMBLE_RUNTIME_BACKEND_H

#include "base/status.h"

// One call's worth of work on a context.
typedef struct Job {
    void *stream; // the caller's, or NULL
    bool is_capturing;
    int count; // of `milliseconds`
    double *milliseconds;
} Job;

typedef thimble_status JobFunction(thimble_context *context, const Job *job, thimble_error *error);

typedef struct Backend {
    thimble_location location; // of weights and activations

    // Checks what plan_check leaves to the back end, and sets the engine's target and code size.
    thimble_status (*choose_target)(thimble_engine *engine, const thimble_engine_options *options,
                                    thimble_error *error);

    // The size of the zeroed block that the back end gets in each engine, and in each context.
    size_t (*engine_bytes)(const thimble_engine *engine);
    size_t (*context_bytes)(const thimble_engine *engine, int threads);

    // Makes weights and code usable, once their blocks are allocated. `unload` follows even a
    // failure.
    thimble_status (*load)(const thimble_engine *engine, thimble_error *error);
    void (*unload)(const thimble_engine *engine);

    // `stop` follows even a failure.
    thimble_status (*start)(thimble_context *context, thimble_error *error);
    void (*stop)(thimble_context *context);
    // Drops whatever was cached for the context's shapes. May be NULL.
    void (*forget)(thimble_context *context);

    // These find the context's memory allocated, its addresses set and its arena locked.
    JobFunction *run;
    JobFunction *time_runs;
    JobFunction *time_steps;
} Backend;

extern const Backend CPU_BACKEND;
extern const Backend CUDA_BACKEND;

#endif
