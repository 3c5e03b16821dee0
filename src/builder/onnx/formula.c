#include "builder/onnx/formula.h"

#include <math.h>

// ---- Domains ----

Point point_in(const Shape *shape) {
    Point point = {0};
    shape_indices(shape, point.at);
    return point;
}

Domain domain_over(Graph *graph, const Shape *shape, uint32_t reduced) {
    Domain domain = {graph, .rank = shape->rank, .axis_count = shape->rank, .reduced = reduced};
    for (int axis = 0; axis < shape->rank; axis++) {
        domain.extents[axis] = shape->dims[axis];
    }
    return domain;
}

const Expr *domain_add_axis(Domain *domain, const Expr *extent) {
    if (domain->axis_count == MAX_AXES) {
        graph_fail(domain->graph, THIMBLE_ERROR_UNSUPPORTED, "it needs more than %d nested loops",
                   MAX_AXES);
    }
    int axis = domain->axis_count++;
    domain->extents[axis] = extent;
    domain->reduced |= 1U << axis;
    return expr_index(axis, extent);
}

const Expr *domain_reduced_count(const Domain *domain) {
    const Expr *count = expr_integer(domain->graph, 1);
    for (int axis = 0; axis < domain->axis_count; axis++) {
        if (domain->reduced & (1U << axis)) {
            count = expr_multiply(count, domain->extents[axis]);
        }
    }
    return count;
}

// A domain with one element to reduce is a plain map.
static bool reduces(const Domain *domain) {
    return !expr_is(domain_reduced_count(domain), 1);
}

const Expr *domain_reduce(const Domain *domain, Operation op, const Expr *x) {
    if (reduces(domain)) {
        return expr_reduce(op, x);
    }
    return op == OP_REDUCE_VARIANCE ? expr_subtract(x, x) : x;
}

const Expr *domain_mean(const Domain *domain, const Expr *x) {
    const Expr *sum = domain_reduce(domain, OP_REDUCE_SUM, x);
    const Expr *count = expr_convert(domain_reduced_count(domain), x->type);
    return x->type == VALUE_INTEGER ? expr_divide(sum, count)
                                    : expr_multiply(sum, reciprocal(count));
}

Tensor *domain_compute(const Domain *domain, thimble_type type, const Expr *value) {
    if (reduces(domain)) {
        return graph_reduce(domain->graph, type, domain->rank, domain->extents, domain->axis_count,
                            domain->reduced, value);
    }
    Shape shape = {domain->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = domain->extents[axis];
    }
    return graph_map(domain->graph, type, &shape, value);
}

uint32_t axis_range(int first, int end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}

// ---- Maps and views ----

bool tensors_are_alike(const Tensor *a, const Tensor *b) {
    return a->type == b->type && shape_equal(&a->shape, &b->shape);
}

Tensor *literal_from(Graph *graph, thimble_type type, const void *elements, int64_t count) {
    Source *source = WORK_NEW(graph->work, Source, 1);
    *source = source_from_bytes(elements, (size_t)count * type_size(type));
    Shape shape = shape_from_dims(graph, &count, 1);
    return graph_literal(graph, graph->origin, type, &shape, source, 0);
}

Tensor *map_like(const Tensor *model, const Expr *value) {
    return graph_map(model->graph, model->type, &model->shape, value);
}

Tensor *map_filled(Graph *graph, thimble_type type, const Shape *shape, double value) {
    return graph_map(graph, type, shape, expr_number(graph, value_type_of(type), value));
}

Tensor *map_cast(Tensor *tensor, thimble_type type) {
    if (tensor->type == type) {
        return tensor;
    }
    const Expr *value = convert_element(load_in_place(tensor), tensor->type, type);
    return graph_map(tensor->graph, type, &tensor->shape, value);
}

const Expr *load_stretched(const Call *call, Tensor *tensor, const Shape *shape) {
    Shape both = broadcast_shapes(call->graph, shape, &tensor->shape);
    if (both.rank > shape->rank) {
        call_fail(call, "the shape %s does not broadcast to %s",
                  shape_to_string(call->graph, &tensor->shape),
                  shape_to_string(call->graph, shape));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        graph_require_equal(call->graph, both.dims[axis], shape->dims[axis],
                            "a broadcast input's dimension and the result's");
    }
    return load_broadcast(tensor, shape);
}

