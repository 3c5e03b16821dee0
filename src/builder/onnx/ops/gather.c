// Operators that read where their data says. An index out of range never leads outside the
// tensor, and fails the run.
#include "builder/onnx/formula.h"

// Sets one index of `source` from data, and returns whether it is in range.
static const Expr *place_index(const Call *call, const Tensor *data, int axis, const Expr *index,
                               Point *source) {
    const Expr *dim = data->shape.dims[axis];
    source->at[axis] = wrap_index(index, dim);
    if (dim->min == 0 && (dim->max == 0 || dim->contents & HAS_REPEAT_INDEX)) {
        return expr_in_range(source->at[axis], dim);
    }
    if (!expr_is_size(index)) {
        // A wrong index fails the run, so it only has to stay inside, which costs less than a
        // guard.
        const Expr *count = shape_element_count(call->graph, &call->inputs[1]->shape);
        graph_require_at_most(call->graph, expr_min(count, number_like(dim, 1)), dim,
                              "one element, compared with the axis that is indexed,");
        source->at[axis] = expr_modulo(index, dim);
        return number_like(index, 1);
    }
    // It is known before the run, so a wrong one can be an error, and the load needs no guard.
    const Expr *distance =
        expr_select(is_negative(index), expr_subtract(number_like(index, -1), index), index);
    graph_require_at_most(call->graph, distance, expr_plus(dim, -1),
                          "an index, counted from its end of the axis,");
    return number_like(index, 1);
}

static Tensor *gather(const Call *call, Tensor *data, Tensor *indices, int axis) {
    int index_rank = indices->shape.rank;
    Shape shape = {data->shape.rank - 1 + index_rank};
    require_rank_fits(call, shape.rank);
    Point source = {0};
    for (int k = 0; k < data->shape.rank; k++) {
        if (k != axis) {
            int place = k < axis ? k : k - 1 + index_rank;
            shape.dims[place] = data->shape.dims[k];
            source.at[k] = expr_index(place, shape.dims[place]);
        }
    }
    for (int k = 0; k < index_rank; k++) {
        shape.dims[axis + k] = indices->shape.dims[k];
    }
    Point out = point_in(&shape);
    const Expr *is_valid =
        place_index(call, data, axis, expr_load(indices, out.at + axis), &source);
    Tensor *result =
        graph_map(call->graph, data->type, &shape, expr_load_if(data, source.at, is_valid));
    check_wrapping_indices(indices, data->shape.dims[axis], result);
    return result;
}

static void lower_gather(Call *call) {
    Tensor *data = call->inputs[0];
    int axis = axis_attribute(call, 0, data->shape.rank);
    set_output(call, 0, gather(call, data, call->inputs[1], axis));
}

static void lower_gather_elements(Call *call) {
    Tensor *data = call->inputs[0];
    int rank = data->shape.rank;
    Tensor *indices = ranked_input(call, 1, rank, rank);
    int axis = axis_attribute(call, 0, rank);
    for (int k = 0; k < rank; k++) {
        if (k != axis) {
            graph_require_at_most(call->graph, indices->shape.dims[k], data->shape.dims[k],
                                  "a dimension of the indices");
        }
    }
    Point source = point_in(&indices->shape);
    const Expr *is_valid = place_index(call, data, axis, load_in_place(indices), &source);
    const Expr *value = expr_load_if(data, source.at, is_valid);
    set_output(call, 0, graph_map(call->graph, data->type, &indices->shape, value));
    check_wrapping_indices(indices, data->shape.dims[axis], call->outputs[0]);
}

static void lower_gather_nd(Call *call) {
    Tensor *data = call->inputs[0];
    Tensor *indices = ranked_input(call, 1, 1, MAX_RANK);
    int last = indices->shape.rank - 1;
    int64_t batch_rank = integer_attribute(call, "batch_dims", 0);
    int64_t depth = fixed_size(call, indices->shape.dims[last], "the length of an index");
    if (batch_rank < 0 || batch_rank > last || batch_rank + depth > data->shape.rank) {
        call_fail(call, "batch_dims and the length of an index do not fit the ranks of its inputs");
    }
    int first_kept = (int)(batch_rank + depth);
    Shape shape = indices->shape;
    shape.rank = last;
    require_rank_fits(call, last + data->shape.rank - first_kept);

    Point source = {0};
    for (int axis = first_kept; axis < data->shape.rank; axis++) {
        source.at[axis] = expr_index(shape.rank, data->shape.dims[axis]);
        shape.dims[shape.rank++] = data->shape.dims[axis];
    }
    Point lookup = point_in(&indices->shape);
    const Expr *is_valid = expr_integer(call->graph, 1);
    for (int axis = 0; axis < first_kept; axis++) {
        if (axis < batch_rank) {
            graph_require_equal(call->graph, data->shape.dims[axis], shape.dims[axis],
                                "the batch dimensions of the data and the indices");
            source.at[axis] = lookup.at[axis];
            continue;
        }
        lookup.at[last] = expr_integer(call->graph, axis - batch_rank);
        const Expr *index = expr_load(indices, lookup.at);
        is_valid = expr_and(is_valid, place_index(call, data, axis, index, &source));
    }
    const Expr *value = expr_load_if(data, source.at, is_valid);
    set_output(call, 0, graph_map(call->graph, data->type, &shape, value));
    check_index_tuples(indices, data->shape.dims + batch_rank, call->outputs[0]);
}

static void lower_reverse_sequence(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    int batch_axis = checked_axis(call, integer_attribute(call, "batch_axis", 1), 2);
    int time_axis = checked_axis(call, integer_attribute(call, "time_axis", 0), 2);
    if (batch_axis == time_axis) {
        call_fail(call, "batch_axis and time_axis are the same");
    }
    Tensor *lengths = shaped_input(call, 1, &SHAPE(x->shape.dims[batch_axis]));
    Point source = point_in(&x->shape);
    const Expr *time = source.at[time_axis];
    const Expr *length = LOAD(lengths, source.at[batch_axis]);
    const Expr *mirrored = expr_subtract(expr_plus(length, -1), time);
    source.at[time_axis] = expr_select(expr_less(time, length), mirrored, time);
    const Expr *is_valid = expr_in_range(source.at[time_axis], x->shape.dims[time_axis]);
    set_output(call, 0, map_like(x, expr_load_if(x, source.at, is_valid)));
    check_lengths(lengths, x->shape.dims[time_axis], call->outputs[0]);
}

static const Operator ROWS[] = {
    {"Gather", 1, lower_gather, "any integer", "axis"},
    {"GatherElements", 11, lower_gather_elements, "any integer", "axis"},
    {"GatherND", 11, lower_gather_nd, "any integer", "batch_dims"},
    {"ReverseSequence", 10, lower_reverse_sequence, "any integer", "batch_axis time_axis"},
};

const OperatorFamily GATHER_OPERATORS = {"Gathering", ROWS, COUNT_OF(ROWS)};
