// Judges each channel or row of a float tensor on its own scale, so that large ones hide no others.
// A slice is all the elements at one position of one axis.
#ifndef THIMBLE_CLI_INFERENCE_SLICES_H
#define THIMBLE_CLI_INFERENCE_SLICES_H

#include <thimble/runtime.h>

typedef struct JudgedSlices {
    thimble_tensor reference;
    double unit;                              // of the sums: the reference's largest magnitude
    struct SliceSums *sums[THIMBLE_MAX_RANK]; // NULL for an axis that is not judged
} JudgedSlices;

typedef struct JudgedSlice {
    int axis; // -1 for none
    int64_t index;
    double error;
    double tolerance;
    bool is_noise; // rounding alone moves it about as far
} JudgedSlice;

// The reference's data must outlast the slices. Returns false if there is no memory.
bool slices_open(JudgedSlices *slices, const thimble_tensor *reference, double largest);
void slices_close(JudgedSlices *slices);

// Both take tensors of the reference's type and shape. The second notes how far rounding alone
// moves each slice, which tells a dead channel or a sum that cancels from a wrong one.
void slices_compare(JudgedSlices *slices, const thimble_tensor *actual);
void slices_add_noise(JudgedSlices *slices, const thimble_tensor *rounded);

// The one that is furthest beyond its tolerance, or nearest to it. `resolution` is the least
// difference that the engine's storage can tell.
JudgedSlice worst_slice(const JudgedSlices *slices, double tolerance, double resolution);

#endif
