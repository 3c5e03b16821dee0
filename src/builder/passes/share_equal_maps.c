// Computes a map once where the model repeats it, as exporters do with a mask in every layer. A
// check that repeats an earlier one is dropped, since that one fails first.
#include "builder/ir/node.h"
#include "builder/passes/passes.h"

typedef struct MapKey {
    int value;
    int type;
    int rank;
    uint32_t reduced;
    int repeat;
    int is_check;
    int extents[MAX_AXES];
} MapKey;

static MapKey key_of(const Node *map) {
    MapKey key = {.value = map->values[0]->id,
                  .type = map->outputs[0]->type,
                  .rank = map->outputs[0]->shape.rank,
                  .reduced = map->reduced,
                  .repeat = map->repeat ? map->repeat->index->id : -1,
                  .is_check = map->outputs[0]->check != NULL};
    for (int axis = 0; axis < map->axis_count; axis++) {
        key.extents[axis] = 1 + map->extents[axis]->id; // 0 stands for no axis
    }
    return key;
}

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
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        node_rewrite(node, read_first_copy, (void *)first_copies);
        graph->nodes.items[kept++] = node;
        Tensor *output = node->outputs[0];
        if (node->kind != NODE_MAP || output->output_index >= 0 ||
            (output->is_frozen && !output->check)) {
            continue;
        }
        MapKey key = key_of(node);
        Tensor *first = table_find(&seen, &key, sizeof key);
        if (!first) {
            table_put(&seen, &key, sizeof key, output);
        } else if (output->check) {
            kept--;
        } else if (!is_named_for_fp32(graph, node)) { // its name would go with it
            first_copies[output->id] = first;
        }
    }
    graph->nodes.count = kept;
}
