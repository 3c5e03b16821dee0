// Softmax and the normalisations: reductions that keep their axes, then a map. Fusion joins them.
#include "builder/onnx/ops/shared.h"

#include <math.h>

// ---- Softmax ----

static const Expr *replace_value(const Expr *x, double from, double to) {
    return expr_select(expr_equal(x, number_like(x, from)), number_like(x, to), x);
}

Tensor *softmax(Tensor *x, uint32_t axes, SoftmaxKind kind) {
    Domain rows = domain_over(x->graph, &x->shape, axes);
    thimble_type wide = wide_type(x->type);
    const Expr *element = load_in_place(x);
    const Expr *peak = domain_reduce(&rows, OP_REDUCE_MAX, element);
    peak = kind == SOFTMAX_MASKED ? replace_value(peak, -INFINITY, 0) : peak;
    const Expr *centered = expr_subtract(element, load_in_place(domain_compute(&rows, wide, peak)));

    Tensor *powers = graph_map(x->graph, wide, &x->shape, expr_unary(OP_EXP, centered));
    const Expr *sum = domain_reduce(&rows, OP_REDUCE_SUM, load_in_place(powers));
    if (kind == SOFTMAX_LOG) {
        Tensor *logarithm = domain_compute(&rows, wide, expr_unary(OP_LOG, sum));
        return map_like(x, expr_subtract(centered, load_in_place(logarithm)));
    }
    Tensor *total =
        domain_compute(&rows, wide, kind == SOFTMAX_MASKED ? replace_value(sum, 0, 1) : sum);
    return map_like(x, expr_divide(load_in_place(powers), load_in_place(total)));
}

static void lower_softmax(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, -1, x->shape.rank);
    set_output(call, 0, softmax(x, 1U << axis, (SoftmaxKind)call->op->variant));
}

// Before opset 13, a row was everything from the axis on.
static void lower_softmax_flattened(Call *call) {
    Tensor *x = call->inputs[0];
    uint32_t axes = axis_range(axis_attribute(call, 1, x->shape.rank), x->shape.rank);
    set_output(call, 0, softmax(x, axes, (SoftmaxKind)call->op->variant));
}

static Tensor *hardmax(Tensor *x, int axis) {
    Tensor *position = position_of_extreme(x, axis, OP_REDUCE_MAX, false);
    return map_like(x, expr_equal(expr_index(axis, x->shape.dims[axis]), load_in_place(position)));
}

static void lower_hardmax(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, hardmax(x, axis_attribute(call, -1, x->shape.rank)));
}

static void lower_hardmax_flattened(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, 1, x->shape.rank);
    Shape rows = x->shape;
    rows.rank = axis + 1;
    rows.dims[axis] = expr_product(call->graph, x->shape.dims + axis, x->shape.rank - axis);
    set_output(call, 0, view_reshape(hardmax(view_reshape(x, &rows), axis), &x->shape));
}

// ---- Mean and variance ----

typedef struct Statistics {
    Tensor *mean;
    Tensor *variance;
} Statistics;

static Statistics statistics_of(Tensor *x, uint32_t axes) {
    Domain domain = domain_over(x->graph, &x->shape, axes);
    thimble_type wide = wide_type(x->type);
    const Expr *element = load_in_place(x);
    Tensor *mean = domain_compute(&domain, wide, domain_mean(&domain, element));
    const Expr *variance = domain_reduce(&domain, OP_REDUCE_VARIANCE, element);
    return (Statistics){mean, domain_compute(&domain, wide, variance)};
}

static Tensor *inverse_deviation(const Call *call, Tensor *variance) {
    const Expr *padded = shifted(load_in_place(variance), real_attribute(call, "epsilon", 1e-5));
    return graph_map(call->graph, wide_type(variance->type), &variance->shape,
                     reciprocal(expr_unary(OP_SQRT, padded)));
}

static const Expr *standardized(Tensor *x, Tensor *mean, Tensor *inverse) {
    return expr_multiply(expr_subtract(load_in_place(x), load_in_place(mean)),
                         load_in_place(inverse));
}

// The parameters may be of another float type than x.
static const Expr *affine(const Expr *x, const Expr *scale, const Expr *bias) {
    const Expr *product = expr_multiply(x, expr_convert(scale, x->type));
    return bias ? expr_add(product, expr_convert(bias, x->type)) : product;
}

