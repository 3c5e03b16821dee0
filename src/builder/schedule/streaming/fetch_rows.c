// A look-up in a large table becomes a list of row numbers, and a node that fetches those rows.
//
//     y = f(table[ids[i], j])  ->  n = ids[i];  r = table[n[i], j];  y = f(r[i, j])
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/schedule/rewrites.h"

enum {
    SMALLEST_TABLE_BYTES = 256 << 10
};

typedef struct Fetcher {
    const Node *reader;
    NodeList *nodes;
} Fetcher;

static Tensor *add_map(const Fetcher *fetcher, thimble_type type, const Shape *shape,
                       const Expr *value) {
    Tensor *output = graph_tensor(value->graph, type, shape);
    output->name = fetcher->reader->outputs[0]->name;
    Node *map = graph_map_node(output, value);
    map->repeat = fetcher->reader->repeat;
    LIST_PUSH(value->graph->work, *fetcher->nodes, map);
    return output;
}

static bool is_worth_fetching(const Node *reader, const Expr *load, uint32_t axes) {
    const Tensor *table = load->tensor;
    uint32_t contents = load->arguments[0]->contents | load->arguments[1]->contents;
    bool is_look_up = contents & HAS_LOAD && !(contents & HAS_REDUCTION);
    int fetched_rank = __builtin_popcount(axes) + table->shape.rank - 1;
    if (!is_look_up || budgeted_bytes(table) < SMALLEST_TABLE_BYTES || fetched_rank > MAX_RANK) {
        return false;
    }
    int64_t fetched_rows = budgeted_size(expr_over_all_rounds(node_extent_product(reader, axes)));
    return fetched_rows <= table->shape.dims[0]->max / 2;
}

static const Expr *read_fetched_rows(const Expr *load, void *user) {
    const Fetcher *fetcher = user;
    Tensor *table = load->op == OP_LOAD ? load->tensor : NULL;
    if (!table || !table->is_constant || table->shape.rank < 2) {
        return load;
    }
    uint32_t axes = load->arguments[0]->axes | load->arguments[1]->axes;
    if (!is_worth_fetching(fetcher->reader, load, axes)) {
        return load;
    }

    Shape shape = {0};
    const Expr *from_list[MAX_AXES] = {0};
    const Expr *from_reader[MAX_RANK];
    for (; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        shape.dims[shape.rank] = fetcher->reader->extents[axis];
        from_list[axis] = expr_index(shape.rank, shape.dims[shape.rank]);
        from_reader[shape.rank++] = node_index(fetcher->reader, axis);
    }
    const Expr *number =
        expr_select(load->arguments[0], load->arguments[1], expr_integer(load->graph, -1));
    Tensor *numbers =
        add_map(fetcher, THIMBLE_INT64, &shape, expr_substitute(number, from_list, MAX_AXES));

    const Expr *in_table[MAX_RANK] = {load_in_place(numbers)};
    for (int axis = 1; axis < table->shape.rank; axis++) {
        shape.dims[shape.rank] = table->shape.dims[axis];
        in_table[axis] = expr_index(shape.rank, table->shape.dims[axis]);
        from_reader[shape.rank++] = load->arguments[1 + axis];
    }
    const Expr *exists = expr_in_range(in_table[0], table->shape.dims[0]);
    Tensor *rows = add_map(fetcher, table->type, &shape, expr_load_if(table, in_table, exists));
    rows->stored_type = table->stored_type;
    rows->producer->fetches_rows = true;
    return expr_load_if(rows, from_reader, load->arguments[0]);
}

void fetch_table_rows(Graph *graph) {
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind == NODE_MAP) {
            node_rewrite(node, read_fetched_rows, &(Fetcher){node, &nodes});
        }
        LIST_PUSH(graph->work, nodes, node);
    }
    graph->nodes = nodes;
}
