// Maps: chooses between the plain and the reducing kernel, and generates the plain one.
#include "base/element.h"
#include "builder/cuda/axes.h"
#include "builder/cuda/lower.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

enum {
    MOST_UNROLLED_TERMS = 64,
    ALWAYS_UNROLLED_TERMS = 32,
    BUSY_THREADS = 128 // for each multiprocessor; with fewer, short vectors finish sooner
};

static int choose_lanes(const Lowering *lowering, const AxisGroup *rows) {
    const Tensor *output = rows->node->outputs[0];
    const Expr *last = group_last_extent(rows);
    if (expr_is_constant(last) && last->max < MAX_LANES) {
        return (int)last->max;
    }
    int lanes = group_widest_lanes(rows, type_size(output->stored_type) <= 2 ? 8 : 4);
    int64_t points = expr_typical(group_size(rows));
    while (lanes > 2 &&
           points / lanes < (int64_t)BUSY_THREADS * lowering->device->multiprocessors) {
        lanes /= 2;
    }
    return lanes;
}

// Filling the padding of a short row turns several narrow stores into one whole one.
static void pad_row(StoreList *stores, const AxisGroup *rows) {
    const Store first = stores->items[0];
    const Tensor *output = first.tensor;
    const Expr *length = output->shape.dims[output->order[output->shape.rank - 1]];
    Graph *graph = output->graph;
    bool is_whole_row =
        expr_is(length, rows->lanes) &&
        stores->items[rows->lanes - 1].offset == expr_plus(first.offset, rows->lanes - 1) &&
        expr_is_multiple(first.offset, output->row_alignment);
    for (int lane = rows->lanes; is_whole_row && lane < output->row_alignment; lane++) {
        Store zero = {first.tensor, expr_plus(first.offset, lane),
                      expr_number(graph, first.value->type, 0)};
        LIST_PUSH(graph->work, *stores, zero);
    }
}

static void lower_plain_map(const Lowering *lowering, const Node *map, const char *role) {
    Graph *graph = lowering->graph;
    int order[MAX_AXES];
    node_loop_order(map, order);
    AxisGroup rows = axis_group(map, ~0U, order);
    rows.lanes = choose_lanes(lowering, &rows);
    const Expr *count = group_size(&rows);

    StoreList stores = {0};
    for (int output = 0; output < map->output_count; output++) {
        for (int lane = 0; lane < rows.lanes; lane++) {
            const Expr *indices[MAX_AXES];
            start_indices(map, indices);
            move_indices(&rows, expr_index(AXIS_ROW, count), expr_integer(graph, lane), indices);
            LIST_PUSH(graph->work, stores, store_at(map, output, map->values[output], indices));
        }
    }
    if (map->output_count == 1 && map->outputs[0]->row_alignment > 1 && stores.count > 0) {
        pad_row(&stores, &rows);
    }

    Kernel kernel = kernel_begin(lowering, map);
    kernel_define_size(&kernel, "ROWS", count);
    Scope *body = open_function(&kernel, "void compute_row(PARAMETERS, int row)");
    bind_axis(body, AXIS_ROW, "row");
    emit_stores(body, &stores);
    close_scope(body);

    bool is_large = expr_typical(count) >= (int64_t)1024 * lowering->device->multiprocessors;
    int threads = is_large ? 256 : 128;
    kernel_launch(&kernel,
                  &(Launch){"map", work_format(graph->work, "%s x%d", role, rows.lanes),
                            expr_ceil_divide(count, expr_integer(graph, threads)), threads});
}

// Short reductions, such as a pooling window, are best written out for each output.
static bool should_unroll(const Lowering *lowering, const Node *map) {
    const Expr *terms = node_extent_product(map, map->reduced);
    if (!expr_is_constant(terms) || terms->max > MOST_UNROLLED_TERMS || !node_shrinks(map)) {
        return terms->max == 0;
    }
    int64_t rows = expr_typical(node_extent_product(map, ~map->reduced));
    return terms->max <= ALWAYS_UNROLLED_TERMS ||
           rows >= (int64_t)BUSY_THREADS * lowering->device->multiprocessors;
}

static const Expr *term_at_fraction(const Node *map, const Expr *term, int sevenths) {
    const Expr *indices[MAX_AXES] = {0};
    const Expr *exists = expr_integer(term->graph, 1);
    for (int axis = 0; axis < map->axis_count; axis++) {
        if (map->reduced >> axis & 1) {
            const Expr *scaled = expr_times(map->extents[axis], sevenths);
            indices[axis] = expr_floor_divide(scaled, expr_integer(term->graph, 7));
            exists = expr_and(exists, expr_less(expr_integer(term->graph, 0), map->extents[axis]));
        }
    }
    return expr_guard(expr_substitute(term, indices, map->axis_count), exists);
}

// A variance is two sums of the distance from any fixed point, which makes it one pass. Little is
// lost to cancellation if that point is near the mean, as the median of three terms is.
static const Expr *variance_as_sums(const Expr *part, void *user) {
    const Node *map = user;
    if (part->op != OP_REDUCE_VARIANCE) {
        return part;
    }
    const Expr *term = part->arguments[0];
    const Expr *count = expr_convert(node_extent_product(map, map->reduced), part->type);
    const Expr *share = expr_divide(expr_number(part->graph, part->type, 1), count);
    const Expr *centre = expr_multiply(expr_reduce(OP_REDUCE_SUM, term), share);
    if (!(term->contents & HAS_REDUCTION)) {
        const Expr *a = term_at_fraction(map, term, 1);
        const Expr *b = term_at_fraction(map, term, 3);
        const Expr *c = term_at_fraction(map, term, 6);
        centre = expr_max(expr_min(a, b), expr_min(expr_max(a, b), c));
    }
    const Expr *distance = expr_subtract(term, centre);
    const Expr *shift = expr_multiply(expr_reduce(OP_REDUCE_SUM, distance), share);
    const Expr *squares = expr_reduce(OP_REDUCE_SUM, expr_multiply(distance, distance));
    return expr_max(expr_subtract(expr_multiply(squares, share), expr_multiply(shift, shift)),
                    expr_number(part->graph, part->type, 0));
}

void cuda_lower_map(const Lowering *lowering, const Node *map, const char *role) {
    Node simple = *map;
    bool has_reduction = false;
    for (int i = 0; i < map->output_count; i++) {
        has_reduction |= (map->values[i]->contents & HAS_REDUCTION) != 0;
    }
    if (has_reduction && !should_unroll(lowering, map)) {
        node_rewrite(&simple, variance_as_sums, (void *)map);
        cuda_lower_reduction(lowering, &simple, role);
        return;
    }
    const Shape *shape = &map->outputs[0]->shape;
    simple.reduced = 0;
    simple.axis_count = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        simple.extents[axis] = map->reduced >> axis & 1 ? shape->dims[axis] : map->extents[axis];
    }
    for (int i = 0; i < map->output_count; i++) {
        simple.values[i] = node_unroll(map, map->values[i]);
    }
    const char *kind = value_is_view(map->values[0]) ? "copy" : "map";
    lower_plain_map(lowering, &simple, role ? role : has_reduction ? "window" : kind);
}
