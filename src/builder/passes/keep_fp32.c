// Marks what the caller's patterns keep out of float16: all that a matching step reads and stores.
// It follows the fusion of epilogues, so naming a convolution also keeps the result of its Relu.
#include "base/text.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"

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

void check_fp32_patterns(Graph *graph) {
    for (int k = 0; k < graph->fp32_patterns.count; k++) {
        const char *pattern = graph->fp32_patterns.items[k];
        bool is_used = false;
        for (int i = 0; i < graph->nodes.count && !is_used; i++) {
            is_used = matches(graph->nodes.items[i], pattern);
        }
        if (!is_used) {
            graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                       "\"%s\" matches no node that is computed at run time; a pattern covers a "
                       "whole name, as in '*norm*', and `thimble inspect --json` lists the nodes",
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

void keep_fp32(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        bool is_named = false;
        for (int k = 0; k < graph->fp32_patterns.count; k++) {
            is_named |= matches(node, graph->fp32_patterns.items[k]);
        }
        if (!is_named) {
            continue;
        }
        node->outputs[0]->keeps_fp32 = true;
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            inputs.items[k]->keeps_fp32 = true;
        }
    }
}
