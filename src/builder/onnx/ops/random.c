// The operators that draw random numbers.
#include "builder/ir/random.h"
#include "builder/ir/algorithms/scan.h"
#include "builder/onnx/ops/shared.h"

#include <float.h>
#include <math.h>

// ---- Distributions ----

static const Expr *random_bits(const Call *call, const Shape *shape) {
    const OnnxAttribute *seed = find_attribute(call, "seed", ATTRIBUTE_FLOAT);
    return graph_random_bits(call->graph, shape, seed ? &seed->real : NULL);
}

static int significant_bits(thimble_type type) {
    enum {
        FLOAT16_BITS = 11,
        BFLOAT16_BITS = 8
    };
    switch (type) {
    case THIMBLE_FLOAT64:
        return DBL_MANT_DIG;
    case THIMBLE_FLOAT16:
        return FLOAT16_BITS;
    case THIMBLE_BFLOAT16:
        return BFLOAT16_BITS;
    default:
        return FLT_MANT_DIG;
    }
}

// From 0 up to 1, in steps that the type holds exactly, so that none is rounded to 1.
static const Expr *uniform(const Expr *bits, thimble_type type) {
    int count = significant_bits(type);
    const Expr *steps = remainder_by(bits, INT64_C(1) << count);
    return scaled(expr_convert(steps, value_type_of(type)), ldexp(1, -count));
}

// By the Box-Muller transform. Half a turn has every value of the sine.
static const Expr *normal(const Expr *bits, thimble_type type) {
    type = wide_type(type);
    const Expr *share; // above 0, and at most 1
    if (type == THIMBLE_FLOAT64) {
        share = shifted(uniform(more_random_bits(bits), type), ldexp(1, -DBL_MANT_DIG));
    } else {
        const int spare = 64 - FLT_MANT_DIG;
        const Expr *rest = expr_binary(OP_SHIFT_RIGHT, bits, number_like(bits, FLT_MANT_DIG));
        share = scaled(shifted(as_float(rest), 1), ldexp(1, -spare));
    }
    const Expr *radius = expr_unary(OP_SQRT, scaled(expr_unary(OP_LOG, share), -2));
    const Expr *angle = scaled(shifted(uniform(bits, type), -0.5), PI);
    return expr_multiply(radius, expr_unary(OP_SIN, angle));
}

// ---- Operators ----

static Shape shape_of_draw(const Call *call) {
    if (call_input(call, 0)) {
        return call->inputs[0]->shape;
    }
    IntegerList dims = required_attribute(call, "shape", ATTRIBUTE_INTEGERS)->integers;
    require_rank_fits(call, dims.count);
    return shape_from_dims(call->graph, dims.items, dims.count);
}

static thimble_type type_of_draw(const Call *call) {
    const Tensor *model = call_input(call, 0);
    thimble_type type = type_attribute(call, "dtype", model ? model->type : THIMBLE_FLOAT32);
    if (!type_is_float(type)) {
        call_fail(call, "it would give %s; set dtype to a float type", type_name(type));
    }
    return type;
}

static void lower_random_normal(Call *call) {
    Shape shape = shape_of_draw(call);
    thimble_type type = type_of_draw(call);
    const Expr *value =
        scaled(normal(random_bits(call, &shape), type), real_attribute(call, "scale", 1));
    value = shifted(value, real_attribute(call, "mean", 0));
    set_output(call, 0, graph_map(call->graph, type, &shape, value));
}

// The greatest number of the type that is below x, or one near it.
static double just_below(double x, thimble_type type) {
    int exponent = 0;
    frexp(x, &exponent);
    return x == 0 ? x
                  : x - ldexp(1, exponent - significant_bits(type) - (x == ldexp(0.5, exponent)));
}

static void lower_random_uniform(Call *call) {
    Shape shape = shape_of_draw(call);
    thimble_type type = type_of_draw(call);
    double low = real_attribute(call, "low", 0);
    double high = real_attribute(call, "high", 1);
    const Expr *value = uniform(random_bits(call, &shape), type);
    if (low != 0 || high != 1) {
        value = shifted(scaled(value, high - low), low);
        // Exporters round it down for a random index, so it must not be rounded up to `high`.
        value = expr_min(value, number_like(value, fmax(just_below(high, type), low)));
    }
    set_output(call, 0, graph_map(call->graph, type, &shape, value));
}

