#include "builder/targets/cpu/dense.h"

#include "builder/ir/views.h"
#include "builder/targets/cpu/lower.h"

bool has_windows(const Node *node) {
    for (int axis = 0; axis < node->axis_count; axis++) {
        if (node->windows[axis].begin || node->windows[axis].extent) {
            return true;
        }
    }
    return false;
}

Tensor *dense_scratch(thimble_type type, const Shape *shape, Graph *graph) {
    Tensor *scratch = graph_tensor(graph, type, shape);
    scratch->lasts_one_round = true;
    return scratch;
}

Tensor *dense_copy(PlanBuilder *plan, thimble_type type, const Shape *shape, const Expr *value) {
    Tensor *copy = dense_scratch(type, shape, value->graph);
    lower_map(plan, graph_map_node(copy, expr_cast(value, type)));
    return copy;
}

void launch_dense(PlanBuilder *plan, const AlgorithmCall *call) {
    Work *work = call->outputs[0]->graph->work;
    OpaqueCall opaque = {.algorithm = call->algorithm, .name = call->algorithm->name};
    for (int i = 0; i < call->input_count; i++) {
        LIST_PUSH(work, opaque.inputs, call->inputs[i]);
    }
    for (int i = 0; i < call->argument_count; i++) {
        LIST_PUSH(work, opaque.arguments, call->arguments[i]);
    }
    lower_algorithm(plan, &(Node){.kind = NODE_OPAQUE,
                                  .opaque = &opaque,
                                  .output_count = 1,
                                  .outputs = {call->outputs[0]}});
}

void finish_dense(PlanBuilder *plan, const Node *node, const Expr *part, Tensor *result) {
    Node rest = *node;
    rest.kind = NODE_MAP;
    rest.left = NULL;
    rest.right = NULL;
    rest.reduced = 0;
    rest.axis_count = result->shape.rank;
    rest.values[0] = expr_replace(node->values[0], part, load_in_place(result));
    lower_map(plan, &rest);
}
