// Layers that look along whole axes: reductions, normalisations and selections.
#include "compat/tensorrt/network/layers/families.h"

#include <math.h>

static int single_axis(const LayerCall *call) {
    const Numbers axes = layer_axes(call, "axes");
    if (axes.count != 1) {
        layer_fail(call, "its axes must be one bit, and not %d", axes.count);
    }
    return (int)axes.at[0];
}

static const char *const REDUCTIONS[] = {"ReduceSum", "ReduceProd", "ReduceMax",
                                         "ReduceMin", "ReduceMean", NULL};

static GraphValue *translate_reduce(LayerCall *call) {
    GraphValue *y = NODE(call, REDUCTIONS[layer_integer(call, "operation")], call->inputs[0],
                         vector_constant(call, layer_axes(call, "axes")));
    return with_integer(y, "keepdims", layer_integer(call, "keeps_dims"));
}

static GraphValue *translate_cumulative(LayerCall *call) {
    GraphValue *y = node_over(call, "CumSum", call->inputs, 2);
    with_integer(y, "exclusive", layer_integer(call, "is_exclusive"));
    return with_integer(y, "reverse", layer_integer(call, "is_reversed"));
}

// ---- Normalising ----

static GraphValue *translate_softmax(LayerCall *call) {
    return with_integer(NODE(call, "Softmax", call->inputs[0]), "axis", single_axis(call));
}

static GraphValue *translate_ragged_softmax(LayerCall *call) {
    GraphValue *x = call->inputs[0];
    int rank = rank_of_value(x);
    GraphValue *length = reshape_value(call, sizes_between(call, x, rank - 1, rank), (Numbers){0});
    GraphValue *places = NODE(call, "Range", scalar_constant(call, THIMBLE_INT64, 0), length,
                              scalar_constant(call, THIMBLE_INT64, 1));
    GraphValue *counts =
        NODE(call, "Less", places, cast_value(call, call->inputs[1], THIMBLE_INT64));
    GraphValue *masked =
        NODE(call, "Where", counts, x, scalar_constant(call, type_of_value(x), -INFINITY));
    return NODE(call, "Where", counts, NODE(call, "Softmax", masked),
                scalar_constant(call, type_of_value(x), 0));
}

static GraphValue *normalize_groups(const LayerCall *call, int64_t groups) {
    enum {
        OPSET_WITH_A_SCALE_FOR_EACH_GROUP = 18
    };
    GraphValue *scale = reshape_value(call, call->inputs[1], NUMBERS(-1));
    GraphValue *y = NODE(call, "GroupNormalization", call->inputs[0], scale,
                         reshape_value(call, call->inputs[2], NUMBERS(-1)));
    if (dim_of_value(scale, 0) == groups) {
        in_domain(y, "", OPSET_WITH_A_SCALE_FOR_EACH_GROUP);
    }
    return with_real(with_integer(y, "num_groups", groups), "epsilon", layer_real(call, "epsilon"));
}

static GraphValue *translate_normalization(LayerCall *call) {
    unify_types(call, call->inputs, 3);
    int64_t groups = layer_integer(call, "groups");
    if (groups != 1) {
        return normalize_groups(call, groups);
    }
    // ONNX normalises the last axes, so the chosen ones go there and come back.
    const Numbers axes = layer_axes(call, "axes");
    int rank = rank_of_value(call->inputs[0]);
    Numbers order = {0};
    for (int axis = 0, next = 0; axis < rank; axis++) {
        if (next < axes.count && axes.at[next] == axis) {
            next++;
        } else {
            order.at[order.count++] = axis;
        }
    }
    order = joined_numbers(order, axes);
    Numbers back = order;
    for (int axis = 0; axis < rank; axis++) {
        back.at[order.at[axis]] = axis;
    }
    for (int i = 0; i < 3; i++) {
        call->inputs[i] = transpose_value(call, call->inputs[i], order);
    }
    GraphValue *y = node_over(call, "LayerNormalization", call->inputs, 3);
    with_real(with_integer(y, "axis", -axes.count), "epsilon", layer_real(call, "epsilon"));
    return transpose_value(call, y, back);
}

