// Packing a sequence into tensors, and finding its items there.
#include "base/invariant.h"
#include "builder/ir/tracing.h"
#include "builder/onnx/formula.h"
#include "builder/onnx/values/sequence.h"

static bool is_ragged(const Packing *packing, int axis) {
    return packing->ragged >> axis & 1;
}

// ---- What the items have in common ----

// A loop widens a packing until it stays the same, so a bound must not grow only in its spelling.
static bool covers(const Expr *bound, const Expr *size) {
    if (bound == size || expr_is(expr_less_equal(size, bound), 1)) {
        return true;
    }
    if (size->op == OP_MAX) {
        return covers(bound, size->arguments[0]) && covers(bound, size->arguments[1]);
    }
    return bound->op == OP_MAX &&
           (covers(bound->arguments[0], size) || covers(bound->arguments[1], size));
}

static const Expr *bound_of(const Expr *dim) {
    const Expr *bound = dim ? expr_over_all_rounds(dim) : NULL;
    return bound && !(bound->contents & HAS_REPEAT_INDEX) ? bound : NULL;
}

void make_ragged(Packing *packing, int axis, const Expr *dim) {
    const Expr *old = bound_of(packing->shape.dims[axis]);
    const Expr *bound = old ? bound_of(dim) : NULL;
    if (bound) {
        bound = covers(old, bound) ? old : expr_max(old, bound);
    }
    packing->ragged |= 1U << axis;
    packing->shape.dims[axis] = bound;
}

static bool widen_to(Packing *packing, const Packing *other, Graph *graph) {
    if (!packing->type) {
        *packing = *other;
        return true;
    }
    if (packing->type != other->type) {
        graph_fail(graph, THIMBLE_ERROR_MODEL, "a sequence would hold both %s and %s",
                   type_name(packing->type), type_name(other->type));
    }
    if (packing->shape.rank != other->shape.rank) {
        return false;
    }
    for (int axis = 0; axis < packing->shape.rank; axis++) {
        if (is_ragged(packing, axis) || is_ragged(other, axis) ||
            packing->shape.dims[axis] != other->shape.dims[axis]) {
            make_ragged(packing, axis, other->shape.dims[axis]);
        }
    }
    return true;
}

bool widen_packing(Packing *packing, const Sequence *sequence) {
    bool suits = !sequence->rows || widen_to(packing, &sequence->packing, sequence->rows->graph);
    for (int i = 0; suits && i < sequence->items.count; i++) {
        const Tensor *item = sequence->items.items[i];
        suits = widen_to(packing, &(Packing){item->type, 0, item->shape}, item->graph);
    }
    return suits;
}

void require_packing(Graph *graph, Packing *packing, const Sequence *sequence) {
    if (!widen_packing(packing, sequence)) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "the items of a sequence differ in rank, and only a run knows their order or "
                   "number; reshape them to one rank");
    }
}

// ---- Finding items ----

const Expr *sequence_length(Graph *graph, const Sequence *sequence) {
    const Tensor *counted = sequence->table ? sequence->table : sequence->rows;
    return counted ? counted->shape.dims[0] : expr_integer(graph, sequence->items.count);
}

// The table of a tensor's even parts is a formula, which keeps their sizes from being data.
static const Expr *table_entry(const Sequence *sequence, const Expr *position, int column) {
    const Expr *entry = LOAD(sequence->table, position, expr_integer(position->graph, column));
    const Expr *traced = expr_is_size(position) ? trace_value(entry) : entry;
    return expr_is_size(traced) ? traced : entry;
}

const Expr *item_start(const Sequence *sequence, const Expr *position) {
    return sequence->table ? table_entry(sequence, position, 0) : position;
}

const Expr *item_dim(const Sequence *sequence, const Expr *position, int axis) {
    return is_ragged(&sequence->packing, axis) ? table_entry(sequence, position, 1 + axis)
                                               : sequence->packing.shape.dims[axis];
}

const Expr *load_item(const Sequence *sequence, const Expr *position, const Expr *const *indices) {
    const Expr *at[MAX_RANK] = {expr_integer(position->graph, 0)};
    int count = 1;
    for (int axis = 0; axis < sequence->packing.shape.rank; axis++) {
        if (is_ragged(&sequence->packing, axis)) {
            at[0] =
                expr_add(expr_multiply(at[0], item_dim(sequence, position, axis)), indices[axis]);
        } else {
            at[count++] = indices[axis];
        }
    }
    at[0] = expr_add(at[0], item_start(sequence, position));
    return expr_load(sequence->rows, at);
}

// A binary search for the last item that starts at or before the row, with a map for each bit.
const Expr *item_holding(const Sequence *sequence, const Expr *count, const Expr *row) {
    if (!sequence->table) {
        return row;
    }
    Graph *graph = count->graph;
    const Expr *length = sequence_length(graph, sequence);
    const Expr *zero = expr_integer(graph, 0);
    const Expr *found = zero;
    for (int64_t step = INT64_C(1) << 30; step > 0; step /= 2) {
        if (step < length->max) {
            const Expr *next = expr_plus(found, step);
            const Expr *exists = expr_less(next, length);
            const Expr *start = expr_load_if(sequence->table, EXPRS(next, zero), exists);
            found = expr_select(expr_and(exists, expr_less_equal(start, row)), next, found);
            found = load_in_place(graph_map(graph, THIMBLE_INT32, &SHAPE(count), found));
        }
    }
    return found;
}

