#include "builder/targets/cpu/epilogue.h"

#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cpu/byte_floats.h"

#include <math.h>

// The one operation that takes the accumulator, and its other argument if it has two.
typedef struct FirstStep {
    const Expr *step;
    const Expr *other;
} FirstStep;

// Both are NULL unless the accumulator is used once, by `op`.
static FirstStep first_step(const Expr *value, Operation op) {
    ExprList parts = {0};
    expr_collect(value, &parts);
    FirstStep found = {0};
    int uses = 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        for (int k = 0; k < part->argument_count; k++) {
            if (part->arguments[k]->op != OP_ACCUMULATOR) {
                continue;
            }
            uses++;
            if (part->op == op) {
                found =
                    (FirstStep){part, part->argument_count == 2 ? part->arguments[1 - k] : NULL};
            }
        }
    }
    return uses == 1 ? found : (FirstStep){0};
}

static const Expr *without(const Expr *value, FirstStep first) {
    return expr_replace(value, first.step, expr_accumulator(value->graph, VALUE_FLOAT));
}

static Tensor *take_for_each_channel(const Expr **value, Operation op, const Node *node,
                                     int channel_axis) {
    const Expr *channels = node->extents[channel_axis];
    FirstStep first = first_step(*value, op);
    if (!first.other || !expr_is_constant(channels) || !value_is_constant(first.other) ||
        first.other->axes & ~(1U << channel_axis)) {
        return NULL;
    }
    *value = without(*value, first);
    const Expr *indices[MAX_AXES] = {0};
    indices[channel_axis] = expr_index(0, channels);
    return pack_constant(channels->graph, &(Shape){1, {channels}},
                         expr_substitute(first.other, indices, MAX_AXES), THIMBLE_FLOAT32);
}

// Whether it reads this type at the offsets where the result is stored. `read` may be NULL.
static bool is_read_in_step(const Expr *read, thimble_type type, const Result *result) {
    return read && read->op == OP_READ && read->tensor->stored_type == type &&
           expr_is(read->arguments[0], 1) && read->arguments[1] == result->offset;
}

static Tensor *take_residual(Result *result) {
    FirstStep first = first_step(result->value, OP_ADD);
    const Expr *read = first.other;
    if (!is_read_in_step(read, THIMBLE_FLOAT32, result)) {
        return NULL;
    }
    result->value = without(result->value, first);
    return read->tensor;
}

// Takes `op` of the accumulator and a constant, or else gives the constant that changes nothing.
static float take_constant(const Expr **value, Operation op, float otherwise) {
    FirstStep first = first_step(*value, op);
    if (!first.other || !expr_is_constant(first.other) || isnan(first.other->value.real)) {
        return otherwise;
    }
    *value = without(*value, first);
    return (float)first.other->value.real;
}

// ---- Products of bytes ----

// Takes limits, and then a positive factor. The limits can as well come after it.
static bool take_scaling(const Expr **value, Scaling *scaling) {
    float low = take_constant(value, OP_MAX, -INFINITY);
    float high = take_constant(value, OP_MIN, INFINITY);
    float factor = take_constant(value, OP_MULTIPLY, 1);
    *scaling = (Scaling){factor, low * factor, high * factor};
    return factor > 0 && isfinite(factor);
}

// Whole limits that come after a rounding can as well come before it.
static Scaling held_within(Scaling scaling, float least, float most) {
    return (Scaling){scaling.factor, fminf(fmaxf(scaling.low, least), most),
                     fminf(fmaxf(scaling.high, least), most)};
}

static bool is_small_and_whole(float limit) {
    return fabsf(limit) <= INT16_MAX && limit == floorf(limit);
}

// Models that were quantised elsewhere round the sums to 8 bits even before adding a residual.
static void take_inner_rounding(const Expr **value, ByteSteps *steps) {
    const Expr *rest = *value;
    Scaling scaling;
    FirstStep rounding =
        take_scaling(&rest, &scaling) ? first_step(rest, OP_ROUND) : (FirstStep){0};
    if (!rounding.step) {
        return;
    }
    rest = without(rest, rounding);
    float least = take_constant(&rest, OP_MAX, -INFINITY);
    float most = take_constant(&rest, OP_MIN, INFINITY);
    if (is_small_and_whole(least) && is_small_and_whole(most)) {
        steps->rounds = true;
        steps->inner = held_within(scaling, least, most);
        steps->inner_step = take_constant(&rest, OP_MULTIPLY, 1);
        *value = rest;
    }
}