static const Expr *channel_parameter(const Call *call, int index, const Expr *channels,
                                     const Expr *channel) {
    return LOAD(shaped_input(call, index, &SHAPE(channels)), channel);
}

static void lower_instance_normalization(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    const Expr *channels = x->shape.dims[1];
    const Expr *scale = channel_parameter(call, 1, channels, expr_index(1, channels));
    const Expr *bias = channel_parameter(call, 2, channels, expr_index(1, channels));
    Statistics statistics = statistics_of(x, axis_range(2, x->shape.rank));
    Tensor *inverse = inverse_deviation(call, statistics.variance);
    set_output(call, 0,
               map_like(x, affine(standardized(x, statistics.mean, inverse), scale, bias)));
}

static void lower_layer_normalization(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, -1, x->shape.rank);
    const Expr *scale = load_stretched(call, call->inputs[1], &x->shape);
    const Expr *bias =
        call_input(call, 2) ? load_stretched(call, call->inputs[2], &x->shape) : NULL;
    Statistics statistics = statistics_of(x, axis_range(axis, x->shape.rank));
    Tensor *inverse = inverse_deviation(call, statistics.variance);
    const Expr *value = affine(standardized(x, statistics.mean, inverse), scale, bias);
    // Before it joined the standard, it was ONNX Runtime's, whose result is like the scale.
    thimble_type type = call->opset < 17 ? call->inputs[1]->type : x->type;
    set_output(call, 0, graph_map(call->graph, type, &x->shape, value));

    thimble_type stash_type = type_attribute(call, "stash_type", THIMBLE_FLOAT32);
    if (wants_output(call, 1)) {
        set_output(call, 1, map_cast(statistics.mean, stash_type));
    }
    if (wants_output(call, 2)) {
        set_output(call, 2, map_cast(inverse, stash_type));
    }
}

// Before opset 21, there was one scale and one bias for each group, not for each channel.
static void lower_group_normalization(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    const Expr *const *dims = x->shape.dims;
    int64_t group_count = count_attribute(call, "num_groups", 0);
    const Expr *groups = expr_integer(call->graph, group_count);
    const Expr *group_size = exact_quotient(call, dims[1], group_count, "the channels");
    require_rank_fits(call, x->shape.rank + 1);
    Shape shape = SHAPE(dims[0], groups, group_size);
    for (int axis = 2; axis < x->shape.rank; axis++) {
        shape.dims[shape.rank++] = dims[axis];
    }
    Tensor *grouped = view_reshape(x, &shape);

    Point point = point_in(&shape);
    bool is_per_channel = call->opset >= 21;
    const Expr *count = is_per_channel ? dims[1] : groups;
    const Expr *index = is_per_channel
                            ? expr_add(expr_multiply(point.at[1], group_size), point.at[2])
                            : point.at[1];
    const Expr *scale = channel_parameter(call, 1, count, index);
    const Expr *bias = channel_parameter(call, 2, count, index);
    Statistics statistics = statistics_of(grouped, axis_range(2, shape.rank));
    Tensor *inverse = inverse_deviation(call, statistics.variance);
    const Expr *value = affine(standardized(grouped, statistics.mean, inverse), scale, bias);
    set_output(call, 0, view_reshape(map_like(grouped, value), &x->shape));
}

// A batch of rank 1 has one channel.
static Tensor *batch_by_channels(const Call *call) {
    Tensor *x = ranked_input(call, 0, 1, MAX_RANK);
    return x->shape.rank == 1 ? view_unsqueeze(x, 1U << 1) : x;
}

static void set_batch(Call *call, Tensor *y) {
    set_output(call, 0, call->inputs[0]->shape.rank == 1 ? view_squeeze(y, 1U << 1) : y);
}

