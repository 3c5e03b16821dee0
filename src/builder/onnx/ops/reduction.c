// Reductions along axes, positions of extremes, and running totals.
#include "builder/ir/algorithms/scan.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/values/choice.h"

#include <math.h>

typedef enum Reduction {
    REDUCE_SUM,
    REDUCE_SUM_SQUARE,
    REDUCE_MEAN,
    REDUCE_PRODUCT,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP
} Reduction;

// Of no elements, it is the type's own limit.
static const Expr *extreme(const Domain *domain, Operation op, const Expr *x, thimble_type type) {
    const Expr *result = flip_for_order(domain_reduce(domain, op, flip_for_order(x, type)), type);
    const Expr *count = domain_reduced_count(domain);
    const Expr *limit =
        op == OP_REDUCE_MAX ? lowest_value(x->graph, type) : highest_value(x->graph, type);
    if (type_is_float(type) || type_size(type) == sizeof(int64_t) || count->min > 0) {
        return result;
    }
    return op == OP_REDUCE_MAX ? expr_max(result, limit) : expr_min(result, limit);
}

static const Expr *as_real(const Expr *x) {
    return x->type == VALUE_INTEGER ? expr_convert(x, VALUE_DOUBLE) : x;
}

// log(sum(exp(x))) about the largest x, so that nothing overflows. `x` is over the domain.
static Tensor *log_sum_exp(const Domain *domain, const Expr *x, thimble_type type) {
    const Expr *peak = domain_reduce(domain, OP_REDUCE_MAX, x);
    const Expr *is_finite = expr_less(expr_unary(OP_ABS, peak), number_like(x, INFINITY));
    thimble_type real_type = x->type == VALUE_DOUBLE ? THIMBLE_FLOAT64 : THIMBLE_FLOAT32;
    Tensor *center =
        domain_compute(domain, real_type, expr_select(is_finite, peak, number_like(x, 0)));
    const Expr *term = expr_unary(OP_EXP, expr_subtract(x, load_in_place(center)));
    const Expr *logarithm = expr_unary(OP_LOG, domain_reduce(domain, OP_REDUCE_SUM, term));
    return domain_compute(domain, type, expr_add(logarithm, load_in_place(center)));
}

static const Expr *reduced_value(const Domain *domain, Reduction reduction, Tensor *input) {
    const Expr *x = load_in_place(input);
    switch (reduction) {
    case REDUCE_SUM_SQUARE:
        return domain_reduce(domain, OP_REDUCE_SUM, squared(x));
    case REDUCE_MEAN:
        return domain_mean(domain, x);
    case REDUCE_PRODUCT:
        return domain_reduce(domain, OP_REDUCE_PRODUCT, x);
    case REDUCE_MIN:
        return extreme(domain, OP_REDUCE_MIN, x, input->type);
    case REDUCE_MAX:
        return extreme(domain, OP_REDUCE_MAX, x, input->type);
    case REDUCE_L1:
        x = type_is_signed(input->type) ? expr_unary(OP_ABS, x) : x;
        return domain_reduce(domain, OP_REDUCE_SUM, x);
    case REDUCE_L2:
        return expr_unary(OP_SQRT, domain_reduce(domain, OP_REDUCE_SUM, squared(as_real(x))));
    case REDUCE_LOG_SUM:
        return expr_unary(OP_LOG, domain_reduce(domain, OP_REDUCE_SUM, as_real(x)));
    default:
        return domain_reduce(domain, OP_REDUCE_SUM, x);
    }
}

static Tensor *drop_unless_kept(const Call *call, Tensor *result, uint32_t axes) {
    return flag_attribute(call, "keepdims", true) ? result : view_squeeze(result, axes);
}

static void lower_reduce(Call *call) {
    Tensor *x = call->inputs[0];
    IntegerList listed = integers_from_either(call, "axes", 1);
    uint32_t axes = 0;
    for (int i = 0; i < listed.count; i++) { // ONNX Runtime lets an axis come twice
        axes |= 1U << checked_axis(call, listed.items[i], x->shape.rank);
    }
    if (!axes && !flag_attribute(call, "noop_with_empty_axes", false)) {
        axes = axis_range(0, x->shape.rank);
    }
    Domain domain = domain_over(call->graph, &x->shape, axes);
    Reduction reduction = (Reduction)call->op->variant;
    Tensor *result = reduction == REDUCE_LOG_SUM_EXP
                         ? log_sum_exp(&domain, as_real(load_in_place(x)), x->type)
                         : domain_compute(&domain, x->type, reduced_value(&domain, reduction, x));
    set_output(call, 0, drop_unless_kept(call, result, axes));
}

static void lower_arg_extreme(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, 0, x->shape.rank);
    if (expr_is(x->shape.dims[axis], 0)) {
        call_fail(call, "axis %d is empty", axis);
    }
    bool takes_last = flag_attribute(call, "select_last_index", false);
    Tensor *position = position_of_extreme(x, axis, (Operation)call->op->variant, takes_last);
    set_output(call, 0, drop_unless_kept(call, position, 1U << axis));
}

// ---- Running totals ----

