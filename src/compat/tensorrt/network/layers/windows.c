// Layers over the last axes of an image: convolutions, pooling, padding and resizing.
#include "compat/tensorrt/network/layers/families.h"

#include <math.h>

// TensorRT's PaddingMode.
enum {
    ROUND_DOWN,
    ROUND_UP,
    SAME_UPPER,
    SAME_LOWER,
    CAFFE_ROUND_DOWN,
    CAFFE_ROUND_UP,
    PADDING_MODE_COUNT
};

typedef struct LayerWindow {
    Numbers size;
    Numbers stride;
    Numbers before;
    Numbers after;
    int64_t mode;
} LayerWindow;

static LayerWindow read_window(const LayerCall *call) {
    LayerWindow window = {layer_numbers(call, "window", THIMBLE_UNKNOWN)};
    int count = window.size.count;
    window.stride = layer_numbers(call, "stride", count);
    window.before = layer_numbers(call, "pre_padding", count);
    window.after = layer_numbers(call, "post_padding", count);
    window.mode = layer_integer(call, "padding_mode");
    if (rank_of_value(call->inputs[0]) < count + 2) {
        layer_fail(call, "its input has %d axes, but its window needs %d", layer_rank(call),
                   count + 2 - call->batch_axes);
    }
    return window;
}

static bool rounds_up(const LayerWindow *window) {
    return window->mode == ROUND_UP || window->mode == CAFFE_ROUND_UP;
}

