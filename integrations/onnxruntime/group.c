#include "group.h"

typedef struct Use {
    bool is_read_inside;
    bool is_read_outside;
} Use;

static void sort_values(int number, const Use *uses, Group *group) {
    const Graph *graph = group->graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        Value *value = &graph->values[i];
        Values *list = NULL;
        if (value->producer && value->producer->group == number) {
            list = uses[i].is_read_outside || value->is_graph_output ? &group->outputs : NULL;
        } else if (uses[i].is_read_inside) {
            list = value->is_constant ? &group->constants : &group->inputs;
        }
        if (list) {
            list->items[list->count++] = value;
        }
    }
}

thimble_status group_collect(const Graph *graph, int number, Group *group, thimble_error *error) {
    *group = (Group){.graph = graph};
    Use *uses = NULL;
    TAKE(&group->pile, uses, graph->value_count);
    TAKE(&group->pile, group->nodes, graph->node_count);
    TAKE(&group->pile, group->inputs.items, graph->value_count);
    TAKE(&group->pile, group->constants.items, graph->value_count);
    TAKE(&group->pile, group->outputs.items, graph->value_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        Node *node = &graph->nodes[i];
        bool is_inside = node->group == number;
        if (is_inside) {
            group->nodes[group->node_count++] = node;
        }
        for (size_t k = 0; k < node->inputs.count; k++) {
            if (node->inputs.items[k]) {
                Use *use = &uses[node->inputs.items[k] - graph->values];
                use->is_read_inside |= is_inside;
                use->is_read_outside |= !is_inside;
            }
        }
    }
    sort_values(number, uses, group);
    return THIMBLE_OK;
}
