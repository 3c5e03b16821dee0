#include "group.h"

typedef struct Use {
    bool is_read_inside;
    bool is_read_outside;
} Use;

static void sort_values(int number, const Use *uses, NodeGroup *group) {
    const OfferedGraph *graph = group->graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        OfferedValue *value = &graph->values[i];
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

thimble_status group_collect(const OfferedGraph *graph, int number, NodeGroup *group,
                             thimble_error *error) {
    *group = (NodeGroup){.graph = graph};
    Use *uses = NULL;
    TAKE(&group->pile, uses, graph->value_count);
    TAKE(&group->pile, group->nodes, graph->node_count);
    TAKE(&group->pile, group->inputs.items, graph->value_count);
    TAKE(&group->pile, group->constants.items, graph->value_count);
    TAKE(&group->pile, group->outputs.items, graph->value_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        OfferedNode *node = &graph->nodes[i];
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

// ---- As Thimble's graph ----

static thimble_status list_names(Pile *pile, const Values *values, const char *const **names,
                                 thimble_error *error) {
    const char **list = NULL;
    TAKE(pile, list, values->count);
    for (size_t i = 0; i < values->count; i++) {
        list[i] = values->items[i] ? values->items[i]->port.name : "";
    }
    *names = list;
    return THIMBLE_OK;
}

static thimble_status add_node(Pile *pile, const OfferedNode *node, thimble_graph *made,
                               thimble_error *error) {
    thimble_node added = {.op_type = node->operator_name,
                          .input_count = (int)node->inputs.count,
                          .output_count = (int)node->outputs.count,
                          .attribute_count = (int)node->attribute_count,
                          .attributes = node->attributes,
                          .name = node->name,
                          .domain = node->domain};
    TRY(list_names(pile, &node->inputs, &added.inputs, error));
    TRY(list_names(pile, &node->outputs, &added.outputs, error));
    return thimble_graph_add_node(made, &added, error);
}

static thimble_status fill_graph(NodeGroup *group, thimble_graph *made, thimble_error *error) {
    for (size_t i = 0; i < group->inputs.count; i++) {
        TRY(thimble_graph_add_input(made, &group->inputs.items[i]->port, error));
    }
    for (size_t i = 0; i < group->constants.count; i++) {
        const OfferedValue *constant = group->constants.items[i];
        const OrtValue *value = NULL;
        thimble_tensor tensor;
        ASK(ValueInfo_GetInitializerValue(constant->info, &value));
        TRY(view_tensor(value, &tensor, error));
        TRY(thimble_graph_borrow_constant(made, constant->port.name, &tensor, error));
    }
    for (size_t i = 0; i < group->node_count; i++) {
        TRY(add_node(&group->pile, group->nodes[i], made, error));
    }
    for (size_t i = 0; i < group->outputs.count; i++) {
        TRY(thimble_graph_add_output(made, &group->outputs.items[i]->port, error));
    }
    return THIMBLE_OK;
}

thimble_status group_create_builder(NodeGroup *group, const thimble_builder_options *options,
                                    thimble_builder **builder, thimble_error *error) {
    thimble_graph *made = NULL;
    TRY(thimble_graph_create((int)group->graph->opset, options, &made, error));
    thimble_status status = fill_graph(group, made, error);
    if (status == THIMBLE_OK) {
        status = thimble_builder_create_from_graph(made, builder, error);
    }
    thimble_graph_destroy(made);
    return status;
}
