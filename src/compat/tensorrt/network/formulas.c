// The steps that many layers share.
#include "base/element.h"
#include "compat/tensorrt/network/layer_call.h"

int rank_of_value(GraphValue *value) {
    return port_of_value(value)->shape.rank;
}

thimble_type type_of_value(GraphValue *value) {
    return port_of_value(value)->type;
}

int64_t dim_of_value(GraphValue *value, int axis) {
    return port_of_value(value)->shape.dims[axis];
}

GraphValue *vector_constant(const LayerCall *call, Numbers numbers) {
    Numbers *kept = WORK_NEW(call->translation->work, Numbers, 1);
    *kept = numbers;
    return constant_over(call, "sizes", THIMBLE_INT64, NUMBERS(kept->count), kept->at);
}

GraphValue *scalar_constant(const LayerCall *call, thimble_type type, double number) {
    union {
        float real;
        double wide;
        int64_t integer;
    } *kept = work_allocate(call->translation->work, 1, sizeof *kept);
    thimble_type own = THIMBLE_FLOAT64;
    if (type_is_float(type)) {
        own = THIMBLE_FLOAT32;
        kept->real = (float)number;
    } else if (number > (double)INT64_MIN && number < (double)INT64_MAX) {
        own = THIMBLE_INT64;
        kept->integer = (int64_t)number;
    } else {
        kept->wide = number;
    }
    return cast_value(call, constant_over(call, "number", own, (Numbers){0}, kept), type);
}

GraphValue *sizes_between(const LayerCall *call, GraphValue *value, int first, int end) {
    return with_integer(with_integer(NODE(call, "Shape", value), "start", first), "end", end);
}

GraphValue *concatenate(const LayerCall *call, int axis, GraphValue *const *parts, int count) {
    return with_integer(node_over(call, "Concat", parts, count), "axis", axis);
}

GraphValue *cast_value(const LayerCall *call, GraphValue *value, thimble_type type) {
    if (!value || type_of_value(value) == type) {
        return value;
    }
    return with_integer(NODE(call, "Cast", value), "to", type);
}

// 0 for a type that never mixes with another.
static int breadth_of(thimble_type type) {
    static const thimble_type ORDER[] = {0,
                                         THIMBLE_BOOL,
                                         THIMBLE_INT32,
                                         THIMBLE_INT64,
                                         THIMBLE_FLOAT16,
                                         THIMBLE_BFLOAT16,
                                         THIMBLE_FLOAT32};
    int place = (int)COUNT_OF(ORDER) - 1;
    while (place > 0 && ORDER[place] != type) {
        place--;
    }
    return place;
}

void unify_types(const LayerCall *call, GraphValue **values, int count) {
    thimble_type widest = 0;
    for (int i = 0; i < count; i++) {
        thimble_type type = values[i] ? type_of_value(values[i]) : 0;
        widest = breadth_of(type) > breadth_of(widest) ? type : widest;
    }
    for (int i = 0; i < count; i++) {
        if (values[i] && breadth_of(type_of_value(values[i])) > 0) {
            values[i] = cast_value(call, values[i], widest);
        }
    }
}

GraphValue *reshape_value(const LayerCall *call, GraphValue *value, Numbers shape) {
    return NODE(call, "Reshape", value, vector_constant(call, shape));
}

GraphValue *transpose_value(const LayerCall *call, GraphValue *value, Numbers order) {
    for (int axis = 0; axis < order.count; axis++) {
        if (order.at[axis] != axis) {
            return with_numbers(NODE(call, "Transpose", value), "perm", order);
        }
    }
    return value;
}

GraphValue *squeeze_value(const LayerCall *call, GraphValue *value, Numbers axes) {
    return axes.count ? NODE(call, "Squeeze", value, vector_constant(call, axes)) : value;
}

GraphValue *unsqueeze_value(const LayerCall *call, GraphValue *value, Numbers axes) {
    return axes.count ? NODE(call, "Unsqueeze", value, vector_constant(call, axes)) : value;
}

Numbers order_moving(int rank, int from, int to) {
    Numbers order = numbers_between(0, rank);
    for (int axis = 0, next = 0; axis < order.count; axis++) {
        next += next == from && axis != to;
        order.at[axis] = axis == to ? from : next++;
    }
    return order;
}

GraphValue *with_whole_batch(const LayerCall *call, GraphValue *value) {
    Translation *translation = call->translation;
    const thimble_trt_network *network = translation->network;
    if (translation->max_batch == 1 || network->inputs.count == 0 || dim_of_value(value, 0) != 1) {
        return value;
    }
    GraphValue *input =
        value_of_tensor(translation, network->parts.items[network->inputs.items[0]]);
    GraphValue *batch = sizes_between(call, input, 0, 1);
    GraphValue *ones = vector_constant(call, repeated_number(1, rank_of_value(value) - 1));
    return NODE(call, "Expand", value, concatenate(call, 0, VALUES(batch, ones)));
}
