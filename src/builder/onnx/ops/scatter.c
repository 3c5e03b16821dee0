// Operators that write where their data says. Of repeated indices the last one wins. An index out
// of range lands nowhere, and fails the run.
#include "builder/ir/algorithms/scatter.h"
#include "builder/ir/tracing.h"
#include "builder/onnx/ops/sliding.h"
#include "format/algorithm.h"

// What every scatter says: which element of the data each update merges into.
typedef struct Assignment {
    Tensor *data;
    Tensor *updates;
    Operation merge;
    Point target; // over the updates' indices; a negative position counts from the end
} Assignment;

enum {
    REDUCTION_MEAN = 5
};

static int read_reduction(const Call *call) {
    static const char *const NAMES[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    return choice_attribute(call, "reduction", NAMES);
}

static Operation read_merge(const Call *call) {
    static const Operation MERGES[] = {SCATTER_REPLACE, OP_ADD, OP_MULTIPLY,
                                       OP_MAX,          OP_MIN, OP_ADD};
    return MERGES[read_reduction(call)];
}

static thimble_type order_of(const Assignment *assignment) {
    bool compares = assignment->merge == OP_MAX || assignment->merge == OP_MIN;
    return compares ? assignment->data->type : THIMBLE_INT64;
}

static const Expr *merged(const Assignment *assignment, const Expr *own, const Expr *update) {
    if (assignment->merge == SCATTER_REPLACE) {
        return update;
    }
    thimble_type order = order_of(assignment);
    return flip_for_order(
        expr_binary(assignment->merge, flip_for_order(own, order), flip_for_order(update, order)),
        order);
}

// ---- As maps, which fuse with their neighbours ----

// Update by update, so that sizes stay sizes. NULL unless all is made of sizes.
static Tensor *assign_sizes(const Assignment *assignment, const Tensor *indices) {
    Tensor *data = assignment->data;
    const Shape *shape = &assignment->updates->shape;
    if (!data->elements || !indices->elements || !assignment->updates->elements) {
        return NULL;
    }
    Graph *graph = data->graph;
    Point here = point_in(&data->shape);
    for (int64_t i = 0; i < shape_element_count(graph, shape)->max; i++) {
        Point source = {0};
        unflatten_index(expr_integer(graph, i), shape->dims, shape->rank, source.at);
        const Expr *lands = expr_integer(graph, 1);
        for (int k = 0; k < data->shape.rank; k++) {
            const Expr *at = expr_substitute(assignment->target.at[k], source.at, shape->rank);
            lands = expr_and(lands, expr_equal(wrap_index(at, data->shape.dims[k]), here.at[k]));
        }
        const Expr *own = load_in_place(data);
        const Expr *update = expr_load(assignment->updates, source.at);
        data = map_like(data, expr_select(lands, merged(assignment, own, update), own));
    }
    return data;
}

// Positions on one axis of the data: start + step * the index of one axis of the updates, or of
// none.
typedef struct Progression {
    const Expr *start;
    const Expr *step;
    int axis; // or -1
    const Expr *end;
} Progression;

static bool find_progression(const Expr *position, const Shape *updates, const Expr *extent,
                             Progression *found) {
    const Expr *one = expr_integer(extent->graph, 1);
    *found = (Progression){position, one, position->axes ? __builtin_ctz(position->axes) : -1};
    if (found->axis >= 0 &&
        !expr_split_linear(position, found->axis, &found->start, &found->step)) {
        return false;
    }
    if (!expr_is_size(found->start) || !expr_is_constant(found->step) || found->step->min < 1) {
        return false;
    }
    const Expr *count = found->axis >= 0 ? updates->dims[found->axis] : one;
    const Expr *span = expr_plus(expr_multiply(expr_plus(count, -1), found->step), 1);
    if (expr_add(found->start, span)->max <= 0 || expr_is(span, 1)) {
        found->start = wrap_index(found->start, extent);
    } else if (found->start->min < 0) {
        return false;
    }
    found->end = expr_add(found->start, span);
    // What is provably out of range is left to the check of indices, which knows about branches.
    return found->start->max >= 0 && !expr_is(expr_less(extent, found->end), 1);
}

// Where the targets are a slice, each element can tell its update. Otherwise NULL.
static Tensor *assign_slice(const Assignment *assignment) {
    Tensor *data = assignment->data;
    Graph *graph = data->graph;
    const Shape *shape = &assignment->updates->shape;
    Progression slice[MAX_RANK];
    Point here = point_in(&data->shape);
    Point source = {0};
    const Expr *is_hit = expr_integer(graph, 1);
    for (int k = 0; k < data->shape.rank; k++) {
        const Progression *along = &slice[k];
        if (!find_progression(assignment->target.at[k], shape, data->shape.dims[k], &slice[k])) {
            return NULL;
        }
        const Expr *distance = expr_subtract(here.at[k], along->start);
        const Expr *steps = expr_integer(graph, 0);
        if (along->axis >= 0 && source.at[along->axis]) { // a diagonal
            steps = source.at[along->axis];
        } else if (along->axis >= 0) {
            steps = source.at[along->axis] = expr_floor_divide(distance, along->step);
            is_hit = expr_and(is_hit, expr_in_range(steps, shape->dims[along->axis]));
        }
        is_hit =
            expr_and(is_hit, expr_not(expr_subtract(distance, expr_multiply(steps, along->step))));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!source.at[axis] && !expr_is(shape->dims[axis], 1)) {
            return NULL;
        }
        source.at[axis] = source.at[axis] ? source.at[axis] : expr_integer(graph, 0);
    }
    const Expr *zero = expr_integer(graph, 0);
    const Expr *has_updates = expr_less(zero, shape_element_count(graph, shape));
    for (int k = 0; k < data->shape.rank; k++) {
        const Expr *excess = expr_max(expr_subtract(slice[k].end, data->shape.dims[k]),
                                      expr_times(slice[k].start, -1));
        graph_require_at_most(graph, expr_select(has_updates, excess, zero), zero,
                              "the amount by which an index is out of range");
    }
    const Expr *own = load_in_place(data);
    const Expr *update = expr_load_if(assignment->updates, source.at, is_hit);
    return map_like(data, expr_select(is_hit, merged(assignment, own, update), own));
}

