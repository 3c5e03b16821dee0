// The verdict on one output: as a whole, slice by slice, and beside what rounding alone does to it.
#ifndef THIMBLE_CLI_INFERENCE_CHECKED_OUTPUT_H
#define THIMBLE_CLI_INFERENCE_CHECKED_OUTPUT_H

#include "files/host_tensor.h"
#include "inference/difference.h"
#include "inference/slices.h"

typedef struct CheckedOutput {
    double tolerance;
    double resolution; // see worst_slice
    bool is_in_model;
    HostTensor reference;
    Difference difference;
    JudgedSlices slices;
    JudgedSlice worst;
    Difference noise; // the furthest that a rounded reference has been
} CheckedOutput;

// The first two members are set already. Returns false if there is no memory.
bool check_output(CheckedOutput *output, const thimble_tensor *actual,
                  const thimble_tensor *reference);
// Judges it again, knowing what the interpreter gives when it rounds.
void add_output_noise(CheckedOutput *output, const thimble_tensor *rounded);
void release_checked_output(CheckedOutput *output);

bool output_matches(const CheckedOutput *output);
// Whether rounding alone has moved the reference about as far as the engine is from it.
bool differs_by_noise(const CheckedOutput *output);

#endif
