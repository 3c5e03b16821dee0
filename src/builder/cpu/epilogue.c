#include "builder/cpu/epilogue.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"

#include <math.h>

// The one operation that takes the accumulator, and its other argument.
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
                found = (FirstStep){part, part->arguments[1 - k]};
            }
        }
    }
    return uses == 1 ? found : (FirstStep){0};
}

static const Expr *without(const Expr *value, FirstStep first) {
    return expr_replace(value, first.step, expr_accumulator(value->graph, VALUE_FLOAT));
}

static Tensor *take_bias(const Expr **value, const Node *node, int channel_axis) {
    const Expr *channels = node->extents[channel_axis];
    FirstStep first = first_step(*value, OP_ADD);
    if (!first.step || !expr_is_constant(channels) || !value_is_constant(first.other) ||
        first.other->axes & ~(1U << channel_axis)) {
        return NULL;
    }
    *value = without(*value, first);
    const Expr *indices[MAX_AXES] = {0};
    indices[channel_axis] = expr_index(0, channels);
    return pack_constant(channels->graph, &(Shape){1, {channels}},
                         expr_substitute(first.other, indices, MAX_AXES), THIMBLE_FLOAT32);
}

static Tensor *take_residual(Result *result) {
    FirstStep first = first_step(result->value, OP_ADD);
    const Expr *read = first.other;
    if (!read || read->op != OP_READ || read->tensor->stored_type != THIMBLE_FLOAT32 ||
        !expr_is(read->arguments[0], 1) || read->arguments[1] != result->offset) {
        return NULL;
    }
    result->value = without(result->value, first);
    return read->tensor;
}

static const Expr *take_limit(Result *result, Operation op, double otherwise) {
    FirstStep first = first_step(result->value, op);
    if (!first.step || !expr_is_constant(first.other) || isnan(first.other->value.real)) {
        return expr_number(result->value->graph, VALUE_FLOAT, otherwise);
    }
    result->value = without(result->value, first);
    return first.other;
}

static bool output_can_hold_sums(const Node *node, int channel_axis) {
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
    return node->outputs[0]->stored_type == THIMBLE_FLOAT32 &&
           expr_is_multiple(node_window(node, channel_axis).begin, CPU_PANEL);
}

Epilogue split_epilogue(PlanBuilder *plan, const Node *node, int channel_axis) {
    Node rest = *node;
    Epilogue epilogue = {.sums_in_output = output_can_hold_sums(node, channel_axis)};
    epilogue.bias = take_bias(&rest.values[0], node, channel_axis);
    epilogue.rest = formula_of_outputs(plan, &rest);
    Result *result = &epilogue.rest.results[0];
    epilogue.residual = epilogue.sums_in_output ? take_residual(result) : NULL;
    epilogue.low = take_limit(result, OP_MAX, -INFINITY);
    epilogue.high = take_limit(result, OP_MIN, INFINITY);
    return epilogue;
}

const char *describe_epilogue(const Epilogue *epilogue) {
    const Expr *rest = epilogue->rest.results[0].value;
    bool clamps = !expr_is(epilogue->low, -INFINITY) || !expr_is(epilogue->high, INFINITY);
    return work_format(rest->graph->work, "%s%s%s%s", epilogue->bias ? " + bias" : "",
                       epilogue->residual ? " + residual" : "", clamps ? " + clamp" : "",
                       rest->op == OP_ACCUMULATOR ? "" : " + map");
}
