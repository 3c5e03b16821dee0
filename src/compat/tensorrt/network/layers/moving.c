// Layers that only move elements.
#include "compat/tensorrt/network/layers/families.h"

static GraphValue *permute(const LayerCall *call, GraphValue *x, const char *property) {
    if (!find_setting(call->layer, property, 0)) {
        return x;
    }
    Numbers order = layer_numbers(call, property, rank_of_value(x) - call->batch_axes);
    for (int i = 0; i < order.count; i++) {
        if (order.at[i] < 0 || order.at[i] >= order.count) {
            layer_fail(call, "its %s is no order of %d axes", property, order.count);
        }
        order.at[i] += call->batch_axes;
    }
    return transpose_value(call, x, joined_numbers(numbers_between(0, call->batch_axes), order));
}

static GraphValue *translate_shuffle(LayerCall *call) {
    GraphValue *y = permute(call, call->inputs[0], "first_transpose");
    GraphValue *shape = cast_value(call, layer_input(call, 1), THIMBLE_INT64);
    if (shape && call->batch_axes) {
        layer_fail(call, "a shape tensor needs a network with an explicit batch");
    }
    if (!shape && find_setting(call->layer, "shape", 0)) {
        const Numbers dims = layer_numbers(call, "shape", THIMBLE_UNKNOWN);
        shape = vector_constant(call, joined_numbers(repeated_number(0, call->batch_axes), dims));
    }
    if (shape) {
        bool takes_zero = !layer_integer(call, "zero_is_placeholder") && !call->batch_axes;
        y = with_integer(NODE(call, "Reshape", y, shape), "allowzero", takes_zero);
    }
    return permute(call, y, "second_transpose");
}

static GraphValue *translate_squeeze(LayerCall *call) {
    bool squeezes = is_layer_of(call->layer, THIMBLE_TRT_SQUEEZE);
    return node_over(call, squeezes ? "Squeeze" : "Unsqueeze", call->inputs, 2);
}

static GraphValue *translate_slice(LayerCall *call) {
    static const char *const MODES[] = {"strict", "wrap", "clamp", "fill", "reflect"};
    static const char *const LISTS[] = {"start", "size", "stride", NULL, "axes"};
    GraphValue *inputs[1 + COUNT_OF(LISTS)] = {call->inputs[0]};
    for (int i = 1; i <= (int)COUNT_OF(LISTS); i++) {
        const char *list = LISTS[i - 1];
        inputs[i] = layer_input(call, i);
        if (!list) {
            inputs[i] = cast_value(call, inputs[i], type_of_value(inputs[0]));
        } else if (!inputs[i] && (i <= 3 || find_setting(call->layer, list, 0))) {
            inputs[i] = vector_constant(call, layer_numbers(call, list, THIMBLE_UNKNOWN));
        }
    }
    if (call->batch_axes) {
        inputs[5] = vector_constant(call, numbers_between(1, rank_of_value(inputs[0])));
    }
    GraphValue *y = node_over(call, "StridedSlice", inputs, (int)COUNT_OF(inputs));
    return with_text(in_domain(y, "thimble", 1), "mode", MODES[layer_integer(call, "mode")]);
}

static GraphValue *translate_concatenation(LayerCall *call) {
    int axis = layer_axis(call, "axis");
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i]) {
            layer_fail(call, "it lacks input %d", i);
        }
        call->inputs[i] = with_whole_batch(call, call->inputs[i]);
    }
    unify_types(call, call->inputs, call->input_count);
    return concatenate(call, axis, call->inputs, call->input_count);
}

// ---- By indices ----

// TensorRT's GatherMode.
enum {
    GATHER_SLICES,
    GATHER_ELEMENTS,
    GATHER_TUPLES,
    GATHER_MODE_COUNT
};

// Stretches the first `count` axes of x to those of `other`.
static GraphValue *stretch_leading(const LayerCall *call, GraphValue *x, GraphValue *other,
                                   int count) {
    GraphValue *ones = vector_constant(call, repeated_number(1, rank_of_value(x) - count));
    return NODE(call, "Expand", x,
                concatenate(call, 0, VALUES(sizes_between(call, other, 0, count), ones)));
}

// The first `shared` axes of the data and of the indices go together.
static GraphValue *gather_tuples(const LayerCall *call, GraphValue *data, GraphValue *indices,
                                 int shared) {
    GraphValue *all_data = shared ? stretch_leading(call, data, indices, shared) : data;
    GraphValue *all_indices = shared ? stretch_leading(call, indices, data, shared) : indices;
    return with_integer(NODE(call, "GatherND", all_data, all_indices), "batch_dims", shared);
}

