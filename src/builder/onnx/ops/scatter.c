// Operators that write where their data says. A node can only read, so each output element searches
// the indices for the updates that land on it. That also makes repeated indices deterministic: the
// last one wins. An index out of range lands nowhere, and fails the run.
#include "builder/onnx/ops/sliding.h"

typedef enum Merge {
    MERGE_REPLACE,
    MERGE_ADD,
    MERGE_MULTIPLY,
    MERGE_MAX,
    MERGE_MIN
} Merge;

static Merge read_merge(const Call *call) {
    static const char *const MERGES[] = {"none", "add", "mul", "max", "min", NULL};
    return (Merge)choice_attribute(call, "reduction", MERGES);
}

// For each element of the domain's result, the last `candidate` that `lands` on it, or -1.
static Tensor *last_landing(const Call *call, const Domain *domain, const Expr *lands,
                            const Expr *candidate) {
    require_affordable(call, domain);
    const Expr *none = number_like(candidate, -1);
    const Expr *last = domain_reduce(domain, OP_REDUCE_MAX, expr_select(lands, candidate, none));
    return domain_compute(domain, THIMBLE_INT64, expr_max(last, none));
}

// Merges into each element of `data` every `update` of the domain that `lands` on it.
static Tensor *merge_updates(const Call *call, const Domain *domain, Tensor *data, Merge merge,
                             const Expr *lands, const Expr *update) {
    static const Operation REDUCTIONS[] = {[MERGE_ADD] = OP_REDUCE_SUM,
                                           [MERGE_MULTIPLY] = OP_REDUCE_PRODUCT,
                                           [MERGE_MAX] = OP_REDUCE_MAX,
                                           [MERGE_MIN] = OP_REDUCE_MIN};
    static const Operation STEPS[] = {[MERGE_ADD] = OP_ADD,
                                      [MERGE_MULTIPLY] = OP_MULTIPLY,
                                      [MERGE_MAX] = OP_MAX,
                                      [MERGE_MIN] = OP_MIN};
    require_affordable(call, domain);
    bool compares = merge == MERGE_MAX || merge == MERGE_MIN;
    thimble_type order = compares ? data->type : THIMBLE_INT64;
    const Expr *own = flip_for_order(load_in_place(data), order);
    const Expr *neutral = compares ? own : number_like(own, merge == MERGE_MULTIPLY ? 1 : 0);
    const Expr *term = expr_select(lands, flip_for_order(update, order), neutral);
    const Expr *merged =
        expr_binary(STEPS[merge], own, domain_reduce(domain, REDUCTIONS[merge], term));
    return domain_compute(domain, data->type, flip_for_order(merged, order));
}

static void lower_scatter_elements(Call *call) {
    Tensor *data = call->inputs[0];
    int rank = data->shape.rank;
    int axis = axis_attribute(call, 0, rank);
    Tensor *indices = ranked_input(call, 1, rank, rank);
    Tensor *updates = shaped_input(call, 2, &indices->shape);

    Domain domain = domain_over(call->graph, &data->shape, 0);
    Point source = point_in(&data->shape);
    const Expr *position = source.at[axis];
    const Expr *is_covered = expr_integer(call->graph, 1);
    for (int k = 0; k < rank; k++) {
        if (k != axis) {
            graph_require_at_most(call->graph, indices->shape.dims[k], data->shape.dims[k],
                                  "a dimension of the indices");
            is_covered = expr_and(is_covered, expr_less(source.at[k], indices->shape.dims[k]));
        }
    }
    source.at[axis] = domain_add_axis(&domain, indices->shape.dims[axis]);
    const Expr *target =
        wrap_index(expr_load_if(indices, source.at, is_covered), data->shape.dims[axis]);
    const Expr *lands = expr_and(is_covered, expr_equal(target, position));

    Merge merge = read_merge(call);
    if (merge != MERGE_REPLACE) {
        const Expr *update = expr_load_if(updates, source.at, is_covered);
        set_output(call, 0, merge_updates(call, &domain, data, merge, lands, update));
    } else {
        source.at[axis] = load_in_place(last_landing(call, &domain, lands, source.at[axis]));
        const Expr *is_hit = expr_not(is_negative(source.at[axis]));
        const Expr *update = expr_load_if(updates, source.at, is_hit);
        set_output(call, 0, map_like(data, expr_select(is_hit, update, load_in_place(data))));
    }
    check_wrapping_indices(indices, data->shape.dims[axis], call->outputs[0]);
}

// Whether row `row` of ScatterND's indices names the current element of `places`.
static const Expr *names_place(Tensor *indices, const Expr *row, const Shape *places) {
    int last = indices->shape.rank - 1;
    Point lookup = {0};
    unflatten_index(row, indices->shape.dims, last, lookup.at);
    const Expr *matches = number_like(row, 1);
    for (int axis = 0; axis < places->rank; axis++) {
        lookup.at[last] = expr_integer(row->graph, axis);
        const Expr *target = wrap_index(expr_load(indices, lookup.at), places->dims[axis]);
        matches = expr_and(matches, expr_equal(target, expr_index(axis, places->dims[axis])));
    }
    return matches;
}

