// States: tensors that a context keeps from run to run, in place of an input and an output.
//
// The passes see two frozen tensors with no producer, and one frozen map whose output is a slice of
// the second. That map comes before all readers of the second, and changes nothing of the first.
#ifndef THIMBLE_BUILDER_IR_STATE_H
#define THIMBLE_BUILDER_IR_STATE_H

#include "builder/ir/graph.h"
#include "format/plan.h"

typedef struct State {
    Tensor *past;    // as the run finds it
    Tensor *present; // as the run leaves it
    // The axis whose size changes from run to run, or NO_STATE_AXIS. Both tensors are stored with
    // room for `capacity` on it, so their strides are constant.
    int axis;
    int64_t capacity;
    const Expr *length; // the past's size on that axis: a symbol that is set before each run
    // The present begins with the past, in the same memory, and the map writes only the new rows.
    // Otherwise it has memory of its own, which is copied over the past once the run has succeeded.
    bool is_appended;
    Tensor *holder; // the length, as a scalar for a GPU's kernels

    // In the context's block of states; see plan/state_table.h.
    uint64_t past_offset;
    uint64_t present_offset;
    uint64_t holder_offset;
} State;

// Adds a state of this shape, and returns its past. `length` is NULL if there is no such axis.
Tensor *graph_state(Graph *graph, const char *name, thimble_type type, const thimble_shape *shape,
                    int axis, const Expr *length);
// Makes `value` what the state holds after the run.
void state_set_present(State *state, Tensor *value);
// The first tensor that this one is an unchanged copy of, or itself.
Tensor *tensor_original(Tensor *tensor);

#endif