// Exporters write this for networks that standardise their weights, even in evaluation mode.
static void normalize_with_own_statistics(Call *call) {
    Tensor *x = batch_by_channels(call);
    const Expr *channels = x->shape.dims[1];
    const Expr *scale = channel_parameter(call, 1, channels, expr_index(1, channels));
    const Expr *bias = channel_parameter(call, 2, channels, expr_index(1, channels));
    uint32_t axes = 1U | axis_range(2, x->shape.rank);
    Statistics statistics = statistics_of(x, axes);
    Tensor *inverse = inverse_deviation(call, statistics.variance);
    set_batch(call, map_like(x, affine(standardized(x, statistics.mean, inverse), scale, bias)));

    double momentum = real_attribute(call, "momentum", 0.9);
    Tensor *measured[] = {statistics.mean, statistics.variance};
    Tensor *saved[] = {statistics.mean, inverse}; // before opset 14, as ONNX Runtime has them
    for (int i = 0; i < 2; i++) {
        Tensor *running = shaped_input(call, 3 + i, &SHAPE(channels));
        const Expr *before = load_in_place(running);
        const Expr *now =
            expr_convert(load_in_place(view_squeeze(measured[i], axes)), before->type);
        const Expr *after = expr_add(scaled(before, momentum), scaled(now, 1 - momentum));
        set_output(call, 1 + i, map_like(running, after));
        set_output(call, 3 + i, map_cast(view_squeeze(saved[i], axes), running->type));
    }
}

// With the stored statistics it is x * factor + offset, and both of those are constants that can
// be folded into a convolution.
static void lower_batch_normalization(Call *call) {
    // Before opset 14, asking for the statistics is what says training.
    bool is_training = flag_attribute(call, "training_mode", false);
    for (int i = 1; i < call->output_count; i++) {
        if (wants_output(call, i) && !is_training && call->opset >= 14) {
            call_fail(call, "it gives statistics only with training_mode");
        }
        is_training |= wants_output(call, i);
    }
    if (is_training) {
        normalize_with_own_statistics(call);
        return;
    }
    Tensor *x = batch_by_channels(call);
    Shape shape = SHAPE(x->shape.dims[1]);
    for (int axis = 2; axis < x->shape.rank && !flag_attribute(call, "spatial", true); axis++) {
        shape.dims[shape.rank++] = x->shape.dims[axis];
    }
    thimble_type wide = wide_type(x->type);
    const Expr *parameters[4];
    Shape own = shaped_input(call, 1, &shape)->shape;
    for (int i = 0; i < 4; i++) {
        Tensor *parameter = shaped_input(call, 1 + i, &own);
        parameters[i] = expr_cast(expr_load(parameter, point_in(&own).at), wide);
    }
    const Expr *variance = shifted(parameters[3], real_attribute(call, "epsilon", 1e-5));
    Tensor *factor = graph_map(call->graph, wide, &own,
                               expr_divide(parameters[0], expr_unary(OP_SQRT, variance)));
    Tensor *offset = map_like(
        factor, expr_subtract(parameters[1], expr_multiply(parameters[2], load_in_place(factor))));

    Point point = point_in(&x->shape);
    const Expr *const *channel = point.at + 1;
    const Expr *value =
        affine(load_in_place(x), expr_load(factor, channel), expr_load(offset, channel));
    set_batch(call, map_like(x, value));
}

static void lower_mean_variance_normalization(Call *call) {
    Tensor *x = call->inputs[0];
    int64_t all_but_channels[] = {0, 2, 3};
    IntegerList axes = integers_attribute(call, "axes");
    if (!find_attribute(call, "axes", ATTRIBUTE_INTEGERS)) {
        axes = (IntegerList){all_but_channels, COUNT_OF(all_but_channels)};
    }
    int rank = x->shape.rank;
    Statistics statistics =
        statistics_of(x, axes.count ? checked_axes(call, axes, rank) : axis_range(0, rank));
    const Expr *deviation = expr_unary(OP_SQRT, load_in_place(statistics.variance));
    double epsilon = real_attribute(call, "epsilon", 1e-9);
    Tensor *inverse = map_like(statistics.variance, reciprocal(shifted(deviation, epsilon)));
    set_output(call, 0, map_like(x, standardized(x, statistics.mean, inverse)));
}

// ---- Norms ----

