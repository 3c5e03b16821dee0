// A recurrent layer, as its node describes it.
#ifndef THIMBLE_BUILDER_ONNX_OPS_RECURRENT_H
#define THIMBLE_BUILDER_ONNX_OPS_RECURRENT_H

#include "builder/onnx/ops/shared.h"
#include "format/algorithm.h"

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES
};

typedef enum ActivationKind {
    RELU,
    TANH,
    SIGMOID,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS
} ActivationKind;

typedef struct Activation {
    const char *name;
    ActivationKind kind;
    int parameter_count;
    double alpha;
    double beta;
} Activation;

typedef struct Recurrent {
    const Call *call; // whose inputs have the right shapes
    RecurrentCell cell;
    int direction_count;
    bool is_reversed;
    const Expr *units;
    const Expr *steps;
    const Expr *batch;
    int activation_count; // of each direction
    const Activation *activations;
} Recurrent;

// With layout 1 the batch comes first, in the input and in the states.
static inline bool is_batch_first(const Call *call) {
    return flag_attribute(call, "layout", false);
}

// Gives those of the three results that the node wants, with a product and maps for each step.
void recur_step_by_step(const Recurrent *recurrent, Tensor **results);

#endif
