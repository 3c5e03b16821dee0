// Drops the nodes that no output depends on. Other passes rely on this: they replace a node by
// giving its output a new producer, or by reading around it.
#include "builder/ir/checks.h"
#include "builder/ir/node.h"
#include "builder/passes/passes.h"

void remove_dead_nodes(Graph *graph, const Target *target) {
    (void)target;
    bool *is_needed = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->outputs.count; i++) {
        is_needed[graph->outputs.items[i]->id] = true;
    }
    NodeList *nodes = &graph->nodes;
    int first_kept = nodes->count;
    for (int i = nodes->count - 1; i >= 0; i--) {
        Node *node = nodes->items[i];
        const Check *check = node->outputs[0]->check;
        bool is_live = node->sets_symbol || node->outputs[0]->slice ||
                       (check && (!check->user || is_needed[check->user->id]));
        for (int k = 0; k < node->output_count; k++) {
            is_live |= is_needed[node->outputs[k]->id] && node->outputs[k]->producer == node;
        }
        if (!is_live) {
            continue;
        }
        nodes->items[--first_kept] = node;
        ExprList loads = node_loads(node);
        for (int k = 0; k < loads.count; k++) {
            is_needed[loads.items[k]->tensor->id] = true;
        }
    }
    nodes->count -= first_kept;
    for (int i = 0; i < nodes->count; i++) {
        nodes->items[i] = nodes->items[first_kept + i];
    }
}
