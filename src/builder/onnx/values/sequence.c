#include "builder/onnx/values/sequence.h"

#include "builder/ir/control.h"
#include "builder/onnx/formula.h"
#include "builder/onnx/values/choice.h"

// ---- From a tensor ----

Sequence sequence_of_parts(Tensor *whole, int axis, const Expr *count, const Expr *start,
                           const Expr *length) {
    Graph *graph = whole->graph;
    const Shape shape = SHAPE(count, expr_integer(graph, 1 + whole->shape.rank));
    const Expr *entry = start;
    for (int other = 0; other < whole->shape.rank; other++) {
        const Expr *is_here =
            expr_equal(expr_index(1, shape.dims[1]), expr_integer(graph, 1 + other));
        entry = expr_select(is_here, other == axis ? length : whole->shape.dims[other], entry);
    }
    Sequence parts = {.packing = {whole->type, 0, whole->shape},
                      .rows = view_axis_first(whole, axis),
                      .table = graph_map(graph, THIMBLE_INT64, &shape, entry)};
    make_ragged(&parts.packing, axis, whole->shape.dims[axis]);
    return parts;
}

Sequence sequence_of_rows(Tensor *rows) {
    Sequence sequence = {.packing = {rows->type, 0, {rows->shape.rank - 1}}, .rows = rows};
    for (int axis = 1; axis < rows->shape.rank; axis++) {
        sequence.packing.shape.dims[axis - 1] = rows->shape.dims[axis];
    }
    return sequence;
}

// ---- Items ----

static Shape item_shape(const Sequence *sequence, const Expr *position) {
    Shape shape = sequence->packing.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *dim = item_dim(sequence, position, axis);
        shape.dims[axis] = expr_is_size(dim) ? dim : graph_read_size(dim, shape.dims[axis]);
    }
    return shape;
}

static Tensor *listed_item(Tensor *const *items, int first, int end, const Expr *position) {
    if (end - first == 1) {
        return items[first];
    }
    int middle = (first + end) / 2;
    const Expr *is_early = expr_less(position, expr_integer(position->graph, middle));
    Tensor *early = expr_is(is_early, 0) ? NULL : listed_item(items, first, middle, position);
    Tensor *late = expr_is(is_early, 1) ? NULL : listed_item(items, middle, end, position);
    if (early && late) {
        return merge_values(is_early, early, late);
    }
    return early ? early : late;
}

Tensor *sequence_item(Graph *graph, const Sequence *sequence, const Expr *position) {
    if (!sequence->rows) {
        int count = sequence->items.count;
        const Expr *known = graph_read_size(position, expr_integer(graph, count - 1));
        return listed_item(sequence->items.items, 0, count, known);
    }
    const Shape shape = item_shape(sequence, position);
    return graph_map(graph, sequence->packing.type, &shape,
                     load_item(sequence, position, point_in(&shape).at));
}

// ---- Inserting and erasing ----

static Sequence edit_list(Work *work, const TensorList *items, int64_t position, Tensor *inserted) {
    Sequence edited = {0};
    for (int i = 0; i <= items->count; i++) {
        if (i == position && inserted) {
            LIST_PUSH(work, edited.items, inserted);
        }
        if (i < items->count && (i != position || inserted)) {
            LIST_PUSH(work, edited.items, items->items[i]);
        }
    }
    return edited;
}

// `whole` with the rows of `piece`, which may be NULL, in place of `removed` rows from `at`.
static Tensor *spliced(Tensor *whole, const Expr *at, const Expr *removed, Tensor *piece) {
    const Expr *added = piece ? piece->shape.dims[0] : number_like(at, 0);
    Shape shape = whole->shape;
    shape.dims[0] = expr_add(expr_subtract(shape.dims[0], removed), added);
    Point source = point_in(&shape);
    const Expr *row = source.at[0];
    const Expr *is_before = expr_less(row, at);
    const Expr *is_old = expr_or(is_before, expr_less_equal(expr_add(at, added), row));
    source.at[0] = expr_select(is_before, row, expr_add(row, expr_subtract(removed, added)));
    const Expr *value = expr_load_if(whole, source.at, piece ? is_old : number_like(at, 1));
    if (piece) {
        source.at[0] = expr_subtract(row, at);
        value = expr_select(is_old, value, expr_load_if(piece, source.at, expr_not(is_old)));
    }
    return graph_map(whole->graph, whole->type, &shape, value);
}

// The items from `first` on start that much later.
static Tensor *with_starts_moved(Tensor *table, const Expr *first, const Expr *rows) {
    const Point point = point_in(&table->shape);
    const Expr *zero = number_like(rows, 0);
    const Expr *moves =
        expr_and(expr_equal(point.at[1], zero), expr_less_equal(first, point.at[0]));
    return map_like(table, expr_add(load_in_place(table), expr_select(moves, rows, zero)));
}