Tensor *view_slice(Tensor *tensor, int axis, const Expr *begin, const Expr *extent) {
    if (expr_is(begin, 0) && extent == tensor->shape.dims[axis]) {
        return tensor;
    }
    Shape shape = tensor->shape;
    shape.dims[axis] = extent;
    Point source = point_in(&shape);
    source.at[axis] = expr_add(source.at[axis], begin);
    return graph_map(tensor->graph, tensor->type, &shape, expr_load(tensor, source.at));
}

// Leaves out some axes, reading each of them at `position`.
static Tensor *view_without(Tensor *tensor, uint32_t axes, const Expr *position) {
    Shape shape = {0};
    Point source = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Expr *dim = tensor->shape.dims[axis];
        if (axes & (1U << axis)) {
            source.at[axis] = position;
        } else {
            source.at[axis] = expr_index(shape.rank, dim);
            shape.dims[shape.rank++] = dim;
        }
    }
    return graph_map(tensor->graph, tensor->type, &shape, expr_load(tensor, source.at));
}

Tensor *view_at(Tensor *tensor, int axis, int64_t position) {
    return view_at_size(tensor, axis, expr_integer(tensor->graph, position));
}

Tensor *view_at_size(Tensor *tensor, int axis, const Expr *position) {
    return view_without(tensor, 1U << axis, position);
}

Tensor *view_first_axis_at(Tensor *tensor, int axis) {
    int permutation[MAX_RANK];
    for (int place = 0; place < tensor->shape.rank; place++) {
        permutation[place] = place < axis ? place + 1 : place;
    }
    permutation[axis] = 0;
    return view_transpose(tensor, permutation);
}

Tensor *view_axis_first(Tensor *tensor, int axis) {
    int permutation[MAX_RANK] = {axis};
    for (int place = 1; place < tensor->shape.rank; place++) {
        permutation[place] = place <= axis ? place - 1 : place;
    }
    return axis > 0 ? view_transpose(tensor, permutation) : tensor;
}

Shape stacked_shape(const Call *call, const Expr *count, const Shape *shape) {
    require_rank_fits(call, shape->rank + 1);
    Shape stacked = {shape->rank + 1, {count}};
    for (int axis = 0; axis < shape->rank; axis++) {
        stacked.dims[axis + 1] = shape->dims[axis];
    }
    return stacked;
}

Tensor *view_squeeze(Tensor *tensor, uint32_t axes) {
    return axes ? view_without(tensor, axes, expr_integer(tensor->graph, 0)) : tensor;
}

Tensor *view_unsqueeze(Tensor *tensor, uint32_t axes) {
    Shape shape = {0};
    Point source = {0};
    int kept = 0;
    for (; kept < tensor->shape.rank || axes >> shape.rank; shape.rank++) {
        if (axes & (1U << shape.rank)) {
            shape.dims[shape.rank] = expr_integer(tensor->graph, 1);
        } else {
            shape.dims[shape.rank] = tensor->shape.dims[kept];
            source.at[kept++] = expr_index(shape.rank, shape.dims[shape.rank]);
        }
    }
    return graph_map(tensor->graph, tensor->type, &shape, expr_load(tensor, source.at));
}

Tensor *view_flat(Tensor *tensor) {
    const Expr *count = shape_element_count(tensor->graph, &tensor->shape);
    return view_reshape(tensor, &SHAPE(count));
}

Tensor *view_stack(const Call *call, TensorList parts, int axis) {
    const Tensor *first = parts.items[0];
    require_rank_fits(call, first->shape.rank + 1);
    Tensor **layers = WORK_NEW(call->graph->work, Tensor *, parts.count);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->shape.rank != first->shape.rank ||
            parts.items[i]->type != first->type) {
            call_fail(call, "an output's rank or type changes from one step to the next");
        }
        layers[i] = view_unsqueeze(parts.items[i], 1U << axis);
    }
    return view_concat(layers, parts.count, axis);
}

// ---- Arithmetic ----

thimble_type wide_type(thimble_type type) {
    return type == THIMBLE_FLOAT16 || type == THIMBLE_BFLOAT16 ? THIMBLE_FLOAT32 : type;
}

bool type_is_signed(thimble_type type) {
    return type == THIMBLE_INT8 || type == THIMBLE_INT16 || type == THIMBLE_INT32 ||
           type == THIMBLE_INT64 || type_is_float(type);
}

