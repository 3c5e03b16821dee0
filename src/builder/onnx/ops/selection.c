// Operators whose result has a size that depends on the data.
#include "builder/ir/algorithms/scan.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/ordering.h"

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

typedef struct Slices {
    Tensor *x;
    int axis;
    int64_t size; // of each, in elements
} Slices;

static const Expr *slice_precedes(Point row, const Expr *a, const Expr *b, const void *user) {
    const Slices *slices = user;
    Tensor *x = slices->x;
    Shape shape = x->shape;
    shape.dims[slices->axis] = expr_integer(x->graph, 1);
    const Expr *precedes = expr_integer(x->graph, 0);
    for (int64_t element = slices->size - 1; element >= 0; element--) {
        unflatten_index(expr_integer(x->graph, element), shape.dims, shape.rank, row.at);
        row.at[slices->axis] = a;
        const Expr *left = expr_load(x, row.at);
        row.at[slices->axis] = b;
        const Expr *right = expr_load(x, row.at);
        const Expr *is_tied = expr_not(is_below(right, left, x->type));
        precedes = expr_or(is_below(left, right, x->type), expr_and(is_tied, precedes));
    }
    return precedes;
}

typedef struct Lookup {
    const Slices *slices;
    Tensor *sorted; // positions of slices
    const Expr *wanted;
} Lookup;

static const Expr *is_before_wanted(const Expr *position, const Expr *exists, const void *user) {
    const Lookup *lookup = user;
    const Expr *candidate = expr_load_if(lookup->sorted, &position, exists);
    return slice_precedes((Point){0}, candidate, lookup->wanted, lookup->slices);
}

// For each slice, its place among the distinct ones at the `sorted` positions.
static Tensor *places_among(const Slices *slices, Tensor *sorted) {
    Shape shape = SHAPE(slices->x->shape.dims[slices->axis]);
    const Expr *count = sorted->shape.dims[0];
    Lookup lookup = {slices, sorted, expr_index(0, shape.dims[0])};
    return graph_map(count->graph, THIMBLE_INT64, &shape,
                     count_leading(count, count, is_before_wanted, &lookup));
}

static void lower_unique(Call *call) {
    enum {
        LARGEST_SLICE = 16
    };
    Graph *graph = call->graph;
    Slices slices = {0};
    slices.x = input_along_axis(call, &slices.axis);
    Shape slice = slices.x->shape;
    const Expr *length = slice.dims[slices.axis];
    slice.dims[slices.axis] = expr_integer(graph, 1);
    slices.size = fixed_size(call, shape_element_count(graph, &slice), "the size of a slice");
    if (slices.size > LARGEST_SLICE) {
        call_refuse(call, "it compares slices of more than %d elements", LARGEST_SLICE);
    }

    Tensor *order = sorted_positions(graph, &SHAPE(length), 0, slice_precedes, &slices);
    const Expr *place = expr_index(0, length);
    const Expr *has_previous = expr_less(expr_integer(graph, 0), place);
    const Expr *previous = expr_load_if(order, EXPRS(expr_plus(place, -1)), has_previous);
    const Expr *differs = slice_precedes((Point){0}, previous, load_in_place(order), &slices);
    Tensor *starts = graph_compact(
        graph_map(graph, THIMBLE_BOOL, &order->shape, expr_or(expr_not(has_previous), differs)));

    const Expr *next = expr_plus(expr_index(0, starts->shape.dims[0]), 1);
    const Expr *has_next = expr_less(next, starts->shape.dims[0]);
    const Expr *end = expr_select(has_next, expr_load_if(starts, &next, has_next), length);
    Tensor *counts =
        graph_map(graph, THIMBLE_INT64, &starts->shape, expr_subtract(end, load_in_place(starts)));
    Tensor *firsts = map_cast(take(order, 0, starts), THIMBLE_INT64);
    Tensor *inverse = places_among(&slices, firsts);
    if (!flag_attribute(call, "sorted", true)) {
        Slices by_position = {firsts, 0, 1};
        Tensor *appearance =
            sorted_positions(graph, &firsts->shape, 0, slice_precedes, &by_position);
        inverse = take(places_among(&by_position, appearance), 0, inverse);
        firsts = take(firsts, 0, appearance);
        counts = take(counts, 0, appearance);
    }
    set_output(call, 0, take(slices.x, slices.axis, firsts));
    set_output(call, 1, firsts);
    set_output(call, 2, inverse);
    set_output(call, 3, counts);
}

static const Operator ROWS[] = {
    {"Compress", 9, lower_compress, "any bool", "axis"},
    {"NonMaxSuppression", 10, lower_non_max_suppression, "Float Float integer? Float? Float?",
     "center_point_box"},
    {"NonZero", 9, lower_non_zero, "any"},
    {"Unique", 11, lower_unique, "any", "axis sorted",
     .limits = "Along an axis, the slices have a fixed size of at most 16 elements."},
};

const OperatorFamily SELECTION_OPERATORS = {"Sizes that depend on the data", ROWS, COUNT_OF(ROWS)};