static GraphValue *translate_gather(LayerCall *call) {
    GraphValue *data = call->inputs[0];
    GraphValue *indices = call->inputs[1];
    int64_t mode = layer_integer(call, "mode");
    int shared = (int)layer_integer(call, "shared_axes") + call->batch_axes;
    if (mode == GATHER_TUPLES) {
        return gather_tuples(call, data, indices, shared);
    }
    int axis = layer_axis(call, "axis");
    if (mode == GATHER_ELEMENTS) {
        data = with_whole_batch(call, data);
        return with_integer(NODE(call, "GatherElements", data, with_whole_batch(call, indices)),
                            "axis", axis);
    }
    int index_rank = rank_of_value(indices) - shared;
    if (shared > axis || index_rank < 0) {
        layer_fail(call, "its element-wise axes must come before the one that it gathers");
    }
    bool are_shared = false;
    for (int k = 0; k < shared; k++) {
        are_shared |= dim_of_value(indices, k) != 1;
    }
    if (!are_shared) {
        indices = squeeze_value(call, indices, numbers_between(0, shared));
        return with_integer(NODE(call, "Gather", data, indices), "axis", axis);
    }
    int rank = rank_of_value(data);
    GraphValue *y =
        gather_tuples(call, transpose_value(call, data, order_moving(rank, axis, shared)),
                      unsqueeze_value(call, indices, NUMBERS(-1)), shared);
    Numbers order = joined_numbers(numbers_between(0, shared),
                                   numbers_between(shared + index_rank, axis + index_rank));
    order = joined_numbers(order, numbers_between(shared, shared + index_rank));
    return transpose_value(
        call, y, joined_numbers(order, numbers_between(order.count, rank - 1 + index_rank)));
}

static GraphValue *translate_scatter(LayerCall *call) {
    GraphValue *values[] = {call->inputs[0], call->inputs[2]};
    unify_types(call, values, 2);
    if (layer_integer(call, "mode")) {
        return NODE(call, "ScatterND", values[0], call->inputs[1], values[1]);
    }
    GraphValue *y = NODE(call, "ScatterElements", values[0], call->inputs[1], values[1]);
    return with_integer(y, "axis", layer_axis(call, "axis"));
}

static GraphValue *translate_one_hot(LayerCall *call) {
    GraphValue *y = NODE(call, "OneHot", call->inputs[0], call->inputs[2], call->inputs[1]);
    return with_integer(y, "axis", layer_integer(call, "axis"));
}

// ONNX has the two axes in front.
static GraphValue *translate_reverse_sequence(LayerCall *call) {
    int rank = layer_rank(call);
    Numbers order = NUMBERS(layer_axis(call, "sequence_axis"), layer_axis(call, "batch_axis"));
    if (order.at[0] == order.at[1]) {
        layer_fail(call, "its batch and its sequence need an axis each");
    }
    Numbers back = {rank};
    for (int axis = 0; axis < rank; axis++) {
        if (axis != order.at[0] && axis != order.at[1]) {
            order.at[order.count++] = axis;
        }
    }
    for (int axis = 0; axis < rank; axis++) {
        back.at[order.at[axis]] = axis;
    }
    GraphValue *x = transpose_value(call, call->inputs[0], order);
    return transpose_value(call, NODE(call, "ReverseSequence", x, call->inputs[1]), back);
}

const LayerKind MOVING_LAYERS[] = {
    {THIMBLE_TRT_SHUFFLE, "Shuffle", translate_shuffle, 1, 2,
     PROPERTIES({"first_transpose", PROPERTY_PERMUTATION}, {"shape", PROPERTY_DIMS},
                {"second_transpose", PROPERTY_PERMUTATION},
                {"zero_is_placeholder", PROPERTY_INTEGER, 1, 2}),
     "Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth", .shape_inputs = 0x2},
    {THIMBLE_TRT_SQUEEZE, "Squeeze", translate_squeeze, 2, 2, .needs_explicit_batch = true},
    {THIMBLE_TRT_UNSQUEEZE, "Unsqueeze", translate_squeeze, 2, 2, .needs_explicit_batch = true},
    {THIMBLE_TRT_SLICE, "Slice", translate_slice, 1, 6,
     PROPERTIES({"start", PROPERTY_DIMS}, {"size", PROPERTY_DIMS}, {"stride", PROPERTY_DIMS},
                {"axes", PROPERTY_DIMS}, {"mode", PROPERTY_INTEGER, 0, 5}),
     "Slice Split Pad Expand Tile", .shape_inputs = 0xe},
    {THIMBLE_TRT_CONCATENATION, "Concatenation", translate_concatenation, 1, ANY_NUMBER_OF_INPUTS,
     PROPERTIES({"axis", PROPERTY_CHANNEL_AXIS}), "Concat"},
    {THIMBLE_TRT_GATHER, "Gather", translate_gather, 2, 2,
     PROPERTIES({"axis"}, {"mode", PROPERTY_INTEGER, 0, GATHER_MODE_COUNT},
                {"shared_axes", PROPERTY_INTEGER, 0, THIMBLE_MAX_RANK}),
     "Gather GatherElements GatherND"},
    {THIMBLE_TRT_SCATTER, "Scatter", translate_scatter, 3, 3,
     PROPERTIES({"axis"}, {"mode", PROPERTY_INTEGER, 0, 2}), "Scatter ScatterElements ScatterND",
     .needs_explicit_batch = true},
    {THIMBLE_TRT_ONE_HOT, "OneHot", translate_one_hot, 3, 3,
     PROPERTIES({"axis", PROPERTY_INTEGER, -1}), "OneHot", .shape_inputs = 0x4,
     .needs_explicit_batch = true},
    {THIMBLE_TRT_REVERSE_SEQUENCE, "ReverseSequence", translate_reverse_sequence, 2, 2,
     PROPERTIES({"batch_axis", PROPERTY_INTEGER, 1}, {"sequence_axis"}), "ReverseSequence",
     .needs_explicit_batch = true},
    {0},
};