// ---- Selecting ----

static GraphValue *as_int32(const LayerCall *call, GraphValue *value) {
    return with_integer(NODE(call, "Cast", value), "to", THIMBLE_INT32);
}

static GraphValue *translate_top_k(LayerCall *call) {
    GraphValue *k = cast_value(call, layer_input(call, 1), THIMBLE_INT64);
    k = k ? reshape_value(call, k, NUMBERS(1))
          : vector_constant(call, NUMBERS(layer_integer(call, "k")));
    GraphValue *values =
        with_integer(NODE(call, "TopK", call->inputs[0], k), "axis", single_axis(call));
    call->outputs[1] = as_int32(call, another_output(values));
    return with_integer(values, "largest", layer_integer(call, "operation") == 0);
}

static GraphValue *translate_non_zero(LayerCall *call) {
    return as_int32(call, NODE(call, "NonZero", call->inputs[0]));
}

// The rows in the order of their keys. Equal keys keep their order.
static GraphValue *sort_rows(const LayerCall *call, GraphValue *rows, GraphValue *keys,
                             bool descends) {
    GraphValue *sorted = NODE(call, "TopK", keys, sizes_between(call, rows, 0, 1));
    return NODE(call, "Gather", rows, another_output(with_integer(sorted, "largest", descends)));
}

static GraphValue *column_of(const LayerCall *call, GraphValue *rows, GraphValue *which) {
    return with_integer(NODE(call, "Gather", rows, which), "axis", 1);
}

// Scores below each image's best `limit` can never be picked.
static GraphValue *limit_candidates(const LayerCall *call, GraphValue *scores, int64_t limit) {
    GraphValue *flat = with_integer(NODE(call, "Flatten", scores), "axis", 1);
    GraphValue *k =
        NODE(call, "Min", sizes_between(call, flat, 1, 2), vector_constant(call, NUMBERS(limit)));
    GraphValue *best = NODE(call, "TopK", flat, k);
    another_output(best);
    GraphValue *least = NODE(call, "ReduceMin", best, vector_constant(call, NUMBERS(1)));
    GraphValue *is_low = NODE(call, "Less", scores, unsqueeze_value(call, least, NUMBERS(2)));
    return NODE(call, "Where", is_low, scalar_constant(call, type_of_value(scores), -INFINITY),
                scores);
}

