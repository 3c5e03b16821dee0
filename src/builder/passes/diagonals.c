#include "builder/passes/diagonals.h"

#include "builder/ir/node.h"

enum {
    SHORTEST_SIDE = 32
};

static bool is_long_side(const Node *map, int axis) {
    const Expr *extent = map->extents[axis];
    return map->values[0]->axes >> axis & 1 && extent->min >= 1 && extent->max >= SHORTEST_SIDE;
}

// Integers are canonical, so a step along a diagonal cancels and gives the same expression.
static bool is_steady_on_diagonals(const Node *map, int row, int column) {
    const Expr *step = expr_index(MAX_AXES, map->extents[row]);
    const Expr *indices[MAX_AXES] = {0};
    indices[row] = expr_add(node_index(map, row), step);
    indices[column] = expr_add(node_index(map, column), step);
    return expr_substitute(map->values[0], indices, MAX_AXES) == map->values[0];
}

static Node *split_at(Node *map, int row, int column) {
    Tensor *output = map->outputs[0];
    Graph *graph = output->graph;
    const Expr *last_row = expr_plus(map->extents[row], -1);
    Shape shape = {0};
    const Expr *from_table[MAX_AXES] = {0};
    const Expr *from_map[MAX_RANK];
    for (int axis = 0; axis < map->axis_count; axis++) {
        if (axis != row && axis != column && map->values[0]->axes >> axis & 1) {
            shape.dims[shape.rank] = map->extents[axis];
            from_table[axis] = expr_index(shape.rank, map->extents[axis]);
            from_map[shape.rank++] = node_index(map, axis);
        }
    }
    shape.dims[shape.rank] = expr_add(last_row, map->extents[column]);
    // Each diagonal is computed where it enters the matrix, so the indices stay in range.
    const Expr *gap = expr_subtract(expr_index(shape.rank, shape.dims[shape.rank]), last_row);
    from_table[row] = expr_max(expr_times(gap, -1), expr_integer(graph, 0));
    from_table[column] = expr_max(gap, expr_integer(graph, 0));
    from_map[shape.rank++] =
        expr_add(expr_subtract(node_index(map, column), node_index(map, row)), last_row);

    Tensor *table = graph_tensor_like(output, &shape);
    table->lasts_one_round = output->lasts_one_round;
    Node *node = graph_map_node(table, expr_substitute(map->values[0], from_table, MAX_AXES));
    node->repeat = map->repeat;
    node->origins = map->origins;
    map->values[0] = expr_load(table, from_map);
    return node;
}

Node *split_off_diagonals(Node *map) {
    for (int row = 0; row < map->axis_count; row++) {
        for (int column = row + 1; is_long_side(map, row) && column < map->axis_count; column++) {
            if (is_long_side(map, column) && is_steady_on_diagonals(map, row, column)) {
                return split_at(map, row, column);
            }
        }
    }
    return NULL;
}
