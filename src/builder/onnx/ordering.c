#include "builder/onnx/ordering.h"

#include "builder/ir/control.h"

static int64_t longest(const Expr *extent) {
    return extent->max < MAX_DIMENSION ? extent->max : MAX_DIMENSION;
}

const Expr *count_leading(const Expr *count, const Expr *most, Predicate holds, const void *user) {
    int64_t step = 1;
    while (2 * step <= longest(most)) {
        step *= 2;
    }
    const Expr *found = expr_integer(count->graph, 0);
    for (; step > 0; step /= 2) {
        const Expr *position = expr_plus(found, step - 1);
        const Expr *exists = expr_less(position, count);
        found = expr_add(found, expr_times(expr_and(exists, holds(position, exists, user)), step));
    }
    return found;
}

// ---- Compaction ----

typedef struct FlagSearch {
    Tensor *totals;
    Point row;
    int axis;
    const Expr *number;
} FlagSearch;

static const Expr *is_before_flag(const Expr *position, const Expr *exists, const void *user) {
    FlagSearch search = *(const FlagSearch *)user;
    search.row.at[search.axis] = position;
    return expr_less_equal(expr_load_if(search.totals, search.row.at, exists), search.number);
}

const Expr *position_of_flag(Tensor *totals, Point row, int axis, const Expr *number) {
    // Leaving out the last position keeps the result in range even if there is no such flag.
    const Expr *length = totals->shape.dims[axis];
    return count_leading(expr_plus(length, -1), length, is_before_flag,
                         &(FlagSearch){totals, row, axis, number});
}

// ---- Sorting ----

const Expr *is_below(const Expr *a, const Expr *b, thimble_type type) {
    const Expr *is_not_below = expr_less_equal(flip_for_order(b, type), flip_for_order(a, type));
    return expr_and(expr_not(is_not_below), expr_not(is_nan(a)));
}

// Two neighbouring sorted runs, as seen from one place of their merged result.
typedef struct Merge {
    Tensor *order;
    Point row;
    int axis;
    Precedes precedes;
    const void *user;
    // The next of each run, if as few as possible of the first come before the place.
    const Expr *first;
    const Expr *second;
} Merge;

static const Expr *item_at(const Merge *merge, const Expr *place, const Expr *exists) {
    Point source = merge->row;
    source.at[merge->axis] = place;
    return expr_load_if(merge->order, source.at, exists);
}

// Whether one more item of the first run belongs before the place, instead of one of the second.
static const Expr *takes_another(const Expr *taken, const Expr *exists, const void *user) {
    const Merge *merge = user;
    const Expr *ours = item_at(merge, expr_add(merge->first, taken), exists);
    const Expr *theirs = item_at(merge, expr_plus(expr_subtract(merge->second, taken), -1), exists);
    return expr_not(merge->precedes(merge->row, theirs, ours, merge->user));
}

static Tensor *merge_runs(Merge merge, const Expr *width) {
    const Shape *shape = &merge.order->shape;
    const Expr *length = shape->dims[merge.axis];
    const Expr *place = merge.row.at[merge.axis];
    const Expr *start = expr_subtract(place, expr_modulo(place, expr_times(width, 2)));
    const Expr *middle = expr_min(expr_add(start, width), length);
    const Expr *end = expr_min(expr_add(middle, width), length);

    merge.second = expr_min(expr_add(middle, expr_subtract(place, start)), end);
    merge.first = expr_subtract(place, expr_subtract(merge.second, middle));
    const Expr *choices =
        expr_min(expr_subtract(middle, merge.first), expr_subtract(merge.second, middle));
    Tensor *taken = graph_map(length->graph, THIMBLE_INT64, shape,
                              count_leading(choices, length, takes_another, &merge));

    const Expr *first = expr_add(merge.first, load_in_place(taken));
    const Expr *second = expr_subtract(merge.second, load_in_place(taken));
    const Expr *has_first = expr_less(first, middle);
    const Expr *has_second = expr_less(second, end);
    const Expr *ours = item_at(&merge, first, has_first);
    const Expr *theirs = item_at(&merge, second, has_second);
    const Expr *theirs_wins =
        expr_and(has_second,
                 expr_or(expr_not(has_first), merge.precedes(merge.row, theirs, ours, merge.user)));
    return map_like(merge.order, expr_select(theirs_wins, theirs, ours));
}

// A merge sort in which every place of the result finds its own item, so all work at once.
Tensor *sorted_positions(Graph *graph, const Shape *shape, int axis, Precedes precedes,
                         const void *user) {
    const Expr *length = shape->dims[axis];
    const Expr *rounds = expr_integer(graph, 0);
    int64_t widest = 1;
    for (int64_t width = 1; width < longest(length); width *= 2) {
        rounds = expr_add(rounds, expr_less(expr_integer(graph, width), length));
        widest = width;
    }
    Point row = point_in(shape);
    Tensor *order = state_from(graph_map(graph, THIMBLE_INT32, shape, row.at[axis]));
    const Expr *round = graph_open_repeat(graph, rounds)->index;
    const Expr *one = expr_integer(graph, 1);
    const Expr *width =
        clamped(expr_binary(OP_SHIFT_LEFT, one, round), one, expr_integer(graph, widest));
    state_write(order, merge_runs((Merge){state_read(order), row, axis, precedes, user}, width));
    graph_close_repeat(graph);
    return state_read(order);
}