// The element of ScatterND's updates that row `row` has for the current element of the data.
static const Expr *load_update(Tensor *updates, int row_rank, const Expr *row, const Shape *data,
                               const Expr *is_valid) {
    Point source = {0};
    unflatten_index(row, updates->shape.dims, row_rank, source.at);
    for (int k = row_rank; k < updates->shape.rank; k++) {
        int axis = k + data->rank - updates->shape.rank;
        source.at[k] = expr_index(axis, data->dims[axis]);
    }
    return expr_load_if(updates, source.at, is_valid);
}

static void lower_scatter_nd(Call *call) {
    Tensor *data = call->inputs[0];
    Tensor *indices = ranked_input(call, 1, 1, MAX_RANK);
    int row_rank = indices->shape.rank - 1;
    int64_t depth = fixed_size(call, indices->shape.dims[row_rank], "the length of an index");
    if (depth > data->shape.rank) {
        call_fail(call, "an index is longer than the data's rank");
    }
    Shape places = data->shape;
    places.rank = (int)depth;
    Shape expected = indices->shape;
    expected.rank = row_rank;
    require_rank_fits(call, row_rank + data->shape.rank - places.rank);
    for (int axis = places.rank; axis < data->shape.rank; axis++) {
        expected.dims[expected.rank++] = data->shape.dims[axis];
    }
    Tensor *updates = shaped_input(call, 2, &expected);

    Merge merge = read_merge(call);
    Domain domain = domain_over(call->graph, merge == MERGE_REPLACE ? &places : &data->shape, 0);
    const Expr *row = domain_add_axis(&domain, expr_product(call->graph, expected.dims, row_rank));
    const Expr *lands = names_place(indices, row, &places);
    if (merge != MERGE_REPLACE) {
        const Expr *update = load_update(updates, row_rank, row, &data->shape, number_like(row, 1));
        set_output(call, 0, merge_updates(call, &domain, data, merge, lands, update));
    } else {
        const Expr *winner = load_in_place(last_landing(call, &domain, lands, row));
        const Expr *is_hit = expr_not(is_negative(winner));
        const Expr *update = load_update(updates, row_rank, winner, &data->shape, is_hit);
        set_output(call, 0, map_like(data, expr_select(is_hit, update, load_in_place(data))));
    }
    check_index_tuples(indices, places.dims, call->outputs[0]);
}

// The updates are consecutive, so this one needs no search.
static void lower_tensor_scatter(Call *call) {
    static const char *const MODES[] = {"linear", "circular", NULL};
    Tensor *cache = ranked_input(call, 0, 2, MAX_RANK);
    int rank = cache->shape.rank;
    int axis = axis_attribute(call, -2, rank);
    if (axis == 0) {
        call_fail(call, "axis 0 is the batch");
    }
    Shape expected = cache->shape;
    expected.dims[axis] = ranked_input(call, 1, rank, rank)->shape.dims[axis];
    Tensor *update = shaped_input(call, 1, &expected);
    Tensor *starts = shaped_input(call, 2, &SHAPE(expected.dims[0]));
    graph_require_at_most(call->graph, expected.dims[axis], cache->shape.dims[axis],
                          "the update's length");

    Point source = point_in(&cache->shape);
    if (starts) {
        source.at[axis] = expr_subtract(source.at[axis], LOAD(starts, source.at[0]));
    }
    bool is_circular = choice_attribute(call, "mode", MODES) == 1;
    if (is_circular) {
        source.at[axis] = expr_modulo(source.at[axis], cache->shape.dims[axis]);
    }
    const Expr *is_new = expr_in_range(source.at[axis], expected.dims[axis]);
    const Expr *value =
        expr_select(is_new, expr_load_if(update, source.at, is_new), load_in_place(cache));
    set_output(call, 0, map_like(cache, value));
    if (!is_circular) {
        check_lengths(starts, expr_subtract(cache->shape.dims[axis], expected.dims[axis]),
                      call->outputs[0]);
    }
}

// ---- The reverse of a sliding window ----

// Sets *window to the one that has `position` as its tap `tap`, and returns whether there is one.
static const Expr *find_window(const SlidingAxis *axis, const Expr *position, const Expr *tap,
                               const Expr *window_count, const Expr **window) {
    const Expr *start =
        expr_subtract(expr_add(position, axis->before), expr_times(tap, axis->dilation));
    *window = quotient_by(start, axis->stride);
    return expr_and(expr_not(remainder_by(start, axis->stride)),
                    expr_in_range(*window, window_count));
}