// ---- As the algorithm ----

static Tensor *flipped(Tensor *x, thimble_type order) {
    return order == THIMBLE_UINT64 ? map_like(x, flip_for_order(load_in_place(x), order)) : x;
}

// `scatter` has the indices and the sizes.
static Tensor *assign_by_algorithm(const Assignment *assignment, Scatter scatter) {
    thimble_type order = order_of(assignment);
    Tensor *data = flipped(assignment->data, order);
    const Expr *own = trace_value(load_in_place(data));
    bool is_zeros = expr_is_constant(own) && own->value.integer == 0;
    scatter.shape = data->shape;
    scatter.data = is_zeros ? NULL : data;
    scatter.updates = flipped(assignment->updates, order);
    scatter.merge = assignment->merge;
    return flipped(graph_scatter(&scatter), order);
}

// Row-major positions among the data's first axes, for the updates' first `rank` axes.
static Scatter by_flat_indices(const Assignment *assignment, int depth, int rank) {
    Graph *graph = assignment->data->graph;
    const Shape *data = &assignment->data->shape;
    const Expr *position = expr_integer(graph, 0);
    for (int k = 0; k < depth; k++) {
        position = expr_add(expr_multiply(position, data->dims[k]),
                            wrap_index(assignment->target.at[k], data->dims[k]));
    }
    Shape shape = assignment->updates->shape;
    shape.rank = rank;
    return (Scatter){.indices = graph_map(graph, THIMBLE_INT64, &shape, position),
                     .outer = expr_integer(graph, 1),
                     .places = expr_product(graph, data->dims, depth),
                     .count = shape_element_count(graph, &shape),
                     .inner = expr_product(graph, data->dims + depth, data->rank - depth),
                     .moves_rows = true};
}

