#include "builder/targets/cuda/maps/split_reduction.h"

#include "builder/ir/node.h"

// The axes of the first map. Its outputs are [slice, row].
enum {
    SLICE_AXIS,
    ROW_AXIS,
    TERM_AXIS,
    PARTIAL_AXES
};

const int *slices_loop_order(bool rows_are_innermost) {
    static const int orders[][PARTIAL_AXES] = {{SLICE_AXIS, ROW_AXIS, TERM_AXIS},
                                               {SLICE_AXIS, TERM_AXIS, ROW_AXIS}};
    return orders[rows_are_innermost];
}

// Returns none if they are nested, or too many for one node.
static ExprList find_reductions(const Node *map) {
    ExprList parts = {0};
    for (int i = 0; i < map->output_count; i++) {
        expr_collect(map->values[i], &parts);
    }
    int count = 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (operation_is_reduction(part->op)) {
            if (part->arguments[0]->contents & HAS_REDUCTION || count == MAX_MAP_OUTPUTS) {
                return (ExprList){0};
            }
            parts.items[count++] = part;
        }
    }
    parts.count = count;
    return parts;
}

static thimble_type storage_for(ValueType type) {
    static const thimble_type types[] = {[VALUE_INTEGER] = THIMBLE_INT64,
                                         [VALUE_FLOAT] = THIMBLE_FLOAT32,
                                         [VALUE_DOUBLE] = THIMBLE_FLOAT64};
    return types[type];
}

static void make_partial(const AxisGroup *terms, const AxisGroup *rows, const Slicing *slicing,
                         const ExprList *reductions, Node *partial) {
    const Node *map = terms->node;
    Graph *graph = map->outputs[0]->graph;
    const Expr *per_slice = expr_ceil_divide(group_size(terms), slicing->slices);
    AxisGroup each_term = *terms;
    AxisGroup each_row = *rows;
    each_term.lanes = 1;
    each_row.lanes = 1;
    const Expr *row_count = group_size(&each_row);
    if (slicing->most_rows > 0) {
        row_count = expr_min(row_count, expr_integer(graph, slicing->most_rows));
    }
    *partial = (Node){.kind = NODE_MAP,
                      .axis_count = PARTIAL_AXES,
                      .extents = {slicing->slices, row_count, expr_times(per_slice, terms->lanes)},
                      .reduced = 1U << TERM_AXIS,
                      .output_count = reductions->count};

    const Expr *position =
        expr_add(expr_multiply(node_index(partial, SLICE_AXIS), partial->extents[TERM_AXIS]),
                 node_index(partial, TERM_AXIS));
    const Expr *exists = expr_less(position, group_size(&each_term));
    const Expr *indices[MAX_AXES];
    start_indices(map, indices);
    move_indices(&each_row, node_index(partial, ROW_AXIS), NULL, indices);
    move_indices(&each_term, position, NULL, indices);

    Shape shape = {2, {partial->extents[SLICE_AXIS], partial->extents[ROW_AXIS]}};
    for (int i = 0; i < reductions->count; i++) {
        const Expr *reduction = reductions->items[i];
        const Expr *term = expr_substitute(reduction->arguments[0], indices, map->axis_count);
        term = expr_select(exists, expr_guard_loads(term, exists, position->axes),
                           reduction_start(reduction));
        partial->values[i] = expr_reduce(reduction->op, term);
        partial->outputs[i] = graph_tensor(graph, storage_for(reduction->type), &shape);
    }
}

static const Expr *row_number(const AxisGroup *rows) {
    const Expr *number = expr_integer(rows->node->outputs[0]->graph, 0);
    for (int i = 0; i < rows->count; i++) {
        Window window = node_window(rows->node, rows->axes[i]);
        const Expr *step = expr_subtract(node_index(rows->node, rows->axes[i]), window.begin);
        number = expr_add(expr_multiply(number, window.extent), step);
    }
    return number;
}

bool split_reduction(const AxisGroup *terms, const AxisGroup *rows, const Slicing *slicing,
                     Node *partial, Node *finish) {
    const Node *map = terms->node;
    bool may_split = slicing->slices->max > 1 && node_shrinks(map) && !map->saves_scratch;
    ExprList reductions = may_split ? find_reductions(map) : (ExprList){0};
    if (reductions.count == 0) {
        return false;
    }
    make_partial(terms, rows, slicing, &reductions, partial);

    Graph *graph = map->outputs[0]->graph;
    int slice_axis = terms->axes[0];
    *finish = *map;
    for (int i = 0; i < terms->count; i++) {
        finish->extents[terms->axes[i]] = i == 0 ? slicing->slices : expr_integer(graph, 1);
    }
    const Expr *indices[] = {node_index(finish, slice_axis), row_number(rows)};
    for (int i = 0; i < reductions.count; i++) {
        const Expr *joined =
            expr_reduce(reductions.items[i]->op, expr_load(partial->outputs[i], indices));
        for (int output = 0; output < map->output_count; output++) {
            finish->values[output] =
                expr_replace(finish->values[output], reductions.items[i], joined);
        }
    }
    return true;
}