// Each element moved `shift` places on along the axis, after reversing it if that is asked for.
static Tensor *rearranged(const Call *call, Tensor *x, int axis, int shift, double neutral) {
    bool is_reversed = flag_attribute(call, "reverse", false);
    if (!is_reversed && shift == 0) {
        return x;
    }
    Point source = point_in(&x->shape);
    const Expr *place = expr_plus(source.at[axis], -shift);
    const Expr *exists = expr_not(is_negative(place));
    source.at[axis] =
        is_reversed ? expr_subtract(expr_plus(x->shape.dims[axis], -1), place) : place;
    const Expr *element = expr_load_if(x, source.at, exists);
    return map_like(x, expr_select(exists, element, number_like(element, neutral)));
}

static void lower_cumulative(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = checked_axis(call, known_integer(call, 1), x->shape.rank);
    Operation op = (Operation)call->op->variant;
    Tensor *terms =
        rearranged(call, x, axis, flag_attribute(call, "exclusive", false), op == OP_MULTIPLY);
    set_output(call, 0, rearranged(call, graph_scan(terms, axis, op), axis, 0, 0));
}

static const Expr *log_add_exp(const Expr *a, const Expr *b) {
    // Equal infinities have no difference.
    const Expr *gap =
        expr_select(expr_equal(a, b), number_like(a, 0), expr_unary(OP_ABS, expr_subtract(a, b)));
    return expr_add(expr_max(a, b), expr_unary(OP_LOG1P, expr_unary(OP_EXP, scaled(gap, -1))));
}

typedef struct Doubling {
    Tensor *totals; // each of the last `span` elements
    int axis;
    int64_t span;
} Doubling;

static Tensor **double_spans(void *user, bool is_needed) {
    const Doubling *step = user;
    Tensor *x = step->totals;
    Tensor **result = WORK_NEW(x->graph->work, Tensor *, 1);
    *result = x;
    if (is_needed) {
        Point earlier = point_in(&x->shape);
        earlier.at[step->axis] = expr_plus(earlier.at[step->axis], -step->span);
        const Expr *exists = expr_not(is_negative(earlier.at[step->axis]));
        const Expr *own = load_in_place(x);
        const Expr *both = log_add_exp(own, expr_load_if(x, earlier.at, exists));
        *result = map_like(x, expr_select(exists, both, own));
    }
    return result;
}

// A running sum of exponentials would need one scale for the whole axis, and lose the early terms.
static void lower_log_cum_sum_exp(Call *call) {
    Tensor *x = ranked_input(call, 0, 1, MAX_RANK);
    Doubling step = {map_cast(x, wide_type(x->type)), axis_attribute(call, 0, x->shape.rank), 1};
    const Expr *length = x->shape.dims[step.axis];
    for (; step.span < length->max; step.span *= 2) {
        const Expr *is_needed = expr_less(expr_integer(call->graph, step.span), length);
        step.totals = *lower_fork(&(Fork){is_needed, 1, double_spans, &step});
    }
    set_output(call, 0, map_cast(step.totals, x->type));
}

#define BY_ATTRIBUTE "axes keepdims"
#define BY_INPUT "keepdims noop_with_empty_axes"
#define ARG_ATTRIBUTES "axis keepdims select_last_index"

static const Operator ROWS[] = {
    {"ArgMax", 1, lower_arg_extreme, "number", ARG_ATTRIBUTES, OP_REDUCE_MAX},
    {"ArgMin", 1, lower_arg_extreme, "number", ARG_ATTRIBUTES, OP_REDUCE_MIN},
    {"CumProd", 26, lower_cumulative, "number integer", "exclusive reverse", OP_MULTIPLY},
    {"CumSum", 11, lower_cumulative, "number integer", "exclusive reverse", OP_ADD},
    {"LogCumSumExp", 29, lower_log_cum_sum_exp, "float", "axis"},
    {"ReduceL1", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_L1},
    {"ReduceL1", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_L1},
    {"ReduceL2", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_L2},
    {"ReduceL2", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_L2},
    {"ReduceLogSum", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_LOG_SUM},
    {"ReduceLogSum", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_LOG_SUM},
    {"ReduceLogSumExp", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_LOG_SUM_EXP},
    {"ReduceLogSumExp", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_LOG_SUM_EXP},
    {"ReduceMax", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_MAX},
    {"ReduceMax", 18, lower_reduce, "any integer?", BY_INPUT, REDUCE_MAX},
    {"ReduceMean", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_MEAN},
    {"ReduceMean", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_MEAN},
    {"ReduceMin", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_MIN},
    {"ReduceMin", 18, lower_reduce, "any integer?", BY_INPUT, REDUCE_MIN},
    {"ReduceProd", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_PRODUCT},
    {"ReduceProd", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_PRODUCT},
    {"ReduceSum", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_SUM},
    {"ReduceSum", 13, lower_reduce, "number integer?", BY_INPUT, REDUCE_SUM},
    {"ReduceSumSquare", 1, lower_reduce, "number", BY_ATTRIBUTE, REDUCE_SUM_SQUARE},
    {"ReduceSumSquare", 18, lower_reduce, "number integer?", BY_INPUT, REDUCE_SUM_SQUARE},
    {"TopK", 1, lower_top_k, "number", "axis k"},
    {"TopK", 10, lower_top_k, "number integer", "axis largest sorted"},
};

const OperatorFamily REDUCTION_OPERATORS = {"Reductions", ROWS, COUNT_OF(ROWS)};