static void lower_bernoulli(Call *call) {
    Tensor *chances = call->inputs[0];
    const Expr *draw = uniform(random_bits(call, &chances->shape), wide_type(chances->type));
    set_output(call, 0,
               graph_map(call->graph, type_attribute(call, "dtype", chances->type), &chances->shape,
                         expr_less(draw, load_in_place(chances))));
}

// A binary search of the running totals, which are in float64 so that rare classes keep their
// share.
static void lower_multinomial(Call *call) {
    Graph *graph = call->graph;
    Tensor *logits = ranked_input(call, 0, 2, 2);
    thimble_type type = type_attribute(call, "dtype", THIMBLE_INT32);
    if (type != THIMBLE_INT32 && type != THIMBLE_INT64) {
        call_fail(call, "dtype is %s, but must be int32 or int64", type_name(type));
    }
    const Expr *last = checked_dim(call, expr_plus(logits->shape.dims[1], -1));
    Domain rows = domain_over(graph, &logits->shape, 1U << 1);
    const Expr *logit = load_in_place(logits);
    Tensor *peaks = domain_compute(&rows, logits->type, domain_reduce(&rows, OP_REDUCE_MAX, logit));
    const Expr *weight = expr_unary(OP_EXP, expr_subtract(logit, load_in_place(peaks)));
    Tensor *totals =
        graph_scan(graph_map(graph, THIMBLE_FLOAT64, &logits->shape, weight), 1, OP_ADD);

    Shape shape =
        SHAPE(logits->shape.dims[0], expr_integer(graph, count_attribute(call, "sample_size", 1)));
    const Expr *row = expr_index(0, shape.dims[0]);
    const Expr *share = uniform(random_bits(call, &shape), THIMBLE_FLOAT64);
    const Expr *target = expr_multiply(share, LOAD(totals, row, last));
    const Expr *found = expr_integer(graph, 0);
    for (int bit = 30; bit >= 0; bit--) {
        int64_t step = INT64_C(1) << bit;
        if (step <= last->max) {
            const Expr *probe = expr_min(expr_plus(found, step - 1), last);
            const Expr *is_beyond = expr_less_equal(LOAD(totals, row, probe), target);
            found = expr_select(is_beyond, expr_plus(probe, 1), found);
        }
    }
    set_output(call, 0, graph_map(graph, type, &shape, expr_min(found, last)));
}

static void lower_dropout(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = call->inputs[0];
    const Expr *element = load_in_place(x);
    const Expr *is_training = call_input(call, 2) ? scalar_input(call, 2) : expr_integer(graph, 0);
    const Expr *ratio = call_input(call, 1) && !expr_is(is_training, 0)
                            ? expr_convert(scalar_input(call, 1), element->type)
                            : number_like(element, 0.5);
    ratio = expr_select(is_training, ratio, number_like(ratio, 0));
    const Expr *is_kept = expr_integer(graph, 1);
    if (!expr_is(ratio, 0)) {
        const OnnxAttribute *given = find_attribute(call, "seed", ATTRIBUTE_INTEGER);
        double seed = given ? (double)given->integer : 0;
        const Expr *bits = graph_random_bits(graph, &x->shape, given ? &seed : NULL);
        is_kept = expr_less_equal(ratio, uniform(bits, wide_type(x->type)));
        const Expr *gain = reciprocal(expr_subtract(number_like(ratio, 1), ratio));
        x = map_like(x, expr_select(is_kept, expr_multiply(element, gain), number_like(gain, 0)));
    }
    set_output(call, 0, x);
    if (wants_output(call, 1)) {
        thimble_type mask_type = call->opset >= 10 ? THIMBLE_BOOL : x->type;
        set_output(call, 1, graph_map(graph, mask_type, &x->shape, is_kept));
    }
}

static const Operator ROWS[] = {
    {"Bernoulli", 15, lower_bernoulli, "float", "dtype seed"},
    {"Dropout", 7, lower_dropout, "float", "ratio"},
    {"Dropout", 12, lower_dropout, "float float? bool?", "seed"},
    {"Multinomial", 7, lower_multinomial, "float", "dtype sample_size seed"},
    {"RandomNormal", 1, lower_random_normal, "", "dtype mean scale seed shape"},
    {"RandomNormalLike", 1, lower_random_normal, "any", "dtype mean scale seed"},
    {"RandomUniform", 1, lower_random_uniform, "", "dtype high low seed shape"},
    {"RandomUniformLike", 1, lower_random_uniform, "any", "dtype high low seed"},
};

const OperatorFamily RANDOM_OPERATORS = {"Random numbers", ROWS, COUNT_OF(ROWS)};
