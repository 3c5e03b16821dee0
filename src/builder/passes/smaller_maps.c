#include "builder/passes/smaller_maps.h"

#include "builder/ir/node.h"

enum {
    SHORTEST_SIDE = 32
};

// A tensor with some of a map's axes, and the indices that lead from each to the other.
typedef struct Part {
    Shape shape;
    const Expr *from_part[MAX_AXES];
    const Expr *from_map[MAX_RANK];
} Part;

static Part part_over(const Node *map, uint32_t axes) {
    Part part = {0};
    for (; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        part.shape.dims[part.shape.rank] = map->extents[axis];
        part.from_part[axis] = expr_index(part.shape.rank, map->extents[axis]);
        part.from_map[part.shape.rank++] = node_index(map, axis);
    }
    return part;
}

// Stores `value`, and has the map read it back.
static void store_part(Node *map, const Part *part, const Expr *value, thimble_type type,
                       NodeList *nodes) {
    const Tensor *output = map->outputs[0];
    Tensor *tensor = graph_tensor(output->graph, type, &part->shape);
    tensor->name = output->name;
    tensor->keeps_fp32 = output->keeps_fp32;
    tensor->lasts_one_round = output->lasts_one_round;
    Node *node = graph_map_node(tensor, expr_substitute(value, part->from_part, MAX_AXES));
    node->repeat = map->repeat;
    node->origins = map->origins;
    LIST_PUSH(output->graph->work, *nodes, node);
    map->values[0] = expr_replace(map->values[0], value, expr_load(tensor, part->from_map));
}

// ---- Diagonals ----

static bool is_long_side(const Node *map, int axis) {
    const Expr *extent = map->extents[axis];
    return map->values[0]->axes >> axis & 1 && extent->min >= 0 && extent->max >= SHORTEST_SIDE;
}

// Integers are canonical, so a step along a diagonal cancels and gives the same expression.
static bool is_steady_on_diagonals(const Node *map, int row, int column) {
    const Expr *step = expr_index(MAX_AXES, map->extents[row]);
    const Expr *indices[MAX_AXES] = {0};
    indices[row] = expr_add(node_index(map, row), step);
    indices[column] = expr_add(node_index(map, column), step);
    return expr_substitute(map->values[0], indices, MAX_AXES) == map->values[0];
}

static void store_diagonals(Node *map, int row, int column, NodeList *nodes) {
    Part part = part_over(map, map->values[0]->axes & ~(1U << row | 1U << column));
    const Expr *last_row = expr_plus(map->extents[row], -1);
    const Expr *zero = expr_integer(last_row->graph, 0);
    const Expr *has_elements = expr_less(zero, expr_min(map->extents[row], map->extents[column]));
    const Expr *diagonals = expr_max(expr_add(last_row, map->extents[column]), zero);
    const Expr *count = expr_select(has_elements, diagonals, zero);
    // Each diagonal is computed where it enters the matrix, so the indices stay in range.
    const Expr *gap = expr_subtract(expr_index(part.shape.rank, count), last_row);
    part.from_part[row] = expr_max(expr_times(gap, -1), zero);
    part.from_part[column] = expr_max(gap, zero);
    part.shape.dims[part.shape.rank] = count;
    part.from_map[part.shape.rank++] =
        expr_add(expr_subtract(node_index(map, column), node_index(map, row)), last_row);
    store_part(map, &part, map->values[0], map->outputs[0]->type, nodes);
}

NodeList split_off_diagonals(Node *map) {
    NodeList nodes = {0};
    for (int row = 0; row < map->axis_count; row++) {
        for (int column = row + 1; is_long_side(map, row) && column < map->axis_count; column++) {
            if (is_long_side(map, column) && is_steady_on_diagonals(map, row, column)) {
                store_diagonals(map, row, column, &nodes);
                return nodes;
            }
        }
    }
    return nodes;
}

// ---- Invariants ----

// The last of the map's parts that is worth storing, which is within no other. NULL if none is.
static const Expr *largest_invariant(const Node *map) {
    uint32_t last_two = (3U << map->axis_count) >> 2;
    ExprList parts = {0};
    expr_collect(map->values[0], &parts);
    for (int i = parts.count - 1; i >= 0; i--) {
        const Expr *part = parts.items[i];
        // A stored integer would lose the bounds that indices rely on.
        bool can_store = part->type == VALUE_FLOAT || (part->min == 0 && part->max == 1);
        const Expr *copies = node_extent_product(map, last_two & ~part->axes);
        if (can_store && !part->tensor && part->contents & HAS_LOAD &&
            copies->max >= SHORTEST_SIDE) {
            return part;
        }
    }
    return NULL;
}

NodeList split_off_invariants(Node *map) {
    NodeList nodes = {0};
    for (const Expr *value = largest_invariant(map); value; value = largest_invariant(map)) {
        Part part = part_over(map, value->axes);
        store_part(map, &part, value, value->type == VALUE_FLOAT ? THIMBLE_FLOAT32 : THIMBLE_BOOL,
                   &nodes);
    }
    return nodes;
}
