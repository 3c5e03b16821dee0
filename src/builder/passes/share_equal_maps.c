// Computes a map once where the model repeats it, as exporters do with a mask in every layer.
#include "builder/ir/node.h"
#include "builder/passes/passes.h"

typedef struct MapKey {
    int value;
    int type;
    int rank;
    uint32_t reduced;
    int repeat;
    int extents[MAX_AXES];
} MapKey;

static const Expr *read_first_copy(const Expr *part, void *user) {
    Tensor *const *first_copies = user;
    if (part->op != OP_LOAD || !first_copies[part->tensor->id]) {
        return part;
    }
    return expr_load_if(first_copies[part->tensor->id], part->arguments + 1, part->arguments[0]);
}

void share_equal_maps(Graph *graph, const Target *target) {
    (void)target;
    Tensor **first_copies = WORK_NEW(graph->work, Tensor *, (size_t)graph->tensor_count);
    Table seen = {graph->work};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        node_rewrite(node, read_first_copy, (void *)first_copies);
        Tensor *output = node->outputs[0];
        if (node->kind != NODE_MAP || output->output_index >= 0 || output->is_pinned) {
            continue;
        }
        MapKey key = {node->values[0]->id, output->type, output->shape.rank, node->reduced};
        key.repeat = node->repeat ? node->repeat->index->id : -1;
        for (int axis = 0; axis < node->axis_count; axis++) {
            key.extents[axis] = 1 + node->extents[axis]->id;
        }
        first_copies[output->id] = table_find(&seen, &key, sizeof key);
        if (!first_copies[output->id]) {
            table_put(&seen, &key, sizeof key, output);
        }
    }
}