// ---- Packing ----

static Shape shape_of_rows(const Packing *packing, const Expr *count) {
    if (!packing->ragged && packing->shape.rank == MAX_RANK) {
        graph_fail(count->graph, THIMBLE_ERROR_UNSUPPORTED,
                   "a sequence whose length only a run knows holds tensors of up to %d axes",
                   MAX_RANK - 1);
    }
    Shape shape = SHAPE(count);
    for (int axis = 0; axis < packing->shape.rank; axis++) {
        if (!is_ragged(packing, axis)) {
            shape.dims[shape.rank++] = packing->shape.dims[axis];
        }
    }
    return shape;
}

static Tensor *rows_of(Tensor *item, const Packing *packing) {
    int order[MAX_RANK];
    int place = 0;
    const Expr *count = expr_integer(item->graph, 1);
    for (int axis = 0; axis < item->shape.rank; axis++) {
        if (is_ragged(packing, axis)) {
            order[place++] = axis;
            count = expr_multiply(count, item->shape.dims[axis]);
        }
    }
    for (int axis = 0; axis < item->shape.rank; axis++) {
        if (!is_ragged(packing, axis)) {
            order[place++] = axis;
        }
    }
    const Shape shape = shape_of_rows(packing, count);
    return view_reshape(view_transpose(item, order), &shape);
}

static Sequence pack_list(Graph *graph, const TensorList *items, const Packing *packing) {
    const Expr *start = expr_integer(graph, 0);
    const Expr *columns = expr_integer(graph, 1 + packing->shape.rank);
    const Shape empty = shape_of_rows(packing, start);
    Tensor **rows = WORK_NEW(graph->work, Tensor *, 1 + items->count);
    Tensor **entries = WORK_NEW(graph->work, Tensor *, 1 + items->count);
    rows[0] = map_filled(graph, packing->type, &empty, 0);
    entries[0] = map_filled(graph, THIMBLE_INT64, &SHAPE(start, columns), 0);
    for (int i = 0; i < items->count; i++) {
        Tensor *item = items->items[i];
        rows[i] = rows_of(item, packing);
        const Expr *entry[1 + MAX_RANK] = {start};
        for (int axis = 0; axis < item->shape.rank; axis++) {
            entry[1 + axis] = item->shape.dims[axis];
        }
        entries[i] = graph_from_elements(graph, THIMBLE_INT64,
                                         &SHAPE(expr_integer(graph, 1), columns), entry);
        start = expr_add(start, rows[i]->shape.dims[0]);
    }
    int count = items->count > 0 ? items->count : 1;
    return (Sequence){.packing = *packing,
                      .rows = view_concat(rows, count, 0),
                      .table = packing->ragged ? view_concat(entries, count, 0) : NULL};
}

// Each of its rows becomes `factor` of them.
static Tensor *repacked_table(const Sequence *old, const Expr *factor) {
    Graph *graph = factor->graph;
    int rank = old->packing.shape.rank;
    const Shape shape = SHAPE(sequence_length(graph, old), expr_integer(graph, 1 + rank));
    const Point point = point_in(&shape);
    const Expr *entry = expr_multiply(item_start(old, point.at[0]), factor);
    for (int axis = 0; axis < rank; axis++) {
        entry = expr_select(expr_equal(point.at[1], expr_integer(graph, 1 + axis)),
                            item_dim(old, point.at[0], axis), entry);
    }
    return graph_map(graph, THIMBLE_INT64, &shape, entry);
}

static Sequence repack(Graph *graph, const Sequence *old, const Packing *packing) {
    INVARIANT(packing->shape.rank >= 0 && packing->shape.rank <= MAX_RANK);
    const Expr *factor = expr_integer(graph, 1);
    for (int axis = 0; axis < packing->shape.rank; axis++) {
        if (is_ragged(packing, axis) && !is_ragged(&old->packing, axis)) {
            factor = expr_multiply(factor, old->packing.shape.dims[axis]);
        }
    }
    const Shape shape = shape_of_rows(packing, expr_multiply(old->rows->shape.dims[0], factor));
    const Point point = point_in(&shape);
    const Expr *item = item_holding(old, shape.dims[0], expr_floor_divide(point.at[0], factor));
    const Expr *rest = expr_subtract(point.at[0], expr_multiply(item_start(old, item), factor));
    const Expr *indices[MAX_RANK] = {0};
    for (int axis = packing->shape.rank - 1, place = shape.rank - 1; axis >= 0; axis--) {
        if (is_ragged(packing, axis)) {
            indices[axis] = expr_modulo(rest, item_dim(old, item, axis));
            rest = expr_floor_divide(rest, item_dim(old, item, axis));
        } else {
            indices[axis] = point.at[place--];
        }
    }
    Tensor *rows = graph_map(graph, packing->type, &shape, load_item(old, item, indices));
    return (Sequence){.packing = *packing, .rows = rows, .table = repacked_table(old, factor)};
}

Sequence sequence_pack(Graph *graph, const Sequence *sequence, const Packing *packing) {
    if (!sequence->rows) {
        return pack_list(graph, &sequence->items, packing);
    }
    if (sequence->packing.ragged != packing->ragged) {
        return repack(graph, sequence, packing);
    }
    Sequence same = *sequence;
    same.packing = *packing;
    return same;
}
