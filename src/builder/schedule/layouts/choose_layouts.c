// Orders each tensor's axes in memory. Convolutions read and write channels-last, matmuls
// row-major, and a map follows the largest thing that it reads. Inputs, outputs and constants stay
// row-major. A matmul whose heads are joined next stores them side by side, so that takes no copy.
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

// Orders the outer axes as the only reader, a view, walks them.
static void follow_view(Tensor *output, const NodeList *readers) {
    const Node *view = readers->count == 1 ? readers->items[0] : NULL;
    const Expr *load = view && view->kind == NODE_MAP ? view->values[0] : NULL;
    int rank = output->shape.rank;
    if (!load || load->op != OP_LOAD || load->tensor != output || rank < 3 ||
        load->arguments[rank]->axes != 1U << (view->axis_count - 1)) {
        return;
    }
    for (int axis = 1; axis < rank - 1; axis++) {
        uint32_t walkers = load->arguments[1 + axis]->axes;
        int place = axis;
        while (place > 0 && walkers &&
               load->arguments[1 + output->order[place - 1]]->axes > walkers) {
            output->order[place] = output->order[place - 1];
            output->order[--place] = axis;
        }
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
        } else if (node->kind == NODE_MATMUL && !value_is_constant(node->right)) {
            follow_view(output, &readers[output->id]);
        }
    }
}
