// Operators whose result has a size that depends on the data.
#include "builder/ir/algorithms/scan.h"
#include "builder/ir/algorithms/sort.h"
#include "builder/onnx/ops/shared.h"

static void lower_non_zero(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = call->inputs[0];
    int rank = x->shape.rank > 0 ? x->shape.rank : 1;
    Tensor *positions = graph_compact(map_cast(x, THIMBLE_BOOL));

    Shape shape = SHAPE(expr_integer(graph, rank), positions->shape.dims[0]);
    Point own = point_in(&shape);
    const Expr *indices[MAX_RANK] = {expr_integer(graph, 0)};
    unflatten_index(LOAD(positions, own.at[1]), x->shape.dims, x->shape.rank, indices);
    const Expr *value = indices[0];
    for (int axis = 1; axis < rank; axis++) {
        value = expr_select(expr_less(own.at[0], expr_integer(graph, axis)), value, indices[axis]);
    }
    set_output(call, 0, graph_map(graph, THIMBLE_INT64, &shape, value));
}

// The slices of a tensor at these positions, which are in range.
static Tensor *take(Tensor *x, int axis, Tensor *positions) {
    Shape shape = x->shape;
    shape.dims[axis] = positions->shape.dims[0];
    Point source = point_in(&shape);
    source.at[axis] = LOAD(positions, source.at[axis]);
    return graph_map(x->graph, x->type, &shape, expr_load(x, source.at));
}

// With no axis, these operators work on the elements in a row.
static Tensor *input_along_axis(const Call *call, int *axis) {
    Tensor *x = call->inputs[0];
    bool has_axis = find_attribute(call, "axis", ATTRIBUTE_INTEGER);
    *axis = has_axis ? axis_attribute(call, 0, x->shape.rank) : 0;
    return has_axis ? x : view_flat(x);
}

static void lower_compress(Call *call) {
    int axis;
    Tensor *x = input_along_axis(call, &axis);
    Tensor *flags = ranked_input(call, 1, 1, 1);
    const Expr *length = expr_min(flags->shape.dims[0], x->shape.dims[axis]);
    flags = view_slice(flags, 0, expr_integer(call->graph, 0), length);
    set_output(call, 0, take(x, axis, graph_compact(flags)));
}

// ---- Unique ----

// [length, elements of a slice]
static Tensor *slices_as_rows(Tensor *x, int axis) {
    int permutation[MAX_RANK] = {axis};
    for (int i = 1; i < x->shape.rank; i++) {
        permutation[i] = i <= axis ? i - 1 : i;
    }
    Tensor *moved = view_transpose(x, permutation);
    const Expr *width = expr_product(x->graph, moved->shape.dims + 1, moved->shape.rank - 1);
    return view_reshape(moved, &SHAPE(moved->shape.dims[0], width));
}

// For each place in the order, whether its row differs from the one before. NaN equals NaN.
static Tensor *starts_of_runs(Tensor *rows, Sorted sorted) {
    const Expr *width = rows->shape.dims[1];
    Domain domain = domain_over(rows->graph, &sorted.values->shape, 0);
    const Expr *place = expr_index(0, rows->shape.dims[0]);
    const Expr *zero = number_like(place, 0);
    const Expr *before = expr_max(expr_plus(place, -1), zero);
    const Expr *own = LOAD(sorted.values, place);
    const Expr *previous = LOAD(sorted.values, before);
    if (!expr_is(width, 1)) {
        const Expr *column = domain_add_axis(&domain, width);
        own = LOAD(rows, LOAD(sorted.positions, place), column);
        previous = LOAD(rows, LOAD(sorted.positions, before), column);
    }
    const Expr *same = expr_or(expr_equal(own, previous), expr_and(is_nan(own), is_nan(previous)));
    const Expr *differs = expr_less(zero, domain_reduce(&domain, OP_REDUCE_MAX, expr_not(same)));
    return domain_compute(&domain, THIMBLE_BOOL, expr_or(expr_equal(place, zero), differs));
}

static void lower_unique(Call *call) {
    Graph *graph = call->graph;
    int axis;
    Tensor *x = input_along_axis(call, &axis);
    Tensor *rows = slices_as_rows(x, axis);
    Sorted sorted = graph_sort(rows);
    Tensor *is_start = starts_of_runs(rows, sorted);
    Tensor *starts = graph_compact(is_start);

    const Expr *next = expr_plus(expr_index(0, starts->shape.dims[0]), 1);
    const Expr *has_next = expr_less(next, starts->shape.dims[0]);
    const Expr *end =
        expr_select(has_next, expr_load_if(starts, &next, has_next), rows->shape.dims[0]);
    Tensor *counts =
        graph_map(graph, THIMBLE_INT64, &starts->shape, expr_subtract(end, load_in_place(starts)));
    Tensor *firsts = take(sorted.positions, 0, starts);
    Tensor *runs = graph_scan(map_cast(is_start, THIMBLE_INT64), 0, OP_ADD);
    Tensor *inverse = take(map_like(runs, expr_plus(load_in_place(runs), -1)), 0, sorted.places);
    if (!flag_attribute(call, "sorted", true)) {
        Sorted appearance = graph_sort(slices_as_rows(firsts, 0));
        inverse = map_cast(take(appearance.places, 0, inverse), THIMBLE_INT64);
        firsts = take(firsts, 0, appearance.positions);
        counts = take(counts, 0, appearance.positions);
    }
    set_output(call, 0, take(x, axis, firsts));
    set_output(call, 1, firsts);
    set_output(call, 2, inverse);
    set_output(call, 3, counts);
}

static const Operator ROWS[] = {
    {"Compress", 9, lower_compress, "any bool", "axis"},
    {"NonMaxSuppression", 10, lower_non_max_suppression, "Float Float integer? Float? Float?",
     "center_point_box"},
    {"NonZero", 9, lower_non_zero, "any"},
    {"Unique", 11, lower_unique, "any", "axis sorted"},
};

const OperatorFamily SELECTION_OPERATORS = {"Sizes that depend on the data", ROWS, COUNT_OF(ROWS)};
