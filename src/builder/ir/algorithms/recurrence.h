// All the steps of a recurrent layer, in both directions.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_RECURRENCE_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_RECURRENCE_H

#include "builder/ir/algorithms/algorithm.h"

// ALGORITHM_RECURRENCE describes the tensors. These may have any 16-bit or 32-bit floats.
typedef struct Recurrence {
    RecurrentCell cell;
    bool is_reversed;
    Operation activations[3];
    Tensor *inputs[RECURRENCE_INPUTS]; // the weights are constant
} Recurrence;

// Gives the sequence, the last hidden state and the last cell state.
void graph_recurrence(const Recurrence *recurrence, Tensor **results);

#endif
