// Lets a convolution compute the map before it as it reads, such as a normalisation or a gate on
// each channel, where the target gains by that. The map's result is then never stored.
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static bool is_only_an_operand(const Node *conv, const Tensor *tensor, const NodeList *readers) {
    return readers[tensor->id].count == 1 && !value_reads(conv->values[0], tensor) &&
           !value_reads(conv->right, tensor) && !leaves_engine(tensor) && !tensor->is_frozen;
}

// A variable may have another value by the time that the convolution runs.
static bool reads_frozen(const Node *map) {
    TensorList inputs = node_inputs(map);
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->is_frozen) {
            return true;
        }
    }
    return false;
}

void absorb_input_maps(Graph *graph, const Target *target) {
    const NodeList *readers = find_readers(graph);
    for (int i = 0; target->gains_by_absorbing && i < graph->nodes.count; i++) {
        Node *conv = graph->nodes.items[i];
        const Tensor *input = conv->kind == NODE_CONV ? conv->left->tensor : NULL;
        if (!input || input->is_constant || !is_pointwise_result(input) ||
            !is_only_an_operand(conv, input, readers)) {
            continue;
        }
        const Node *map = input->producer;
        Node fused = *conv;
        fused.left = inline_load(conv->left);
        if (map->output_count == 1 && map->repeat == conv->repeat && !reads_frozen(map) &&
            is_within_fusion_limits(&fused) &&
            target->gains_by_absorbing(target, conv, fused.left)) {
            conv->left = fused.left;
            node_add_origins(conv, map);
        }
    }
}