Sequence sequence_insert(const Sequence *sequence, Tensor *item, const Expr *position) {
    Graph *graph = item->graph;
    const Expr *length = sequence_length(graph, sequence);
    position = position ? position : length;
    if (!sequence->rows && expr_is_constant(position)) {
        return edit_list(graph->work, &sequence->items, position->max, item);
    }
    const Sequence alone = {{&item, 1}};
    Packing packing = {0};
    require_packing(graph, &packing, sequence);
    require_packing(graph, &packing, &alone);
    const Sequence piece = sequence_pack(graph, &alone, &packing);
    Sequence whole = sequence_pack(graph, sequence, &packing);
    const Expr *zero = expr_integer(graph, 0);
    const Expr *start = whole.rows->shape.dims[0];
    if (position == length) { // as concatenations, which a loop does in place
        Tensor *entry = piece.table ? with_starts_moved(piece.table, zero, start) : NULL;
        whole.table = entry ? view_concat((Tensor *[]){whole.table, entry}, 2, 0) : NULL;
        whole.rows = view_concat((Tensor *[]){whole.rows, piece.rows}, 2, 0);
        return whole;
    }
    const Expr *is_inside = expr_less(position, length);
    start = expr_select(is_inside, expr_guard(item_start(&whole, position), is_inside), start);
    whole.rows = spliced(whole.rows, start, zero, piece.rows);
    if (whole.table) {
        whole.table = spliced(with_starts_moved(whole.table, position, piece.rows->shape.dims[0]),
                              position, zero, with_starts_moved(piece.table, zero, start));
    }
    return whole;
}

Sequence sequence_erase(const Sequence *sequence, const Expr *position) {
    Graph *graph = position->graph;
    if (!sequence->rows && expr_is_constant(position)) {
        return edit_list(graph->work, &sequence->items, position->max, NULL);
    }
    Packing packing = {0};
    require_packing(graph, &packing, sequence);
    Sequence whole = sequence_pack(graph, sequence, &packing);
    const Shape shape = item_shape(&whole, position);
    const Expr *one = expr_integer(graph, 1);
    const Expr *removed = one;
    for (int axis = 0; axis < shape.rank; axis++) {
        removed = packing.ragged >> axis & 1 ? expr_multiply(removed, shape.dims[axis]) : removed;
    }
    whole.rows = spliced(whole.rows, item_start(&whole, position), removed, NULL);
    if (whole.table) {
        Tensor *moved = with_starts_moved(whole.table, position, expr_times(removed, -1));
        whole.table = spliced(moved, position, one, NULL);
    }
    return whole;
}

// ---- Joining the items ----

static const Expr *reduce_dims(const Sequence *sequence, int axis, Operation op) {
    Graph *graph = sequence->rows->graph;
    const Expr *length = sequence_length(graph, sequence);
    const Expr *value = expr_reduce(op, item_dim(sequence, expr_index(0, length), axis));
    return load_in_place(graph_reduce(graph, THIMBLE_INT64, 0, &length, 1, 1, value));
}

// The one shape of all the items, except on the axis `spared`.
static Shape common_shape(const Sequence *sequence, int spared) {
    Graph *graph = sequence->rows->graph;
    const Expr *zero = expr_integer(graph, 0);
    Shape shape = sequence->packing.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (sequence->packing.ragged >> axis & 1 && axis != spared) {
            const Expr *most = expr_max(reduce_dims(sequence, axis, OP_REDUCE_MAX), zero);
            most = graph_read_size(most, shape.dims[axis]);
            const Expr *least = clamped(reduce_dims(sequence, axis, OP_REDUCE_MIN), zero, most);
            graph_require_equal(graph, graph_read_size(least, most), most,
                                work_format(graph->work, "the items' sizes on axis %d", axis));
            shape.dims[axis] = most;
        }
    }
    return shape;
}

Tensor *sequence_stack(const Sequence *sequence) {
    if (!sequence->table) {
        return sequence->rows;
    }
    Graph *graph = sequence->rows->graph;
    const Shape item = common_shape(sequence, -1);
    if (item.rank == MAX_RANK) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "it needs more than %d axes", MAX_RANK);
    }
    Shape shape = {1 + item.rank, {sequence_length(graph, sequence)}};
    for (int axis = 0; axis < item.rank; axis++) {
        shape.dims[1 + axis] = item.dims[axis];
    }
    const Point point = point_in(&shape);
    return graph_map(graph, sequence->packing.type, &shape,
                     load_item(sequence, point.at[0], point.at + 1));
}

Tensor *sequence_concat(const Sequence *sequence, int axis) {
    const Packing *packing = &sequence->packing;
    if (packing->ragged == 1U << axis) {
        return view_first_axis_at(sequence->rows, axis);
    }
    Graph *graph = sequence->rows->graph;
    const Expr *length = sequence_length(graph, sequence);
    Shape shape = common_shape(sequence, axis);
    const Expr *dim = shape.dims[axis];
    bool is_even = !(packing->ragged >> axis & 1);
    shape.dims[axis] = is_even ? expr_multiply(dim, length)
                               : graph_read_size(reduce_dims(sequence, axis, OP_REDUCE_SUM),
                                                 dim ? expr_multiply(dim, length) : NULL);
    Point point = point_in(&shape);
    const Expr *place = point.at[axis];
    const Expr *item = is_even ? expr_floor_divide(place, dim) : NULL;
    if (is_even) {
        point.at[axis] = expr_modulo(place, dim);
    } else {
        const Expr *rows = expr_integer(graph, 1); // for each place on the axis
        for (int other = 0; other < shape.rank; other++) {
            bool counts = packing->ragged >> other & 1 && other != axis;
            rows = counts ? expr_multiply(rows, shape.dims[other]) : rows;
        }
        const Expr *row = expr_multiply(expr_index(0, shape.dims[axis]), rows);
        item = expr_substitute(item_holding(sequence, shape.dims[axis], row), &place, 1);
        point.at[axis] = expr_subtract(place, expr_floor_divide(item_start(sequence, item), rows));
    }
    return graph_map(graph, packing->type, &shape, load_item(sequence, item, point.at));
}
