// Where a map's result is needed both as floats and as bytes, such as a LayerNorm's that is also
// the residual stream, makes the bytes a second output of that map. That saves a launch.
#include "builder/ir/bytes.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

// The map whose result is all that the node quantises, element for element; or NULL.
static Node *quantized_map(const Node *node) {
    const Tensor *bytes = node->outputs[0];
    Quantizer quantizer;
    if (!is_pointwise_result(bytes) || !as_quantizer(node->values[0], &quantizer)) {
        return NULL;
    }
    ExprList loads = node_loads(node);
    Tensor *source = loads.count == 1 ? loads.items[0]->tensor : NULL;
    if (!source || source->is_constant || source->is_frozen || !source->producer ||
        !shape_equal(&source->shape, &bytes->shape) || loads.items[0] != load_in_place(source) ||
        node->values[0]->contents & HAS_REPEAT_INDEX) {
        return NULL;
    }
    Node *map = source->producer;
    bool has_room = map->kind == NODE_MAP && map->output_count == 1 && map->repeat == node->repeat;
    return has_room ? map : NULL;
}

void merge_quantizers(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Node *map = quantized_map(node);
        if (!map) {
            continue;
        }
        map->output_count = 2;
        map->outputs[1] = node->outputs[0];
        map->values[1] =
            expr_replace(node->values[0], load_in_place(map->outputs[0]), map->values[0]);
        map->outputs[1]->producer = map;
        node_add_origins(map, node);
    }
}
