#include "builder/ir/opaque_call.h"

#include "builder/ir/layout.h"
#include "builder/ir/views.h"

#include <assert.h>

static_assert(THIMBLE_PLUGIN_MAX_OUTPUTS <= MAX_NODE_OUTPUTS, "a plugin's outputs fit in a node");

Tensor *plain_copy(Tensor *tensor) {
    Tensor *copy = graph_tensor(tensor->graph, tensor->type, &tensor->shape);
    copy->name = tensor->name;
    copy->is_plain = true;
    Node *map = graph_map_node(copy, load_in_place(tensor));
    LIST_PUSH(tensor->graph->work, tensor->graph->nodes, map);
    return copy;
}

// Fusion moves the producer into the copy where it can, and other readers keep their own layout.
static Tensor *plain_version_of(Tensor *tensor) {
    bool serves = !tensor || tensor->is_constant || tensor->is_plain || tensor->input_index >= 0;
    return serves ? tensor : plain_copy(tensor);
}

void graph_opaque_call(Graph *graph, OpaqueCall *call, Tensor *const *outputs, int output_count) {
    for (int i = 0; i < call->inputs.count; i++) {
        call->inputs.items[i] = plain_version_of(call->inputs.items[i]);
    }
    Node *node = graph_map_node(outputs[0], NULL);
    node->kind = NODE_OPAQUE;
    node->opaque = call;
    node->output_count = output_count;
    for (int i = 0; i < output_count; i++) {
        node->outputs[i] = outputs[i];
        node->values[i] = expr_number(graph, value_type_of(outputs[i]->type), 0);
        outputs[i]->producer = node;
        outputs[i]->is_plain = true;
    }
    LIST_PUSH(graph->work, graph->nodes, node);
}

Tensor *plain_operand(Tensor *tensor) {
    return tensor->is_constant
               ? pack_constant(tensor->graph, &tensor->shape, load_in_place(tensor), tensor->type)
               : tensor;
}

void opaque_collect_loads(const OpaqueCall *call, ExprList *loads) {
    for (int i = 0; i < call->inputs.count; i++) {
        Tensor *input = call->inputs.items[i];
        if (input && !input->is_constant) {
            expr_collect_loads(load_in_place(input), loads);
        }
    }
}
