// Pooling: a reduction whose extra axes are the taps of the window.
#include "builder/onnx/ops/sliding.h"

typedef struct Pool {
    Tensor *input;
    Sliding sliding;
    Domain domain;
    Point source;          // of the current tap
    const Expr *is_inside; // and not in the padding
    const Expr *element;   // 0 in the padding
} Pool;

static Pool read_pool(const Call *call) {
    Tensor *x = ranked_input(call, 0, 3, MAX_RANK);
    Pool pool = {x, read_sliding(call, x->shape.rank - 2, NULL)};
    Shape shape = slide_over_all(call, &pool.sliding, &x->shape);
    pool.domain = domain_over(call->graph, &shape, 0);
    pool.source = point_in(&shape);
    pool.is_inside = expr_integer(call->graph, 1);
    for (int k = 0; k < pool.sliding.rank; k++) {
        const SlidingAxis *axis = &pool.sliding.axes[k];
        const Expr *tap = domain_add_axis(&pool.domain, expr_integer(call->graph, axis->taps));
        const Expr *position = sliding_source(axis, pool.source.at[2 + k], tap);
        pool.source.at[2 + k] = position;
        pool.is_inside = expr_and(pool.is_inside, expr_not(is_negative(position)));
        if (pool.sliding.rounds_up || !expr_is(axis->after, 0)) {
            pool.is_inside = expr_and(pool.is_inside, expr_less(position, x->shape.dims[2 + k]));
        }
    }
    pool.element = expr_load_if(x, pool.source.at, pool.is_inside);
    return pool;
}

// The position in the whole input of each window's first maximum.
static Tensor *maximum_positions(const Call *call, const Pool *pool, const Expr *maximum) {
    Graph *graph = call->graph;
    const Shape *input = &pool->input->shape;
    const Expr *is_maximum = expr_or(expr_equal(pool->element, maximum), is_nan(pool->element));
    const Expr *candidate =
        expr_select(expr_and(pool->is_inside, is_maximum),
                    flatten_indices(graph, pool->source.at, input->dims, input->rank),
                    shape_element_count(graph, input));
    const Expr *first = domain_reduce(&pool->domain, OP_REDUCE_MIN, candidate);
    Tensor *positions = domain_compute(&pool->domain, THIMBLE_INT64, first);
    if (!flag_attribute(call, "storage_order", false)) {
        return positions;
    }
    Point point = {0};
    unflatten_index(load_in_place(positions), input->dims, input->rank, point.at);
    Point reversed = point;
    Shape column_major = *input;
    for (int axis = 2; axis < input->rank; axis++) {
        reversed.at[axis] = point.at[input->rank + 1 - axis];
        column_major.dims[axis] = input->dims[input->rank + 1 - axis];
    }
    return map_like(positions, flatten_indices(graph, reversed.at, column_major.dims, input->rank));
}

static void lower_max_pool(Call *call) {
    Pool pool = read_pool(call);
    thimble_type type = pool.input->type;
    const Expr *tap = expr_select(pool.is_inside, pool.element, lowest_value(call->graph, type));
    const Expr *maximum = domain_reduce(&pool.domain, OP_REDUCE_MAX, tap);
    set_output(call, 0, domain_compute(&pool.domain, type, maximum));
    if (wants_output(call, 1)) {
        set_output(call, 1, maximum_positions(call, &pool, maximum));
    }
}

// How many of a window's taps on one axis count towards its average.
static const Expr *counted_taps(const Pool *pool, int k, bool counts_padding) {
    const SlidingAxis *axis = &pool->sliding.axes[k];
    const Expr *size = pool->input->shape.dims[2 + k];
    const Expr *zero = number_like(size, 0);
    const Expr *dilation = expr_integer(size->graph, axis->dilation);
    const Expr *start = sliding_source(axis, expr_index(2 + k, pool->domain.extents[2 + k]), zero);

    const Expr *end = expr_integer(size->graph, axis->taps);
    if (pool->sliding.rounds_up || (!counts_padding && !expr_is(axis->after, 0))) {
        const Expr *limit = counts_padding ? expr_add(size, axis->after) : size;
        end = expr_min(end, expr_ceil_divide(expr_subtract(limit, start), dilation));
    }
    if (counts_padding) {
        return end;
    }
    return expr_subtract(end, expr_max(expr_ceil_divide(expr_times(start, -1), dilation), zero));
}

static void lower_average_pool(Call *call) {
    Pool pool = read_pool(call);
    bool counts_padding = flag_attribute(call, "count_include_pad", false);
    const Expr *one = expr_integer(call->graph, 1);
    const Expr *count = one;
    for (int k = 0; k < pool.sliding.rank; k++) {
        count = expr_multiply(count, expr_max(counted_taps(&pool, k, counts_padding), one));
    }
    const Expr *sum = domain_reduce(&pool.domain, OP_REDUCE_SUM, pool.element);
    const Expr *mean = expr_multiply(sum, reciprocal(expr_convert(count, sum->type)));
    set_output(call, 0, domain_compute(&pool.domain, pool.input->type, mean));
}

static const Expr *p_norm(const Call *call, const Domain *domain, const Expr *x) {
    double p = (double)count_attribute(call, "p", 2);
    const Expr *power = expr_binary(OP_POWER, expr_unary(OP_ABS, x), number_like(x, p));
    const Expr *sum = domain_reduce(domain, OP_REDUCE_SUM, power);
    return p == 2 ? expr_unary(OP_SQRT, sum) : expr_binary(OP_POWER, sum, number_like(x, 1 / p));
}

static void lower_lp_pool(Call *call) {
    Pool pool = read_pool(call);
    const Expr *norm = p_norm(call, &pool.domain, pool.element);
    set_output(call, 0, domain_compute(&pool.domain, pool.input->type, norm));
}

// ---- Over all positions ----

static Domain all_positions(const Call *call) {
    const Shape *shape = &ranked_input(call, 0, 2, MAX_RANK)->shape;
    return domain_over(call->graph, shape, axis_range(2, shape->rank));
}

static void lower_global_average_pool(Call *call) {
    Tensor *x = call->inputs[0];
    Domain domain = all_positions(call);
    set_output(call, 0, domain_compute(&domain, x->type, domain_mean(&domain, load_in_place(x))));
}

static void lower_global_max_pool(Call *call) {
    Tensor *x = call->inputs[0];
    Domain domain = all_positions(call);
    const Expr *maximum = domain_reduce(&domain, OP_REDUCE_MAX, load_in_place(x));
    set_output(call, 0, domain_compute(&domain, x->type, maximum));
}

static void lower_global_lp_pool(Call *call) {
    Tensor *x = call->inputs[0];
    Domain domain = all_positions(call);
    set_output(call, 0, domain_compute(&domain, x->type, p_norm(call, &domain, load_in_place(x))));
}

static const Operator ROWS[] = {
    {"AveragePool", 7, lower_average_pool, "float",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", 1, lower_global_average_pool, "float"},
    {"GlobalLpPool", 2, lower_global_lp_pool, "float", "p"},
    {"GlobalMaxPool", 1, lower_global_max_pool, "float"},
    {"LpPool", 2, lower_lp_pool, "float",
     "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", 1, lower_max_pool, "number",
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
};

const OperatorFamily POOLING_OPERATORS = {"Pooling", ROWS, COUNT_OF(ROWS)};
