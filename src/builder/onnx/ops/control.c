// If, whose branches become repeats of 0 or 1 rounds. The rows of Loop and Scan are here too.
#include "builder/ir/control.h"
#include "builder/ir/branches.h"
#include "builder/onnx/ops/shared.h"

static Tensor **lower_branch(const Call *call, bool condition) {
    const OnnxGraph *branch = graph_attribute(call, condition ? "then_branch" : "else_branch");
    return lower_subgraph(call, branch, NULL, 0, call->output_count);
}

static Tensor *merge_results(const Call *call, const Expr *condition, Tensor *if_true,
                             Tensor *if_false) {
    if (if_true->type != if_false->type) {
        call_fail(call, "its branches give different types");
    }
    if (if_true->shape.rank != if_false->shape.rank) {
        known_integer(call, 0); // fails, and says how to make the condition known
        call_refuse(call, "its branches give different ranks");
    }
    return graph_merge(condition, if_true, if_false);
}

static void lower_if(Call *call) {
    Graph *graph = call->graph;
    const Expr *condition = graph_read_size(scalar_input(call, 0), expr_integer(graph, 1));
    if (expr_is_constant(condition)) {
        call->outputs = lower_branch(call, !expr_is(condition, 0));
        return;
    }
    graph_open_branch(graph, condition);
    Tensor **if_true = lower_branch(call, true);
    graph_close_repeat(graph);
    graph_open_branch(graph, expr_not(condition));
    Tensor **if_false = lower_branch(call, false);
    graph_close_repeat(graph);
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i, merge_results(call, condition, if_true[i], if_false[i]));
    }
}

static const Operator ROWS[] = {
    {"If", 1, lower_if, "bool", "else_branch then_branch",
     .limits = "Unless the condition is known while building, the branches give the same ranks."},
    {"Loop", 1, lower_loop, "integer? bool? any*", "body",
     .limits =
         "Scan outputs need a maximum number of steps. Carried values may change their shapes "
         "only if that number is known while building, and at most 1024; above 16, only if the "
         "change is certain for every input shape."},
    {"Scan", 8, lower_batched_scan, "integer? any any*", "body directions num_scan_inputs",
     .limits = "The batch size is fixed. No sequence_lens."},
    {"Scan", 9, lower_scan, "any any*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
};

const OperatorFamily CONTROL_OPERATORS = {"Control flow", ROWS, COUNT_OF(ROWS)};
