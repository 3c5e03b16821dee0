#include "builder/ir/verify.h"

#include "base/sanitizer.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/print.h"

#include <stdlib.h>

static const char *find_fault_in_value(const Node *node, int output) {
    const Expr *value = node->values[output];
    // A ring's older rows are copied in by a node of their own.
    if (node->outputs[output]->producer != node && !node->outputs[output]->ring) {
        return "its output has another producer";
    }
    if (value->type != value_type_of(node->outputs[output]->type)) {
        return "its value and its output differ in type";
    }
    if (value->axes >> node->axis_count) {
        return "an index is outside its domain";
    }
    if (node->kind == NODE_MAP && value->contents & HAS_ACCUMULATOR) {
        return "a map has an accumulator";
    }
    if (node->kind != NODE_MAP && value->contents & HAS_REDUCTION) {
        return "an epilogue has a reduction";
    }
    if (node_shrinks(node) && expr_varies(value, node->reduced)) {
        return "its value varies along a reduced axis";
    }
    return NULL;
}

static const char *find_fault(const Node *node, const bool *is_computed) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        const Tensor *input = tensor_storage(inputs.items[i]);
        // A ring may hold what an earlier round wrote.
        if (!input->is_constant && input->input_index < 0 && !input->ring && !input->state &&
            !is_computed[input->id]) {
            return "it reads a tensor before that is computed";
        }
    }
    if (node->left && node->left->type != node->right->type) {
        return "its operands differ in type";
    }
    const char *fault = NULL;
    for (int i = 0; i < node->output_count && !fault; i++) {
        fault = find_fault_in_value(node, i);
    }
    return fault;
}

void verify_graph(Graph *graph, const char *stage) {
    bool *is_computed = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        const char *fault = find_fault(node, is_computed);
        if (fault) {
            work_fail(graph->work, THIMBLE_ERROR_INTERNAL,
                      "internal error after %s: the node for \"%s\" is wrong, because %s: %s",
                      stage, node->outputs[0]->name, fault, node_to_string(node));
        }
        for (int k = 0; k < node->output_count; k++) {
            is_computed[tensor_storage(node->outputs[k])->id] = true;
        }
    }
}

void verify_graph_in_tests(Graph *graph, const char *stage) {
    if (HAS_ADDRESS_SANITIZER || getenv("THIMBLE_VERIFY_GRAPH")) {
        verify_graph(graph, stage);
    }
}
