// Runs an engine and the reference interpreter on the same inputs, and finds where they part.
#ifndef THIMBLE_CLI_INFERENCE_VERIFICATION_H
#define THIMBLE_CLI_INFERENCE_VERIFICATION_H

#include "inference/checked_output.h"
#include "inference/inference.h"
#include "inference/model.h"

// The first step of a fresh engine that is beyond the tolerance.
typedef struct Departure {
    bool is_found;
    bool overflows; // float16 cannot hold what it should have stored
    char tensor[512];
    char node[512]; // the last of the model's nodes that the step computes
    Difference difference;
    JudgedSlice slice; // if only that is beyond the tolerance; else its axis is -1
} Departure;

typedef struct Verification {
    const Options *options;
    Options run_options; // with the engine in place of the model, if one was given
    Inference inference;
    Model model;
    thimble_tensor *inputs; // one for each of the model's
    CheckedOutput *outputs; // one for each of the engine's
    int model_output_count;
    bool is_out_of_memory;
    bool matches;
    bool magnifies_rounding; // enough to explain every output that differs
    thimble_error overflow;  // with which a program's run fails, unless its status is OK
    Departure departure;
    thimble_error trace_problem; // why no departure could be looked for, unless its status is OK
} Verification;

// A mismatch is no failure. Close the verification even after one.
thimble_status verification_run(Verification *verification, const Options *options,
                                thimble_error *error);
void verification_close(Verification *verification);

#endif
