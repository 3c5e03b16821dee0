// Pooling: a reduction whose extra axes are the taps of the window.
#include "builder/onnx/ops/sliding.h"

enum {
    MOST_JOINT_TAPS = 8 // on one axis
};

typedef struct Pool {
    Tensor *input;
    Sliding sliding;
    Domain domain;
    Point source;          // of the current tap
    const Expr *is_inside; // and not in the padding
    const Expr *element;   // 0 in the padding
} Pool;

// Gives the value of each window.
typedef const Expr *PoolFormula(const Call *call, const Pool *pool);

static Pool pool_over(Tensor *x, const Sliding *sliding, const Shape *shape) {
    Pool pool = {x, *sliding, domain_over(x->graph, shape, 0), point_in(shape)};
    pool.is_inside = expr_integer(x->graph, 1);
    for (int k = 0; k < pool.sliding.rank; k++) {
        const SlidingAxis *axis = &pool.sliding.axes[k];
        const Expr *tap = domain_add_axis(&pool.domain, expr_integer(x->graph, axis->taps));
        const Expr *position = sliding_source(axis, pool.source.at[2 + k], tap);
        pool.source.at[2 + k] = position;
        pool.is_inside = expr_and(pool.is_inside, expr_not(is_negative(position)));
        if (pool.sliding.overhangs || !expr_is(axis->after, 0)) {
            pool.is_inside = expr_and(pool.is_inside, expr_less(position, x->shape.dims[2 + k]));
        }
    }
    pool.element = expr_load_if(x, pool.source.at, pool.is_inside);
    return pool;
}

// Whether an axis is long, and the windows overlap enough on the others to share its results.
static bool is_better_alone(const Sliding *sliding, int k) {
    double overlap = 1;
    for (int other = 0; other < sliding->rank; other++) {
        const SlidingAxis *axis = &sliding->axes[other];
        overlap *= other == k ? 1 : (double)axis->taps / (double)axis->stride;
    }
    return sliding->axes[k].taps > MOST_JOINT_TAPS && overlap >= 2;
}

// Maxima, means and norms are all separable, so a large window goes one axis at a time.
static Tensor *pool_by(const Call *call, PoolFormula *formula) {
    Tensor *x = ranked_input(call, 0, 3, MAX_RANK);
    const Expr *zero = expr_integer(call->graph, 0);
    const SlidingAxis still = {expr_integer(call->graph, 1), 1, 1, 1, zero, zero};
    Sliding sliding = read_sliding(call, x->shape.rank - 2, NULL);
    Shape shape = slide_over_all(call, &sliding, &x->shape);
    for (int k = 0; k < sliding.rank; k++) {
        if (is_better_alone(&sliding, k)) {
            Sliding alone = sliding;
            for (int other = 0; other < sliding.rank; other++) {
                alone.axes[other] = other == k ? sliding.axes[k] : still;
            }
            sliding.axes[k] = still;
            Shape part = x->shape;
            part.dims[2 + k] = shape.dims[2 + k];
            Pool pool = pool_over(x, &alone, &part);
            x = domain_compute(&pool.domain, wide_type(x->type), formula(call, &pool));
        }
    }
    Pool pool = pool_over(x, &sliding, &shape);
    return domain_compute(&pool.domain, call->inputs[0]->type, formula(call, &pool));
}

static const Expr *window_maximum(const Call *call, const Pool *pool) {
    const Expr *lowest = lowest_value(call->graph, call->inputs[0]->type);
    return domain_reduce(&pool->domain, OP_REDUCE_MAX,
                         expr_select(pool->is_inside, pool->element, lowest));
}

// The position in the whole input of each window's first maximum.
static Tensor *maximum_positions(const Call *call, const Pool *pool) {
    Graph *graph = call->graph;
    const Shape *input = &pool->input->shape;
    const Expr *maximum = window_maximum(call, pool);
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
    set_output(call, 0, pool_by(call, window_maximum));
    if (wants_output(call, 1)) {
        Tensor *x = call->inputs[0];
        Sliding sliding = read_sliding(call, x->shape.rank - 2, NULL);
        Shape shape = slide_over_all(call, &sliding, &x->shape);
        Pool pool = pool_over(x, &sliding, &shape);
        set_output(call, 1, maximum_positions(call, &pool));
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
    if (pool->sliding.overhangs || (!counts_padding && !expr_is(axis->after, 0))) {
        const Expr *limit = counts_padding ? expr_add(size, axis->after) : size;
        end = expr_min(end, expr_ceil_divide(expr_subtract(limit, start), dilation));
    }
    if (counts_padding) {
        return end;
    }
    return expr_subtract(end, expr_max(expr_ceil_divide(expr_times(start, -1), dilation), zero));
}

static const Expr *window_mean(const Call *call, const Pool *pool) {
    bool counts_padding = flag_attribute(call, "count_include_pad", false);
    const Expr *one = expr_integer(call->graph, 1);
    const Expr *count = one;
    for (int k = 0; k < pool->sliding.rank; k++) {
        count = expr_multiply(count, expr_max(counted_taps(pool, k, counts_padding), one));
    }
    const Expr *sum = domain_reduce(&pool->domain, OP_REDUCE_SUM, pool->element);
    return expr_multiply(sum, reciprocal(expr_convert(count, sum->type)));
}

static void lower_average_pool(Call *call) {
    set_output(call, 0, pool_by(call, window_mean));
}

static const Expr *p_norm(const Call *call, const Domain *domain, const Expr *x) {
    double p = (double)count_attribute(call, "p", 2);
    const Expr *power = expr_binary(OP_POWER, expr_unary(OP_ABS, x), number_like(x, p));
    const Expr *sum = domain_reduce(domain, OP_REDUCE_SUM, power);
    return p == 2 ? expr_unary(OP_SQRT, sum) : expr_binary(OP_POWER, sum, number_like(x, 1 / p));
}

static const Expr *window_norm(const Call *call, const Pool *pool) {
    return p_norm(call, &pool->domain, pool->element);
}

static void lower_lp_pool(Call *call) {
    set_output(call, 0, pool_by(call, window_norm));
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
