// The other plugins that come with TensorRT and MMDeploy. Most are a standard operator.
#include "builder/onnx/ops/sampling.h"
#include "builder/onnx/ops/tensorrt/fields.h"

// The string that a field numbers.
static const char *named_by_field(const Call *call, const char *name, int64_t fallback,
                                  const char *const *names, int count) {
    int64_t number = integer_field(call, name, fallback);
    if (number < 0 || number >= count) {
        call_fail(call, "the attribute \"%s\" is %" PRId64 ", but must be from 0 to %d", name,
                  number, count - 1);
    }
    return names[number];
}

static TensorList all_inputs(const Call *call) {
    return (TensorList){call->inputs, call->input_count};
}

// ---- Normalisations ----

static Tensor *channel_weights(const Call *call, int input, const char *name, const char *alias) {
    Tensor *weights = call_input(call, input) ? call->inputs[input] : vector_field(call, name);
    weights = weights ? weights : vector_field(call, alias);
    if (!weights) {
        call_fail(call, "the attribute \"%s\" is missing", name);
    }
    return map_cast(view_flat(weights), call->inputs[0]->type);
}

static void lower_instance_normalization(Call *call) {
    Call inner = inner_call(call, "InstanceNormalization",
                            TENSORS(call->inputs[0], channel_weights(call, 1, "scales", "scale"),
                                    channel_weights(call, 2, "bias", "bias")));
    give_real(&inner, "epsilon", real_field(call, "epsilon", 1e-5));
    Tensor *y = result_of(&inner);
    if (integer_field(call, "relu", 0) > 0) {
        const Expr *element = load_in_place(y);
        y = map_like(y, leaky_relu(element, number_like(element, real_field(call, "alpha", 0))));
    }
    set_output(call, 0, y);
}

static void lower_group_normalization(Call *call) {
    Call inner = inner_call(
        call, "GroupNormalization",
        TENSORS(call->inputs[0], view_flat(call->inputs[1]), view_flat(call->inputs[2])));
    give_real(&inner, "epsilon", real_field(call, "eps", 1e-5));
    give_integer(&inner, "num_groups", integer_field(call, "num_groups", 1));
    set_output(call, 0, result_of(&inner));
}

// ---- Sampling ----

static void lower_plugin_roi_align(Call *call) {
    static const char *const MODES[] = {"max", "avg"};
    static const char *const TRANSFORMS[] = {"output_half_pixel", "half_pixel"};
    const char *transform = "coordinate_transformation_mode";
    Call inner = inner_call(call, "RoiAlign", all_inputs(call));
    give_string(&inner, "mode", named_by_field(call, "mode", 1, MODES, 2));
    give_string(&inner, transform, named_by_field(call, transform, 1, TRANSFORMS, 2));
    give_integer(&inner, "output_height", integer_field(call, "output_height", 1));
    give_integer(&inner, "output_width", integer_field(call, "output_width", 1));
    give_integer(&inner, "sampling_ratio", integer_field(call, "sampling_ratio", 0));
    give_real(&inner, "spatial_scale", real_field(call, "spatial_scale", 1));
    set_output(call, 0, result_of(&inner));
}

static void lower_grid_sampler(Call *call) {
    static const char *const MODES[] = {"linear", "nearest", "cubic"};
    static const char *const BORDERS[] = {"zeros", "border", "reflection"};
    Call inner = inner_call(call, "GridSample", all_inputs(call));
    give_string(&inner, "mode", named_by_field(call, "interpolation_mode", 0, MODES, 3));
    give_string(&inner, "padding_mode", named_by_field(call, "padding_mode", 0, BORDERS, 3));
    give_integer(&inner, "align_corners", integer_field(call, "align_corners", 0) != 0);
    set_output(call, 0, result_of(&inner));
}

// The field has one value for both axes, or one for each. The list has the pair `repeats` times.
static IntegerList pair_field(const Call *call, const char *name, int64_t fallback, int repeats) {
    const Tensor *field = vector_field(call, name);
    int64_t count = field ? field->shape.dims[0]->max : 1;
    if (count != 1 && count != 2) {
        call_fail(call, "the attribute \"%s\" must have one or two values", name);
    }
    IntegerList list = {0};
    for (int i = 0; i < 2 * repeats; i++) {
        int64_t value =
            field ? expr_convert(field->elements[i % count], VALUE_INTEGER)->min : fallback;
        LIST_PUSH(call->graph->work, list, value);
    }
    return list;
}

