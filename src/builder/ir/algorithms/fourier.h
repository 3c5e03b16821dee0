// Discrete Fourier transforms of any length.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_FOURIER_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_FOURIER_H

#include "builder/ir/graph.h"

// The last axis of the signal and of the result has the parts of a number: 1 or 2.
typedef struct Fourier {
    Tensor *signal;
    int axis;
    Tensor *window;     // or NULL
    const Expr *frames; // NULL for one, with no axis of its own in the result
    const Expr *hop;
    const Expr *length; // of a whole signal and a whole spectrum
    bool is_inverse;
    bool is_one_sided; // the signal is real, so half of the spectrum says it all
} Fourier;

Tensor *graph_fourier(const Fourier *transform);
// A size that fourier_padded_length never exceeds, and that grows with the length.
const Expr *fourier_room(const Expr *length);

#endif