// Indices that were expanded along the inner axes, as a graph network's are, move whole rows.
static Scatter along_axis(const Assignment *assignment, Tensor *indices, int axis) {
    Graph *graph = indices->graph;
    const Shape *data = &assignment->data->shape;
    const Expr *index = assignment->target.at[axis];
    Shape rows = indices->shape;
    rows.rank = axis + 1;
    bool moves_rows = index->axes >> rows.rank == 0;
    bool is_expanded = moves_rows && rows.rank < data->rank;
    return (Scatter){.indices =
                         is_expanded ? graph_map(graph, THIMBLE_INT64, &rows, index) : indices,
                     .outer = expr_product(graph, rows.dims, axis),
                     .places = data->dims[axis],
                     .count = rows.dims[axis],
                     .inner = expr_product(graph, data->dims + rows.rank, data->rank - rows.rank),
                     .moves_rows = moves_rows};
}

// ---- The operators ----

static void scatter_elements(Call *call) {
    Tensor *data = call->inputs[0];
    int rank = data->shape.rank;
    int axis = axis_attribute(call, 0, rank);
    Tensor *indices = ranked_input(call, 1, rank, rank);
    Tensor *updates = shaped_input(call, 2, &indices->shape);
    bool covers_all = true;
    for (int k = 0; k < rank; k++) {
        if (k != axis) {
            graph_require_at_most(call->graph, indices->shape.dims[k], data->shape.dims[k],
                                  "a dimension of the indices");
            covers_all &=
                graph_knows_equal(call->graph, indices->shape.dims[k], data->shape.dims[k]);
        }
    }
    Assignment assignment = {data, updates, read_merge(call), point_in(&updates->shape)};
    assignment.target.at[axis] = trace_value(expr_load(indices, assignment.target.at));

    Tensor *result = assign_slice(&assignment);
    if (!result) {
        Scatter scatter = covers_all ? along_axis(&assignment, indices, axis)
                                     : by_flat_indices(&assignment, rank, rank);
        result = assign_sizes(&assignment, indices);
        result = result ? result : assign_by_algorithm(&assignment, scatter);
        check_wrapping_indices(covers_all ? scatter.indices : indices, data->shape.dims[axis],
                               result);
    }
    set_output(call, 0, result);
}

static void scatter_nd(Call *call) {
    Tensor *data = call->inputs[0];
    Tensor *indices = ranked_input(call, 1, 1, MAX_RANK);
    int row_rank = indices->shape.rank - 1;
    int64_t depth = fixed_size(call, indices->shape.dims[row_rank], "the length of an index");
    if (depth > data->shape.rank) {
        call_fail(call, "an index is longer than the data's rank");
    }
    Shape expected = indices->shape;
    expected.rank = row_rank;
    require_rank_fits(call, row_rank + data->shape.rank - (int)depth);
    for (int axis = (int)depth; axis < data->shape.rank; axis++) {
        expected.dims[expected.rank++] = data->shape.dims[axis];
    }
    Assignment assignment = {data, shaped_input(call, 2, &expected), read_merge(call)};
    Point source = point_in(&assignment.updates->shape);
    Point lookup = source;
    for (int k = 0; k < data->shape.rank; k++) {
        lookup.at[row_rank] = expr_integer(call->graph, k);
        assignment.target.at[k] = k < depth ? trace_value(expr_load(indices, lookup.at))
                                            : source.at[row_rank + k - depth];
    }

    Tensor *result = assign_slice(&assignment);
    if (!result) {
        Scatter scatter = by_flat_indices(&assignment, (int)depth, row_rank);
        scatter.indices = depth == 1 ? indices : scatter.indices;
        result = assign_sizes(&assignment, indices);
        result = result ? result : assign_by_algorithm(&assignment, scatter);
        check_index_tuples(indices, data->shape.dims, result);
    }
    set_output(call, 0, result);
}