static void lower_modulated_deform_conv(Call *call) {
    enum {
        IMAGE,
        OFFSETS,
        MASK,
        WEIGHTS,
        BIAS
    };
    Tensor *const *in = call->inputs;
    Call inner = inner_call(call, "DeformConv",
                            TENSORS(ranked_input(call, IMAGE, 4, 4), in[WEIGHTS], in[OFFSETS],
                                    call_input(call, BIAS), in[MASK]));
    give_integers(&inner, "strides", pair_field(call, "stride", 1, 1));
    give_integers(&inner, "dilations", pair_field(call, "dilation", 1, 1));
    give_integers(&inner, "pads", pair_field(call, "padding", 0, 2));
    give_integer(&inner, "group", integer_field(call, "group", integer_field(call, "groups", 1)));
    give_integer(&inner, "offset_group",
                 integer_field(call, "deformable_group", integer_field(call, "deform_groups", 1)));
    set_output(call, 0, result_of(&inner));
}

// ---- Multi-scale deformable attention ----

// The levels' pixels lie one after another in the values, which are (batch, pixels, heads, size).
enum {
    VALUES,
    LEVEL_SHAPES,
    LEVEL_STARTS,
    LOCATIONS,
    SAMPLE_WEIGHTS
};

// Both are (corners, batch, queries, heads, levels, points). A pixel outside its level is -1.
typedef struct PixelShares {
    Tensor *pixels;
    Tensor *weights;
} PixelShares;

static PixelShares share_among_pixels(const Call *call, Shape samples) {
    Graph *graph = call->graph;
    Shape shape = stacked_shape(call, expr_integer(graph, 4), &samples);
    Point at = point_in(&shape);
    const Expr *level = at.at[4];
    const Expr *weight = expr_load(shaped_input(call, SAMPLE_WEIGHTS, &samples), at.at + 1);
    const Expr *two = samples.dims[samples.rank++] = expr_integer(graph, 2);
    Tensor *locations = shaped_input(call, LOCATIONS, &samples);
    Tensor *level_shapes = shaped_input(call, LEVEL_SHAPES, &SHAPE(samples.dims[3], two));
    const Expr *pixel = expr_integer(graph, 0);
    const Expr *exists = expr_integer(graph, 1);
    for (int k = 0; k < 2; k++) {
        const Expr *side = LOAD(level_shapes, level, expr_integer(graph, k));
        at.at[shape.rank] = expr_integer(graph, 1 - k); // x comes first
        const Expr *share = expr_load(locations, at.at + 1);
        Taps taps = taps_around(
            shifted(expr_multiply(share, expr_convert(side, share->type)), -0.5), false);
        const Expr *is_far = k == 0 ? quotient_by(at.at[0], 2) : remainder_by(at.at[0], 2);
        const Expr *index = expr_select(is_far, taps.indices[1], taps.indices[0]);
        weight = expr_multiply(weight, expr_select(is_far, taps.weights[1], taps.weights[0]));
        pixel = expr_add(expr_multiply(pixel, side), index);
        exists = expr_and(exists, expr_in_range(index, side));
    }
    pixel = expr_add(pixel, LOAD(shaped_input(call, LEVEL_STARTS, &SHAPE(samples.dims[3])), level));
    pixel = expr_select(exists, pixel, number_like(pixel, -1));
    return (PixelShares){graph_map(graph, THIMBLE_INT32, &shape, pixel),
                         graph_map(graph, locations->type, &shape, weight)};
}

// The pixels and their shares are worked out first, once for all of a head's channels.
static void lower_deformable_attention(Call *call) {
    Tensor *values = ranked_input(call, VALUES, 4, 4);
    const Expr *const *dims = values->shape.dims;
    Shape samples = ranked_input(call, SAMPLE_WEIGHTS, 5, 5)->shape;
    samples.dims[0] = dims[0];
    samples.dims[2] = dims[2];
    PixelShares shares = share_among_pixels(call, samples);

    Shape shape = SHAPE(dims[0], samples.dims[1], dims[2], dims[3]);
    Domain domain = domain_over(call->graph, &shape, 0);
    Point out = point_in(&shape);
    const Expr *corner = domain_add_axis(&domain, shares.pixels->shape.dims[0]);
    const Expr *sample = domain_add_axis(&domain, expr_multiply(samples.dims[3], samples.dims[4]));
    const Expr *tap[] = {corner,
                         out.at[0],
                         out.at[1],
                         out.at[2],
                         expr_floor_divide(sample, samples.dims[4]),
                         expr_modulo(sample, samples.dims[4])};
    const Expr *pixel = expr_load(shares.pixels, tap);
    const Expr *value = expr_load_if(values, EXPRS(out.at[0], pixel, out.at[2], out.at[3]),
                                     expr_in_range(pixel, dims[1]));
    const Expr *term = expr_multiply(value, expr_load(shares.weights, tap));
    Tensor *y = domain_compute(&domain, values->type, domain_reduce(&domain, OP_REDUCE_SUM, term));
    Shape joined = SHAPE(dims[0], samples.dims[1], expr_multiply(dims[2], dims[3]));
    bool joins_heads = call->op->variant;
    set_output(call, 0, joins_heads ? view_reshape(y, &joined) : y);
}

