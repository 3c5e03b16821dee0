// If, whose branches become repeats of 0 or 1 rounds. The rows of Loop and Scan are here too.
#include "builder/ir/control.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/values/choice.h"

static Tensor **lower_branch(void *user, bool condition) {
    const Call *call = user;
    const OnnxGraph *branch = graph_attribute(call, condition ? "then_branch" : "else_branch");
    return lower_subgraph(call, branch, NULL, 0, call->output_count);
}

static void lower_if(Call *call) {
    graph_attribute(call, "then_branch");
    graph_attribute(call, "else_branch");
    const Expr *condition = graph_read_size(scalar_input(call, 0), expr_integer(call->graph, 1));
    call->outputs = lower_fork(&(Fork){condition, call->output_count, lower_branch, call});
}

static const Operator ROWS[] = {
    {"If", 1, lower_if, "bool", "else_branch then_branch"},
    {"Loop", 1, lower_loop, "integer? bool? value*", "body",
     .limits = "After the first step a carried value keeps its rank, unless the number of steps is "
               "known while building and at most 1024."},
    {"Scan", 8, lower_batched_scan, "integer? any any*", "body directions num_scan_inputs"},
    {"Scan", 9, lower_scan, "any any*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
};

const OperatorFamily CONTROL_OPERATORS = {"Control flow", ROWS, COUNT_OF(ROWS)};
