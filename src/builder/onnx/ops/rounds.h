// Writing a loop out round by round, and the limit on lowering anything more than once.
#ifndef THIMBLE_BUILDER_ONNX_OPS_ROUNDS_H
#define THIMBLE_BUILDER_ONNX_OPS_ROUNDS_H

#include "builder/ir/control.h"
#include "builder/onnx/formula.h"

// ---- Written out ----

bool is_better_unrolled(const Expr *count);
Tensor *stack_steps(const Call *call, TensorList steps, int axis);

// ---- Lowering a body more than once ----
//
// Loops inside one another multiply, and so do the attempts to lower them. A small file could keep
// the builder busy for hours, so written-out rounds and failed attempts share one ration.

// Where a piece of such work began.
typedef struct Meter {
    int64_t effort;
    int64_t loop_effort;
} Meter;

Meter start_meter(const Graph *graph);
// Charges all that was done since the meter started, and refuses if that spends the ration.
void pay_for_rounds(const Call *call, Meter meter);
bool has_ration_left(const Graph *graph);
// Calls `lower`. If that fails, undoes it and returns the status, with the message in work_error.
thimble_status try_lowering(Graph *graph, void (*lower)(void *argument), void *argument);

#endif
