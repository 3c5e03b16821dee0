// Lowering something once for each outcome of a condition, and merging the results.
//
// Results that no one tensor can hold stay apart, as a choice. A node that reads one is lowered for
// each side in turn, so the two ways through the model last until they agree again.
#ifndef THIMBLE_BUILDER_ONNX_VALUES_CHOICE_H
#define THIMBLE_BUILDER_ONNX_VALUES_CHOICE_H

#include "builder/onnx/values/compound.h"

typedef struct Fork {
    const Expr *condition; // a size
    int count;             // of the results, any of which may be NULL
    Tensor **(*lower)(void *user, bool side);
    void *user;
    // A side that is invalid fails only the runs that take it. With this, so does one that Thimble
    // cannot run.
    bool is_lenient;
} Fork;

Tensor **lower_fork(const Fork *fork);

// Both values must have been computed on their own sides of the condition, or before it.
Tensor *merge_values(const Expr *condition, Tensor *if_true, Tensor *if_false);
// The value, past any choices that the open branches have made. It may be NULL.
Tensor *settled_value(Tensor *value);

typedef Tensor *ValueFunction(Tensor *value, void *user);
// Applies a function to each side of a choice, or to a value that is none.
Tensor *for_each_side(Tensor *value, ValueFunction *function, void *user);
// Whether it, or any side of it, is of this kind.
bool value_may_be(const Tensor *value, CompoundKind kind);

// Adds a value as the graph's next output. If its rank varies, so does the output's.
Tensor *output_of_value(Graph *graph, const char *name, Tensor *value);

#endif