// A mean is the quotient of two sums: of the values, and of ones in their places.
static void lower_with_mean(Call *call, void (*scatter)(Call *call)) {
    if (read_reduction(call) != REDUCTION_MEAN) {
        scatter(call);
        return;
    }
    Tensor *data = call->inputs[0];
    Tensor *indices = call->inputs[1];
    Tensor *updates = call->inputs[2];
    if (data->type == THIMBLE_BOOL) {
        call_fail(call, "booleans have no mean");
    }
    bool is_float = type_is_float(data->type);
    thimble_type wide = is_float ? wide_type(data->type) : THIMBLE_INT64;
    Call part = *call;
    part.inputs = (Tensor *[]){map_cast(data, wide), indices, map_cast(updates, wide)};
    scatter(&part);
    const Expr *sum = load_in_place(part.outputs[0]);
    part.inputs[0] = map_filled(call->graph, THIMBLE_INT32, &data->shape, 1);
    part.inputs[2] = map_filled(call->graph, THIMBLE_INT32, &updates->shape, 1);
    scatter(&part);
    const Expr *count = expr_convert(load_in_place(part.outputs[0]), sum->type);
    set_output(call, 0, map_like(data, (is_float ? expr_divide : expr_floor_divide)(sum, count)));
}

static void lower_scatter_elements(Call *call) {
    lower_with_mean(call, scatter_elements);
}

static void lower_scatter_nd(Call *call) {
    lower_with_mean(call, scatter_nd);
}

// The updates are consecutive, so each element can tell its own.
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
    if (call_input(call, 2)) {
        Shape wanted = known_shape(call, 2);
        require_count(call, wanted.rank, shape.rank, "output_shape");
        return wanted;
    }
    for (int k = 0; k < sliding->rank; k++) {
        const SlidingAxis *axis = &sliding->axes[k];
        const Expr *padded =
            expr_plus(expr_times(expr_plus(shape.dims[2 + k], -1), axis->stride), axis->taps);
        shape.dims[2 + k] =
            checked_dim(call, expr_subtract(padded, expr_add(axis->before, axis->after)));
    }
    return shape;
}

static void lower_max_unpool(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = ranked_input(call, 0, 3, MAX_RANK);
    Tensor *indices = shaped_input(call, 1, &x->shape);
    Sliding sliding = read_sliding(call, x->shape.rank - 2, NULL);
    Shape shape = unpooled_shape(call, &sliding);

    const Expr *one = expr_integer(graph, 1);
    Scatter scatter = {.shape = shape,
                       .indices = indices,
                       .updates = x,
                       .outer = one,
                       .places = shape_element_count(graph, &shape),
                       .count = shape_element_count(graph, &x->shape),
                       .inner = one,
                       .merge = SCATTER_REPLACE};
    set_output(call, 0, graph_scatter(&scatter));
    graph_check_indices(indices, expr_integer(graph, 0), scatter.places, call->outputs[0]);
}

static const Operator ROWS[] = {
    {"Col2Im", 18, lower_col2im, "number integer integer", "dilations pads strides"},
    {"MaxUnpool", 9, lower_max_unpool, "float integer integer?", "kernel_shape pads strides"},
    {"Scatter", 9, lower_scatter_elements, "Any integer Any", "axis"},
    {"ScatterElements", 11, lower_scatter_elements, "Any integer Any", "axis reduction"},
    {"ScatterND", 11, lower_scatter_nd, "Any integer Any", "reduction"},
    {"TensorScatter", 24, lower_tensor_scatter, "Any Any integer?", "axis mode"},
};

const OperatorFamily SCATTER_OPERATORS = {"Scattering", ROWS, COUNT_OF(ROWS)};
