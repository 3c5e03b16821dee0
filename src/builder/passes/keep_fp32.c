// Marks what the caller keeps out of float16 or INT8, by patterns or by a node's own precision: all
// that such a step reads and stores.
// It follows the fusion of epilogues, so naming a convolution also keeps the result of its Relu.
#include "base/text.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

#include <string.h>

static bool matches(const Node *node, const char *pattern) {
    for (int i = 0; i < node->origins.count; i++) {
        // Names may have brackets, which in a pattern mean something else.
        const char *name = node->origins.items[i];
        if (strcmp(pattern, name) == 0 || matches_pattern(name, pattern)) {
            return true;
        }
    }
    return false;
}

static bool has_precision(const Graph *graph, const Node *node, thimble_precision precision) {
    for (int i = 0; i < node->origins.count; i++) {
        const char *name = node->origins.items[i];
        const thimble_precision *own = table_find(&graph->least_precisions, name, strlen(name));
        if (own && *own == precision) {
            return true;
        }
    }
    return false;
}

bool is_named_for_fp32(const Graph *graph, const Node *node) {
    for (int i = 0; i < graph->fp32_patterns.count; i++) {
        if (matches(node, graph->fp32_patterns.items[i])) {
            return true;
        }
    }
    return has_precision(graph, node, THIMBLE_PRECISION_FP32);
}

void check_fp32_patterns(Graph *graph) {
    for (int k = 0; k < graph->fp32_patterns.count; k++) {
        const char *pattern = graph->fp32_patterns.items[k];
        bool is_used = false;
        for (int i = 0; i < graph->nodes.count && !is_used; i++) {
            is_used = matches(graph->nodes.items[i], pattern);
        }
        if (!is_used) {
            graph_fail(
                graph, THIMBLE_ERROR_ARGUMENT,
                "\"%s\" matches no node that is computed at run time; a pattern covers a "
                "whole name, as in '*norm*', and the JSON of `thimble inspect` lists the nodes",
                pattern);
        }
    }
}

void keep_declared_fp32(Graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        // A cast or a view at the edge of an FP16 region computes nothing.
        bool computes = node->kind != NODE_MAP || !value_is_view(node->values[0]);
        if (!computes || node->outputs[0]->type != THIMBLE_FLOAT32) {
            continue;
        }
        node->outputs[0]->keeps_fp32 = true;
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            inputs.items[k]->keeps_fp32 |= inputs.items[k]->type == THIMBLE_FLOAT32;
        }
    }
}

static void keep(Tensor *tensor, bool is_fp32) {
    tensor->keeps_fp32 |= is_fp32;
    tensor->stays_float = true;
}

static void keep_inputs(const Node *node, bool is_fp32) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        keep(inputs.items[i], is_fp32);
    }
}

// A product still reads its views as tensors, and will later read what is behind them in place.
static void keep_viewed_tensors(const Node *node, bool is_fp32) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        const Tensor *input = inputs.items[i];
        if (!input->is_constant && is_pointwise_result(input) &&
            value_is_view(input->producer->values[0])) {
            keep_inputs(input->producer, is_fp32);
        }
    }
}

void keep_fp32(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        bool is_fp32 = is_named_for_fp32(graph, node);
        if (is_fp32 || has_precision(graph, node, THIMBLE_PRECISION_FP16)) {
            keep(node->outputs[0], is_fp32);
            keep_inputs(node, is_fp32);
            keep_viewed_tensors(node, is_fp32);
        }
    }
}