const Expr *highest_value(Graph *graph, thimble_type type) {
    if (type_is_float(type)) {
        return expr_number(graph, value_type_of(type), INFINITY);
    }
    int bits = type == THIMBLE_BOOL ? 1 : 8 * (int)type_size(type) - type_is_signed(type);
    return expr_integer(graph, (int64_t)(UINT64_MAX >> (64 - bits)));
}

const Expr *lowest_value(Graph *graph, thimble_type type) {
    if (type_is_float(type)) {
        return expr_number(graph, value_type_of(type), -INFINITY);
    }
    int64_t highest = highest_value(graph, type)->value.integer;
    return expr_integer(graph, type_is_signed(type) ? -highest - 1 : 0);
}

const Expr *flip_for_order(const Expr *x, thimble_type type) {
    return type == THIMBLE_UINT64 ? expr_binary(OP_XOR, x, expr_integer(x->graph, INT64_MIN)) : x;
}

const Expr *convert_element(const Expr *x, thimble_type from, thimble_type to) {
    if (from == THIMBLE_UINT64 && type_is_float(to)) {
        // Halving brings it within the signed range; keeping the low bit keeps the rounding right.
        const Expr *one = number_like(x, 1);
        const Expr *half =
            expr_binary(OP_OR, expr_binary(OP_SHIFT_RIGHT, x, one), expr_binary(OP_AND, x, one));
        return expr_select(is_negative(x), scaled(expr_cast(half, to), 2), expr_cast(x, to));
    }
    if (type_is_float(from) && to == THIMBLE_UINT64) {
        const Expr *upper_half = flip_for_order(expr_cast(shifted(x, -0x1p63), to), to);
        return expr_select(expr_less_equal(number_like(x, 0x1p63), x), upper_half,
                           expr_cast(x, to));
    }
    return expr_cast(x, to);
}

const Expr *round_and_saturate(const Expr *x, thimble_type type) {
    const Expr *nearest = expr_convert(expr_unary(OP_ROUND, x), VALUE_INTEGER);
    return clamped(nearest, lowest_value(x->graph, type), highest_value(x->graph, type));
}

const Expr *number_like(const Expr *x, double value) {
    return expr_number(x->graph, x->type, value);
}

const Expr *as_float(const Expr *x) {
    return expr_convert(x, VALUE_FLOAT);
}

const Expr *scaled(const Expr *x, double factor) {
    return expr_multiply(x, number_like(x, factor));
}

const Expr *shifted(const Expr *x, double amount) {
    return expr_add(x, number_like(x, amount));
}

const Expr *squared(const Expr *x) {
    return expr_multiply(x, x);
}

const Expr *reciprocal(const Expr *x) {
    return expr_divide(number_like(x, 1), x);
}

const Expr *clamped(const Expr *x, const Expr *low, const Expr *high) {
    return expr_min(expr_max(x, low), high);
}

const Expr *is_negative(const Expr *x) {
    return expr_less(x, number_like(x, 0));
}

const Expr *is_nan(const Expr *x) {
    return expr_not(expr_equal(x, x));
}

const Expr *wrap_index(const Expr *index, const Expr *extent) {
    return expr_select(is_negative(index), expr_add(index, extent), index);
}

void check_wrapping_indices(Tensor *indices, const Expr *extent, const Tensor *user) {
    graph_check_indices(indices, expr_times(extent, -1), extent, user);
}

void check_index_tuples(Tensor *indices, const Expr *const *extents, const Tensor *user) {
    int last = indices->shape.rank - 1;
    for (int64_t k = 0; k < indices->shape.dims[last]->max; k++) {
        check_wrapping_indices(view_at(indices, last, k), extents[k], user);
    }
}

void check_lengths(Tensor *lengths, const Expr *longest, const Tensor *user) {
    if (lengths) {
        graph_check_indices(lengths, number_like(longest, 0), expr_plus(longest, 1), user);
    }
}

const Expr *quotient_by(const Expr *x, int64_t divisor) {
    return expr_floor_divide(x, expr_integer(x->graph, divisor));
}

const Expr *remainder_by(const Expr *x, int64_t divisor) {
    return expr_modulo(x, expr_integer(x->graph, divisor));
}