static void lower_rms_normalization(Call *call) {
    Tensor *x = call->inputs[0];
    Tensor *scale = call->inputs[1];
    int axis = axis_attribute(call, -1, x->shape.rank);
    Domain rows = domain_over(call->graph, &x->shape, axis_range(axis, x->shape.rank));
    const Expr *element = load_in_place(x);
    Tensor *power = domain_compute(&rows, wide_type(x->type), domain_mean(&rows, squared(element)));
    Tensor *inverse = inverse_deviation(call, power);
    const Expr *unit = expr_multiply(element, load_in_place(inverse));
    const Expr *value = affine(unit, load_stretched(call, scale, &x->shape), NULL);
    set_output(call, 0, graph_map(call->graph, scale->type, &x->shape, value));
    if (wants_output(call, 1)) {
        set_output(call, 1, map_cast(inverse, type_attribute(call, "stash_type", THIMBLE_FLOAT32)));
    }
}

static void lower_lp_normalization(Call *call) {
    Tensor *x = call->inputs[0];
    int64_t p = integer_attribute(call, "p", 2);
    if (p != 1 && p != 2) {
        call_fail(call, "p is %" PRId64 ", but must be 1 or 2", p);
    }
    Domain rows =
        domain_over(call->graph, &x->shape, 1U << axis_attribute(call, -1, x->shape.rank));
    const Expr *element = load_in_place(x);
    const Expr *term = p == 1 ? expr_unary(OP_ABS, element) : squared(element);
    const Expr *sum = domain_reduce(&rows, OP_REDUCE_SUM, term);
    const Expr *norm = replace_value(p == 1 ? sum : expr_unary(OP_SQRT, sum), 0, 1);
    Tensor *norms = domain_compute(&rows, wide_type(x->type), norm);
    set_output(call, 0, map_like(x, expr_divide(element, load_in_place(norms))));
}

static void lower_local_response_normalization(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    int64_t size = count_attribute(call, "size", 0);
    Domain domain = domain_over(call->graph, &x->shape, 0);
    Point neighbor = point_in(&x->shape);
    const Expr *tap = domain_add_axis(&domain, expr_integer(call->graph, size));
    neighbor.at[1] = expr_plus(expr_add(neighbor.at[1], tap), -((size - 1) / 2));
    const Expr *is_inside = expr_in_range(neighbor.at[1], x->shape.dims[1]);
    const Expr *mean = domain_mean(&domain, squared(expr_load_if(x, neighbor.at, is_inside)));

    const Expr *base =
        shifted(scaled(mean, real_attribute(call, "alpha", 1e-4)), real_attribute(call, "bias", 1));
    const Expr *damping =
        expr_binary(OP_POWER, base, number_like(base, -real_attribute(call, "beta", 0.75)));
    set_output(call, 0, domain_compute(&domain, x->type, expr_multiply(load_in_place(x), damping)));
}

#define BATCH_INPUTS "float float float float float"

static const Operator ROWS[] = {
    {"BatchNormalization", 7, lower_batch_normalization, BATCH_INPUTS, "epsilon momentum spatial"},
    {"BatchNormalization", 9, lower_batch_normalization, BATCH_INPUTS,
     "epsilon momentum training_mode"},
    {"GroupNormalization", 18, lower_group_normalization, "Float Float Float",
     "epsilon num_groups stash_type"},
    {"Hardmax", 1, lower_hardmax_flattened, "float", "axis"},
    {"Hardmax", 13, lower_hardmax, "float", "axis"},
    {"InstanceNormalization", 6, lower_instance_normalization, "Float Float Float", "epsilon"},
    {"LayerNormalization", 1, lower_layer_normalization, "float Float Float?",
     "axis epsilon stash_type"},
    {"LogSoftmax", 1, lower_softmax_flattened, "float", "axis", SOFTMAX_LOG},
    {"LogSoftmax", 13, lower_softmax, "float", "axis", SOFTMAX_LOG},
    {"LpNormalization", 1, lower_lp_normalization, "float", "axis p"},
    {"LRN", 1, lower_local_response_normalization, "float", "alpha beta bias size"},
    {"MeanVarianceNormalization", 9, lower_mean_variance_normalization, "float", "axes epsilon"},
    {"RMSNormalization", 23, lower_rms_normalization, "float float", "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", 1, lower_rms_normalization, "float float",
     "axis epsilon stash_type"},
    {"Softmax", 1, lower_softmax_flattened, "float", "axis", SOFTMAX_PLAIN},
    {"Softmax", 13, lower_softmax, "float", "axis", SOFTMAX_PLAIN},
};

const OperatorFamily NORMALIZATION_OPERATORS = {"Softmax and normalisation", ROWS, COUNT_OF(ROWS)};