static void take_byte_residual(Result *result, ByteSteps *steps) {
    FirstStep first = first_step(result->value, OP_ADD);
    if (!first.other) {
        return;
    }
    bool is_scaled = first.other->op == OP_MULTIPLY && expr_is_constant(first.other->arguments[1]);
    int zero = 0;
    const Expr *read = as_byte_read(is_scaled ? first.other->arguments[0] : first.other, &zero);
    if (is_read_in_step(read, THIMBLE_UINT8, result)) {
        steps->residual = read->tensor;
        steps->residual_zero = zero;
        steps->residual_scale = is_scaled ? (float)first.other->arguments[1]->value.real : 1;
        result->value = without(result->value, first);
    }
}

// Takes all that is left, or nothing.
static bool take_quantizer(Epilogue *epilogue) {
    Result *result = &epilogue->rest.results[0];
    const Expr *rest = result->value;
    Scaling scaling;
    Quantizer quantizer;
    if (!take_scaling(&rest, &scaling) || !as_quantizer(rest, &quantizer) ||
        quantizer.steps->op != OP_ACCUMULATOR || quantizer.type != result->stored_type) {
        return false;
    }
    float least = (float)(least_byte(quantizer.type) - quantizer.zero);
    scaling = held_within(scaling, least, least + UINT8_MAX);
    result->value = quantizer.steps;
    result->zero = quantizer.zero;
    epilogue->bytes.factor = scaling.factor;
    epilogue->bytes.quantizes = true;
    epilogue->low = scaling.low;
    epilogue->high = scaling.high;
    return true;
}

// A residual is read at the output's offsets, so the kernels take one only if they store there too.
static bool finish_in_bytes(Epilogue *epilogue) {
    Epilogue attempt = *epilogue;
    take_byte_residual(&attempt.rest.results[0], &attempt.bytes);
    if (!take_quantizer(&attempt)) {
        return false;
    }
    *epilogue = attempt;
    epilogue->sums_in_output = true;
    return true;
}

// ---- The whole ----

static bool output_suits_kernels(const Node *node, int channel_axis) {
    const Expr *offset = node_store_offset(node, 0);
    for (int axis = 0; axis < node->outputs[0]->shape.rank; axis++) {
        const Expr *stride = NULL;
        if (!expr_split_linear(offset, axis, &offset, &stride)) {
            return false;
        }
        if (axis == channel_axis && !expr_is(stride, 1) && !expr_is(node->extents[axis], 1)) {
            return false;
        }
    }
    return expr_is_multiple(node_window(node, channel_axis).begin, CPU_PANEL);
}

Epilogue split_epilogue(PlanBuilder *plan, const Node *node, int channel_axis,
                        const PackedWeights *weights) {
    Node rest = *node;
    Epilogue epilogue = {.bytes.factor = 1};
    if (weights->type == THIMBLE_INT8 || node->kind == NODE_CONV) {
        epilogue.scale = take_for_each_channel(&rest.values[0], OP_MULTIPLY, node, channel_axis);
    }
    epilogue.bias = take_for_each_channel(&rest.values[0], OP_ADD, node, channel_axis);
    epilogue.rest = formula_of_outputs(plan, &rest);
    Result *result = &epilogue.rest.results[0];

    bool is_suitable = output_suits_kernels(node, channel_axis);
    bool has_bytes = weights->layout == CPU_WEIGHTS_QUADS;
    if (has_bytes) {
        take_inner_rounding(&result->value, &epilogue.bytes);
        if (is_suitable && finish_in_bytes(&epilogue)) {
            return epilogue;
        }
    }
    epilogue.sums_in_output = is_suitable && result->stored_type == THIMBLE_FLOAT32;
    epilogue.residual = epilogue.sums_in_output ? take_residual(result) : NULL;
    if (has_bytes && epilogue.sums_in_output && !epilogue.residual) {
        take_byte_residual(result, &epilogue.bytes);
    }
    epilogue.low = take_constant(&result->value, OP_MAX, -INFINITY);
    epilogue.high = take_constant(&result->value, OP_MIN, INFINITY);
    return epilogue;
}

const char *describe_epilogue(const Epilogue *epilogue) {
    const Expr *rest = epilogue->rest.results[0].value;
    const ByteSteps *bytes = &epilogue->bytes;
    bool clamps = epilogue->low > -INFINITY || epilogue->high < INFINITY;
    const char *limits = clamps ? " + clamp" : "";
    return work_format(rest->graph->work, "%s%s%s%s%s%s", epilogue->scale ? " + scale" : "",
                       epilogue->bias ? " + bias" : "", bytes->rounds ? " + round" : "",
                       epilogue->residual || bytes->residual ? " + residual" : "",
                       bytes->quantizes ? " + quantize" : limits,
                       rest->op == OP_ACCUMULATOR ? "" : " + map");
}
