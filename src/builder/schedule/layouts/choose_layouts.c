// Orders each tensor's axes in memory. Convolutions read and write channels-last, matmuls
// row-major, and a map follows the largest thing that it reads. Inputs, outputs and constants stay
// row-major.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/usage.h"
#include "builder/schedule/layouts/layouts.h"

static void inherit_order(const Node *map, Tensor *output) {
    const Expr *largest = largest_load(map);
    if (largest) {
        const Expr *offset = tensor_offset(largest->tensor, largest->arguments + 1);
        order_by_strides(offset, map->extents, output->shape.rank, output->order);
    }
}

// The node whose needs decide: the producer if it is a product, or else a product that reads it.
static NodeKind ruling_kind(const Node *producer, const NodeList *readers) {
    for (int i = 0; i < readers->count && producer->kind == NODE_MAP; i++) {
        if (is_operand_of(readers->items[i], producer->outputs[0])) {
            return readers->items[i]->kind;
        }
    }
    return producer->kind;
}

void choose_layouts(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = find_readers(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Tensor *output = node->outputs[0];
        if (leaves_engine(output) || output->is_frozen) {
            continue;
        }
        NodeKind kind = ruling_kind(node, &readers[output->id]);
        if (kind == NODE_CONV) {
            make_channels_last(output);
        } else if (kind == NODE_MAP) {
            inherit_order(node, output);
        }
    }
}