static GraphValue *translate_nms(LayerCall *call) {
    unify_types(call, call->inputs, 2);
    GraphValue *boxes = call->inputs[0];
    GraphValue *scores = call->inputs[1];
    if (rank_of_value(scores) != 3) {
        layer_fail(call, "its scores must have axes for the batch, the boxes and the classes");
    }
    GraphValue *candidates = find_setting(call->layer, "box_limit", 0)
                                 ? limit_candidates(call, scores, layer_integer(call, "box_limit"))
                                 : scores;
    candidates = transpose_value(call, candidates, NUMBERS(0, 2, 1));
    // Where each class has boxes of its own, each is an image of its own.
    bool are_by_class = rank_of_value(boxes) == 4 && dim_of_value(boxes, 2) != 1;
    if (rank_of_value(boxes) == 4) {
        GraphValue *count = sizes_between(call, scores, 1, 2);
        GraphValue *shape = concatenate(
            call, 0,
            VALUES(vector_constant(call, NUMBERS(-1)), count, vector_constant(call, NUMBERS(4))));
        boxes = NODE(call, "Reshape", transpose_value(call, boxes, NUMBERS(0, 2, 1, 3)), shape);
    }
    if (are_by_class) {
        GraphValue *flat = with_integer(NODE(call, "Flatten", candidates), "axis", 2);
        candidates = unsqueeze_value(call, flat, NUMBERS(1));
    }
    GraphValue *least = layer_input(call, 4);
    GraphValue *rows = NODE(call, "NonMaxSuppression", boxes, candidates,
                            cast_value(call, call->inputs[2], THIMBLE_INT64),
                            cast_value(call, layer_input(call, 3), THIMBLE_FLOAT32),
                            least ? cast_value(call, least, THIMBLE_FLOAT32)
                                  : scalar_constant(call, THIMBLE_FLOAT32, 0));
    with_integer(rows, "center_point_box", layer_integer(call, "box_format"));
    if (are_by_class) {
        GraphValue *classes = sizes_between(call, scores, 2, 3);
        GraphValue *image = column_of(call, rows, vector_constant(call, NUMBERS(0)));
        rows =
            concatenate(call, 1,
                        VALUES(NODE(call, "Div", image, classes), NODE(call, "Mod", image, classes),
                               column_of(call, rows, vector_constant(call, NUMBERS(2)))));
    }
    // ONNX goes class by class, and TensorRT by score within each image.
    GraphValue *places = column_of(call, rows, vector_constant(call, NUMBERS(0, 2, 1)));
    rows = sort_rows(call, rows, NODE(call, "GatherND", scores, places), true);
    if (dim_of_value(scores, 0) != 1) {
        rows = sort_rows(call, rows, column_of(call, rows, scalar_constant(call, THIMBLE_INT64, 0)),
                         false);
    }
    call->outputs[1] =
        as_int32(call, reshape_value(call, sizes_between(call, rows, 0, 1), (Numbers){0}));
    return as_int32(call, rows);
}

#define FLAG(name)                                                                                 \
    { name, PROPERTY_INTEGER, 0, 2 }

const LayerKind REDUCING_LAYERS[] = {
    {THIMBLE_TRT_REDUCE, "Reduce", translate_reduce, 1, 1,
     PROPERTIES({"operation", PROPERTY_INTEGER, 0, 5}, {"axes"}, FLAG("keeps_dims")),
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare GlobalAveragePool "
     "GlobalMaxPool GlobalLpPool",
     REDUCTIONS},
    {THIMBLE_TRT_CUMULATIVE, "Cumulative", translate_cumulative, 2, 2,
     PROPERTIES({"operation", PROPERTY_INTEGER, 0, 1}, FLAG("is_exclusive"), FLAG("is_reversed")),
     "CumSum", .needs_explicit_batch = true},
    {THIMBLE_TRT_SOFTMAX, "Softmax", translate_softmax, 1, 1,
     PROPERTIES({"axes", PROPERTY_CHANNEL_MASK}), "Softmax LogSoftmax"},
    {THIMBLE_TRT_RAGGED_SOFTMAX, "Ragged Softmax", translate_ragged_softmax, 2, 2},
    {THIMBLE_TRT_NORMALIZATION, "Normalization", translate_normalization, 3, 3,
     PROPERTIES({"axes"}, {"epsilon", PROPERTY_REAL, 1e-5}, {"groups", PROPERTY_INTEGER, 1},
                {"compute_precision", PROPERTY_DATA_TYPE}),
     "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization "
     "MeanVarianceNormalization",
     .needs_explicit_batch = true},
    {THIMBLE_TRT_TOPK, "TopK", translate_top_k, 1, 2,
     PROPERTIES(FLAG("operation"), {"k"}, {"axes"}), "TopK ArgMax ArgMin", .output_count = 2,
     .shape_inputs = 0x2},
    {THIMBLE_TRT_NON_ZERO, "NonZero", translate_non_zero, 1, 1, NULL, "NonZero",
     .needs_explicit_batch = true},
    {THIMBLE_TRT_NMS, "NMS", translate_nms, 3, 5,
     PROPERTIES(FLAG("box_format"), {"box_limit", PROPERTY_INTEGER, 5000}), "NonMaxSuppression",
     .output_count = 2, .needs_explicit_batch = true},
    {0},
};