static void lower_col2im(Call *call) {
    Graph *graph = call->graph;
    Tensor *columns = ranked_input(call, 0, 3, 3);
    Shape image = known_shape(call, 1);
    Shape block = known_shape(call, 2);
    require_count(call, block.rank, image.rank, "block_shape");
    require_rank_fits(call, 2 + image.rank);
    Sliding sliding = read_sliding(call, block.rank, block.dims);
    int64_t block_size = checked_dim(call, shape_element_count(graph, &block))->value.integer;
    Shape shape = SHAPE(columns->shape.dims[0],
                        exact_quotient(call, columns->shape.dims[1], block_size, "the channels"));
    for (int k = 0; k < image.rank; k++) {
        shape.dims[shape.rank++] = image.dims[k];
    }
    Shape counts = slide_over_all(call, &sliding, &shape);
    graph_require_equal(graph, columns->shape.dims[2],
                        expr_product(graph, counts.dims + 2, image.rank),
                        "the number of columns and the number of blocks in the image");

    Domain domain = domain_over(graph, &shape, 0);
    Point out = point_in(&shape);
    Point taps = {0};
    Point window = {0};
    const Expr *exists = expr_integer(graph, 1);
    for (int k = 0; k < image.rank; k++) {
        taps.at[k] = domain_add_axis(&domain, block.dims[k]);
        exists = expr_and(exists, find_window(&sliding.axes[k], out.at[2 + k], taps.at[k],
                                              counts.dims[2 + k], &window.at[k]));
    }
    const Expr *row = expr_add(expr_times(out.at[1], block_size),
                               flatten_indices(graph, taps.at, block.dims, block.rank));
    const Expr *column = flatten_indices(graph, window.at, counts.dims + 2, image.rank);
    const Expr *term = expr_load_if(columns, EXPRS(out.at[0], row, column), exists);
    set_output(call, 0,
               domain_compute(&domain, columns->type, domain_reduce(&domain, OP_REDUCE_SUM, term)));
}

static Shape unpooled_shape(const Call *call, const Sliding *sliding) {
    Shape shape = call->inputs[0]->shape;
    for (int k = 0; k < sliding->rank; k++) {
        const SlidingAxis *axis = &sliding->axes[k];
        const Expr *padded =
            expr_plus(expr_times(expr_plus(shape.dims[2 + k], -1), axis->stride), axis->taps);
        shape.dims[2 + k] =
            checked_dim(call, expr_subtract(padded, expr_add(axis->before, axis->after)));
    }
    if (call_input(call, 2)) {
        // Implementations disagree on which of the two shapes the indices then refer to.
        Shape wanted = known_shape(call, 2);
        require_count(call, wanted.rank, shape.rank, "output_shape");
        if (!shape_equal(&wanted, &shape)) {
            call_refuse(call, "an output_shape other than the natural %s is not supported",
                        shape_to_string(call->graph, &shape));
        }
    }
    return shape;
}

static void lower_max_unpool(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = ranked_input(call, 0, 3, MAX_RANK);
    Tensor *indices = shaped_input(call, 1, &x->shape);
    Sliding sliding = read_sliding(call, x->shape.rank - 2, NULL);
    Shape shape = unpooled_shape(call, &sliding);

    Shape flat = SHAPE(shape_element_count(graph, &shape));
    Domain domain = domain_over(graph, &flat, 0);
    const Expr *candidate = domain_add_axis(&domain, shape_element_count(graph, &x->shape));
    const Expr *lands =
        expr_equal(LOAD(view_flat(indices), candidate), expr_index(0, flat.dims[0]));
    const Expr *winner = load_in_place(last_landing(call, &domain, lands, candidate));
    const Expr *value = expr_load_if(view_flat(x), &winner, expr_not(is_negative(winner)));
    set_output(call, 0, view_reshape(graph_map(graph, x->type, &flat, value), &shape));
    graph_check_indices(indices, expr_integer(graph, 0), flat.dims[0], call->outputs[0]);
}

#define SEARCHES "Takes time in the size of the data times the number of indices."

static const Operator ROWS[] = {
    {"Col2Im", 18, lower_col2im, "number integer integer", "dilations pads strides"},
    {"MaxUnpool", 9, lower_max_unpool, "float integer integer?", "kernel_shape pads strides",
     .limits = "No output_shape but the natural one. " SEARCHES},
    {"Scatter", 9, lower_scatter_elements, "Any integer Any", "axis", .limits = SEARCHES},
    {"ScatterElements", 11, lower_scatter_elements, "Any integer Any", "axis reduction",
     .limits = SEARCHES},
    {"ScatterND", 11, lower_scatter_nd, "Any integer Any", "reduction", .limits = SEARCHES},
    {"TensorScatter", 24, lower_tensor_scatter, "Any Any integer?", "axis mode"},
};

const OperatorFamily SCATTER_OPERATORS = {"Scattering", ROWS, COUNT_OF(ROWS)};
