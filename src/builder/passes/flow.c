#include "builder/passes/flow.h"

#include "base/element.h"
#include "builder/ir/expr_map.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

enum {
    FEWEST_LAYER_CHANNELS = 8,
    MOST_LOADS_BEHIND = 4
};

// As the triangle with which exporters write a cumulative sum.
static bool has_unit_weights(const Expr *operand) {
    Tensor *weights = operand->tensor;
    return weights && weights->is_constant && constant_magnitude(weights) == 1;
}

bool is_layer(const Node *node) {
    if (!node->left || has_unit_weights(node->left) || has_unit_weights(node->right)) {
        return false;
    }
    return node->kind == NODE_CONV
               ? node->conv.input.dims[1]->max > 1
               : node->extents[node->axis_count - 1]->max >= FEWEST_LAYER_CHANNELS;
}

bool is_bounded(Operation op) {
    return op == OP_SIGMOID || op == OP_TANH || op == OP_ERF || op == OP_SIN || op == OP_COS;
}

static void collect_sources(const Expr *part, FlowRule rule, ExprMap *seen, ExprList *sources) {
    if (part->type == VALUE_INTEGER || expr_map_find(seen, part)) {
        return;
    }
    expr_map_put(seen, part);
    if (part->tensor || part->op == OP_ACCUMULATOR) {
        LIST_PUSH(part->graph->work, *sources, part);
        return;
    }
    for (int k = 0; k < part->argument_count; k++) {
        if (rule(part, k)) {
            collect_sources(part->arguments[k], rule, seen, sources);
        }
    }
}

ExprList value_sources(const Expr *value, FlowRule rule) {
    ExprMap seen = {0};
    ExprList sources = {0};
    collect_sources(value, rule, &seen, &sources);
    return sources;
}

static void add_sources(const Node *node, const Expr *value, FlowRule rule, TensorList *tensors) {
    ExprList sources = value_sources(value, rule);
    for (int i = 0; i < sources.count; i++) {
        if (sources.items[i]->tensor) {
            LIST_PUSH(value->graph->work, *tensors, sources.items[i]->tensor);
        } else if (node->left && !is_layer(node)) {
            add_sources(node, node->left, rule, tensors);
            add_sources(node, node->right, rule, tensors);
        }
    }
}

TensorList node_sources(const Node *node, const Expr *value, FlowRule rule) {
    TensorList tensors = {0};
    add_sources(node, value, rule, &tensors);
    return tensors;
}

const Expr *computation_of(const Expr *value) {
    for (int i = 0; i < MOST_LOADS_BEHIND && value->tensor && value->tensor->producer; i++) {
        value = value->tensor->producer->values[0];
    }
    return value;
}

Flow find_flow(Graph *graph, FlowRule rule) {
    Work *work = graph->work;
    size_t count = (size_t)graph->tensor_count;
    Flow flow = {graph, WORK_NEW(work, TensorList, count), WORK_NEW(work, TensorList, count)};
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        // Whatever an opaque node reads may be in each of its results.
        TensorList sources =
            node->opaque ? node_inputs(node) : node_sources(node, node->values[0], rule);
        for (int output = 0; output < node->output_count; output++) {
            Tensor *result = tensor_storage(node->outputs[output]);
            for (int k = 0; k < sources.count && type_is_float(result->type); k++) {
                Tensor *source = tensor_storage(sources.items[k]);
                LIST_PUSH(work, flow.sources[result->id], source);
                LIST_PUSH(work, flow.results[source->id], result);
            }
        }
    }
    return flow;
}

bool *new_marks(Graph *graph) {
    return WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
}

void spread_marks(const Flow *flow, const TensorList *edges, bool *marks,
                  bool (*follows)(const Tensor *from, const Tensor *to, const bool *user),
                  const bool *user) {
    Work *work = flow->graph->work;
    const TensorList all = activations_of(flow->graph);
    TensorList pending = {0};
    for (int i = 0; i < all.count; i++) {
        if (marks[tensor_storage(all.items[i])->id]) {
            LIST_PUSH(work, pending, tensor_storage(all.items[i]));
        }
    }
    while (pending.count > 0) {
        const Tensor *from = pending.items[--pending.count];
        for (int k = 0; k < edges[from->id].count; k++) {
            Tensor *to = edges[from->id].items[k];
            if (!marks[to->id] && (!follows || follows(from, to, user))) {
                marks[to->id] = true;
                LIST_PUSH(work, pending, to);
            }
        }
    }
}
