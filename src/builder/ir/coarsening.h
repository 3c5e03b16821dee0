// Rounds floats to fewer digits than they have, to show how a model answers to rounding.
#ifndef THIMBLE_BUILDER_IR_COARSENING_H
#define THIMBLE_BUILDER_IR_COARSENING_H

#include <stddef.h>

// A zeroed one leaves floats as they are.
typedef struct Coarsening {
    int bits; // significant ones
    int seed; // shifts the grid
} Coarsening;

// Equal values stay equal and a second rounding changes nothing, so a maximum still equals its
// element. Whole numbers, such as sizes and masks, are exact and stay so.
void coarsen(Coarsening coarsening, float *values, size_t count);

#endif