// ---- What MMDeploy's detectors have before their NMS ----

static void lower_gather_top_k(Call *call) {
    Tensor *indices = ranked_input(call, 1, 1, MAX_RANK - 1);
    int rank = indices->shape.rank;
    Call inner =
        inner_call(call, "GatherND", TENSORS(call->inputs[0], view_unsqueeze(indices, 1U << rank)));
    give_integer(&inner, "batch_dims", rank - 1);
    set_output(call, 0, result_of(&inner));
}

// The base anchors, moved to each cell. The other inputs' lengths are the grid's height and width.
static void lower_grid_priors(Call *call) {
    const Expr *four = expr_integer(call->graph, 4);
    const Expr *count = ranked_input(call, 0, 2, 2)->shape.dims[0];
    Tensor *anchors = shaped_input(call, 0, &SHAPE(count, four));
    Shape shape = SHAPE(ranked_input(call, 1, 1, MAX_RANK)->shape.dims[0],
                        ranked_input(call, 2, 1, MAX_RANK)->shape.dims[0], count, four);
    Point at = point_in(&shape);
    const Expr *corner = expr_load(anchors, at.at + 2);
    const Expr *down =
        scaled(expr_convert(at.at[0], corner->type), real_field(call, "stride_h", 1));
    const Expr *right =
        scaled(expr_convert(at.at[1], corner->type), real_field(call, "stride_w", 1));
    Tensor *priors =
        graph_map(call->graph, anchors->type, &shape,
                  expr_add(corner, expr_select(remainder_by(at.at[3], 2), down, right)));
    set_output(call, 0,
               view_reshape(priors, &SHAPE(expr_product(call->graph, shape.dims, 3), four)));
}

#define DEFORM_INPUTS "Float Float Float Float Float?"
#define DEFORM_ATTRIBUTES                                                                          \
    PLUGIN_ATTRIBUTES "deform_groups deformable_group dilation group groups padding stride"
#define ATTENTION_INPUTS "Float integer integer Float Float"

static const Operator ROWS[] = {
    {"GatherTopk", 1, lower_gather_top_k, "any integer", PLUGIN_ATTRIBUTES},
    {"GridPriorsTRT", 1, lower_grid_priors, "float any any", PLUGIN_ATTRIBUTES "stride_h stride_w"},
    {"grid_sampler", 1, lower_grid_sampler, "float float",
     PLUGIN_ATTRIBUTES "align_corners interpolation_mode padding_mode"},
    {"GroupNormalizationPlugin", 1, lower_group_normalization, "Float Float Float",
     PLUGIN_ATTRIBUTES "eps num_groups"},
    {"InstanceNormalization_TRT", 1, lower_instance_normalization, "float float? float?",
     PLUGIN_ATTRIBUTES "alpha bias epsilon relu scale scales"},
    {"MMCVModulatedDeformConv2d", 1, lower_modulated_deform_conv, DEFORM_INPUTS, DEFORM_ATTRIBUTES},
    {"MMCVMultiScaleDeformableAttention", 1, lower_deformable_attention, ATTENTION_INPUTS,
     PLUGIN_ATTRIBUTES "im2col_step", true},
    {"ModulatedDeformConv2d", 1, lower_modulated_deform_conv, DEFORM_INPUTS, DEFORM_ATTRIBUTES},
    {"MultiscaleDeformableAttnPlugin_TRT", 1, lower_deformable_attention, ATTENTION_INPUTS,
     PLUGIN_ATTRIBUTES "im2col_step"},
    {"ROIAlign_TRT", 1, lower_plugin_roi_align, "Float Float integer",
     PLUGIN_ATTRIBUTES "coordinate_transformation_mode mode output_height output_width "
                       "sampling_ratio spatial_scale"},
    {"TRTInstanceNormalization", 1, lower_instance_normalization, "float float float",
     PLUGIN_ATTRIBUTES "epsilon"},
};

const OperatorFamily PLUGIN_LAYER_OPERATORS = {"TensorRT's and MMDeploy's other plugins", ROWS,
                                               COUNT_OF(ROWS), .ignores_domain = true};