static GraphValue *with_window(GraphValue *node, const LayerWindow *window) {
    with_numbers(with_numbers(node, "kernel_shape", window->size), "strides", window->stride);
    if (window->mode == SAME_UPPER || window->mode == SAME_LOWER) {
        return with_text(node, "auto_pad",
                         window->mode == SAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
    }
    return with_numbers(node, "pads", joined_numbers(window->before, window->after));
}

// ONNX has one axis before the channels, and TensorRT any number. `kept` are the others.
static GraphValue *with_one_batch_axis(const LayerCall *call, GraphValue *x, int kept) {
    int rank = rank_of_value(x);
    if (rank == kept + 1) {
        return x;
    }
    GraphValue *rest = sizes_between(call, x, rank - kept, rank);
    return NODE(call, "Reshape", x,
                concatenate(call, 0, VALUES(vector_constant(call, NUMBERS(-1)), rest)));
}

static GraphValue *with_own_batch_axes(const LayerCall *call, GraphValue *y, int kept) {
    int count = rank_of_value(call->inputs[0]) - kept;
    if (count == 1) {
        return y;
    }
    GraphValue *batch = sizes_between(call, call->inputs[0], 0, count);
    return NODE(call, "Reshape", y,
                concatenate(call, 0, VALUES(batch, sizes_between(call, y, 1, kept + 1))));
}

// ---- Products ----

// The input, the kernel and the bias, each of the last two from an input or from weights.
static void read_operands(const LayerCall *call, Numbers kernel_shape, GraphValue *operands[3]) {
    GraphValue *kernel = layer_input(call, 1);
    GraphValue *bias = layer_input(call, 2);
    if (kernel && rank_of_value(kernel) != kernel_shape.count) {
        kernel = reshape_value(call, kernel, kernel_shape);
    }
    operands[0] = call->inputs[0];
    operands[1] = kernel ? kernel : layer_weights(call, "kernel", 0, kernel_shape);
    operands[2] = bias ? reshape_value(call, bias, NUMBERS(-1))
                       : layer_weights(call, "bias", 0, NUMBERS(layer_integer(call, "channels")));
    if (!operands[1]) {
        layer_fail(call, "it needs a kernel, as weights or as its second input");
    }
    unify_types(call, operands, 3);
}

static GraphValue *translate_convolution(LayerCall *call) {
    bool is_transposed = is_layer_of(call->layer, THIMBLE_TRT_DECONVOLUTION);
    LayerWindow window = read_window(call);
    int count = window.size.count;
    int64_t channels = layer_integer(call, "channels");
    int64_t groups = layer_integer(call, "groups");
    if (groups < 1 || channels < 1 || channels % groups != 0) {
        layer_fail(call, "its output channels must be a multiple of its groups");
    }
    GraphValue *operands[3];
    Numbers sides = is_transposed ? NUMBERS(-1, channels / groups) : NUMBERS(channels, -1);
    read_operands(call, joined_numbers(sides, window.size), operands);
    operands[0] = with_one_batch_axis(call, operands[0], count + 1);
    GraphValue *y = node_over(call, is_transposed ? "ConvTranspose" : "Conv", operands, 3);
    Numbers extra = repeated_number(0, count);
    for (int k = 0; k < count; k++) {
        if (is_transposed && window.after.at[k] < 0) {
            extra.at[k] = -window.after.at[k];
            window.after.at[k] = 0;
        } else if (!is_transposed && rounds_up(&window)) {
            window.after.at[k] += window.stride.at[k] - 1;
        }
    }
    if (is_transposed) {
        with_numbers(y, "output_padding", extra);
    }
    with_numbers(with_window(y, &window), "dilations", layer_numbers(call, "dilation", count));
    return with_own_batch_axes(call, with_integer(y, "group", groups), count + 1);
}

static GraphValue *translate_fully_connected(LayerCall *call) {
    int rank = rank_of_value(call->inputs[0]);
    if (layer_rank(call) < 3) {
        layer_fail(call, "its input has %d axes, but needs 3 or more", layer_rank(call));
    }
    GraphValue *operands[3];
    read_operands(call, NUMBERS(layer_integer(call, "channels"), -1), operands);
    operands[0] = with_integer(NODE(call, "Flatten", operands[0]), "axis", rank - 3);
    GraphValue *y = with_integer(node_over(call, "Gemm", operands, 3), "transB", 1);
    give_range(call, y, call->layer->outputs.items[0]); // this is what is stored
    return with_own_batch_axes(call, unsqueeze_value(call, y, NUMBERS(2, 3)), 3);
}

// ---- Pooling ----

// TensorRT's PoolingType.
enum {
    MAX_POOLING,
    AVERAGE_POOLING,
    BLENDED_POOLING,
    POOLING_TYPE_COUNT
};

static GraphValue *pool(const LayerCall *call, GraphValue *x, const LayerWindow *window,
                        bool takes_maximum) {
    bool is_global = window->mode != SAME_UPPER && window->mode != SAME_LOWER;
    for (int k = 0; k < window->size.count; k++) {
        is_global &= window->size.at[k] == dim_of_value(x, 2 + k) && window->before.at[k] == 0 &&
                     window->after.at[k] == 0;
    }
    if (is_global) {
        return NODE(call, takes_maximum ? "GlobalMaxPool" : "GlobalAveragePool", x);
    }
    GraphValue *y = with_window(NODE(call, takes_maximum ? "MaxPool" : "AveragePool", x), window);
    if (!takes_maximum) {
        with_integer(y, "count_include_pad", !layer_integer(call, "excludes_padding"));
    }
    return with_integer(y, "ceil_mode", rounds_up(window));
}

static GraphValue *translate_pooling(LayerCall *call) {
    GraphValue *x = call->inputs[0];
    LayerWindow window = read_window(call);
    const Numbers ones = repeated_number(1, rank_of_value(x) - 2 - window.size.count);
    const Numbers zeros = repeated_number(0, ones.count);
    window = (LayerWindow){joined_numbers(ones, window.size), joined_numbers(ones, window.stride),
                           joined_numbers(zeros, window.before),
                           joined_numbers(zeros, window.after), window.mode};
    int64_t type = layer_integer(call, "operation");
    GraphValue *y = pool(call, x, &window, type != AVERAGE_POOLING);
    if (type != BLENDED_POOLING) {
        return y;
    }
    GraphValue *share = scalar_constant(call, type_of_value(x), layer_real(call, "blend"));
    GraphValue *gap = NODE(call, "Sub", pool(call, x, &window, false), y);
    return NODE(call, "Add", y, NODE(call, "Mul", gap, share));
}

static GraphValue *translate_lrn(LayerCall *call) {
    GraphValue *y = NODE(call, "LRN", with_one_batch_axis(call, call->inputs[0], 3));
    with_integer(y, "size", layer_integer(call, "size"));
    with_real(with_real(y, "alpha", layer_real(call, "alpha")), "beta", layer_real(call, "beta"));
    return with_own_batch_axes(call, with_real(y, "bias", layer_real(call, "k")), 3);
}

static GraphValue *translate_padding(LayerCall *call) {
    const Numbers before = layer_numbers(call, "pre_padding", THIMBLE_UNKNOWN);
    const Numbers pads = joined_numbers(before, layer_numbers(call, "post_padding", before.count));
    return NODE(call, "Pad", call->inputs[0], vector_constant(call, pads), NULL,
                vector_constant(call, numbers_between(-before.count, 0)));
}

// ---- Resizing ----

static const char *const INTERPOLATIONS[] = {"nearest", "linear", "cubic"};

// TensorRT maps positions by the ratio of the sizes, and ONNX by the scale; whole scales agree.
static GraphValue *resize_by_scales(const LayerCall *call, const Statement *setting) {
    GraphValue *x = call->inputs[0];
    int count = layer_rank(call);
    if (setting->value.count != count) {
        layer_fail(call, "it has %d scales, but its input has %d axes", (int)setting->value.count,
                   count);
    }
    float *scales = WORK_NEW(call->translation->work, float, (size_t)count);
    Numbers sizes = {count};
    bool are_whole = true;
    bool are_known = true;
    for (int i = 0; i < count; i++) {
        scales[i] = (float)((const double *)setting->value.data)[i];
        int64_t dim = dim_of_value(x, i + call->batch_axes);
        float size = (float)dim * scales[i];
        are_whole &= scales[i] == floorf(scales[i]);
        are_known &= dim != THIMBLE_UNKNOWN && size >= 0 && size < (float)INT32_MAX;
        sizes.at[i] = are_known ? (int64_t)size : 0;
    }
    if (!are_whole && are_known) {
        return NODE(call, "Resize", x, NULL, NULL, vector_constant(call, sizes));
    }
    return NODE(call, "Resize", x, NULL,
                constant_over(call, "scales", THIMBLE_FLOAT32, NUMBERS(count), scales));
}

static GraphValue *translate_resize(LayerCall *call) {
    static const char *const TRANSFORMS[] = {"align_corners", "asymmetric", "half_pixel"};
    static const char *const ROUNDINGS[] = {"round_prefer_ceil", "round_prefer_floor", "floor",
                                            "ceil"};
    GraphValue *x = call->inputs[0];
    GraphValue *sizes = cast_value(call, layer_input(call, 1), THIMBLE_INT64);
    const Statement *shape = find_setting(call->layer, "shape", 0);
    const Statement *scales = find_setting(call->layer, "scales", 0);
    if (!sizes && !shape && !scales) {
        return x;
    }
    if (!sizes && shape && (!scales || scales->order < shape->order)) {
        sizes = vector_constant(call, layer_numbers(call, "shape", layer_rank(call)));
    }
    GraphValue *y = scales && !sizes ? resize_by_scales(call, scales)
                                     : NODE(call, "Resize", x, NULL, NULL, sizes);
    int64_t transform = layer_integer(call, "transformation");
    bool takes_first = layer_integer(call, "selector") && transform == COUNT_OF(TRANSFORMS) - 1;
    with_numbers(y, "axes", numbers_between(call->batch_axes, rank_of_value(x)));
    with_text(y, "mode", INTERPOLATIONS[layer_integer(call, "interpolation")]);
    with_text(y, "coordinate_transformation_mode",
              takes_first ? "pytorch_half_pixel" : TRANSFORMS[transform]);
    with_text(y, "nearest_mode", ROUNDINGS[layer_integer(call, "rounding")]);
    with_real(y, "cubic_coeff_a", layer_real(call, "cubic_coefficient"));
    return with_integer(y, "exclude_outside", layer_integer(call, "excludes_outside"));
}

static GraphValue *translate_grid_sample(LayerCall *call) {
    static const char *const BORDERS[] = {NULL, NULL, "border", "zeros", "reflection"};
    const char *border = BORDERS[layer_integer(call, "mode")];
    if (!border) {
        layer_fail(call, "its sample mode must be CLAMP, FILL or REFLECT");
    }
    GraphValue *x = with_whole_batch(call, call->inputs[0]);
    GraphValue *y = NODE(call, "GridSample", x, with_whole_batch(call, call->inputs[1]));
    with_text(y, "mode", INTERPOLATIONS[layer_integer(call, "interpolation")]);
    with_integer(y, "align_corners", layer_integer(call, "aligns_corners"));
    return with_text(y, "padding_mode", border);
}

#define WINDOW_PROPERTIES                                                                          \
    {"window", PROPERTY_WINDOW}, {"stride", PROPERTY_PER_AXIS, 1}, {"padding", PROPERTY_PADDING},  \
        {"pre_padding", PROPERTY_PER_AXIS}, {"post_padding", PROPERTY_PER_AXIS}, {                 \
        "padding_mode", PROPERTY_INTEGER, ROUND_DOWN, PADDING_MODE_COUNT                           \
    }
#define PRODUCT_PROPERTIES                                                                         \
    {"channels"}, {"kernel", PROPERTY_WEIGHTS}, {                                                  \
        "bias", PROPERTY_WEIGHTS                                                                   \
    }

static const LayerProperty CONVOLUTION_PROPERTIES[] = {
    WINDOW_PROPERTIES,
    PRODUCT_PROPERTIES,
    {"dilation", PROPERTY_PER_AXIS, 1},
    {"groups", PROPERTY_INTEGER, 1},
    {0},
};

const LayerKind WINDOW_LAYERS[] = {
    {THIMBLE_TRT_CONVOLUTION, "Convolution", translate_convolution, 1, 3, CONVOLUTION_PROPERTIES,
     "Conv ConvInteger QLinearConv"},
    {THIMBLE_TRT_DECONVOLUTION, "Deconvolution", translate_convolution, 1, 3,
     CONVOLUTION_PROPERTIES, "ConvTranspose"},
    {THIMBLE_TRT_FULLY_CONNECTED, "Fully Connected", translate_fully_connected, 1, 3,
     PROPERTIES(PRODUCT_PROPERTIES)},
    {THIMBLE_TRT_POOLING, "Pooling", translate_pooling, 1, 1,
     PROPERTIES(WINDOW_PROPERTIES, {"operation", PROPERTY_INTEGER, 0, POOLING_TYPE_COUNT},
                {"blend", PROPERTY_REAL}, {"excludes_padding", PROPERTY_INTEGER, 1, 2}),
     "LpPool", (const char *const[]){"MaxPool", "AveragePool", NULL}},
    {THIMBLE_TRT_LRN, "LRN", translate_lrn, 1, 1,
     PROPERTIES({"size"}, {"alpha", PROPERTY_REAL}, {"beta", PROPERTY_REAL}, {"k", PROPERTY_REAL}),
     "LRN"},
    {THIMBLE_TRT_PADDING, "Padding", translate_padding, 1, 1,
     PROPERTIES({"pre_padding", PROPERTY_DIMS}, {"post_padding", PROPERTY_DIMS})},
    {THIMBLE_TRT_RESIZE, "Resize", translate_resize, 1, 2,
     PROPERTIES({"shape", PROPERTY_DIMS}, {"scales", PROPERTY_REALS},
                {"interpolation", PROPERTY_INTEGER, 0, 3},
                {"transformation", PROPERTY_INTEGER, 1, 3}, {"selector", PROPERTY_INTEGER, 0, 2},
                {"rounding", PROPERTY_INTEGER, 2, 4}, {"cubic_coefficient", PROPERTY_REAL, -0.75},
                {"excludes_outside", PROPERTY_INTEGER, 0, 2}),
     "Resize Upsample", .shape_inputs = 0x2},
    {THIMBLE_TRT_GRID_SAMPLE, "GridSample", translate_grid_sample, 2, 2,
     PROPERTIES({"interpolation", PROPERTY_INTEGER, 1, 3}, {"mode", PROPERTY_INTEGER, 3, 5},
                {"aligns_corners", PROPERTY_INTEGER, 0, 2}),
     "GridSample"},
    {0},
};
