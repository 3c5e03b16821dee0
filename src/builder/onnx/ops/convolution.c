// Convolution.
#include "builder/onnx/ops/convolution.h"

#include "builder/onnx/ops/shared.h"
#include "builder/onnx/ops/sliding.h"

void check_conv_ranks(const Call *call, const Tensor *x, const Tensor *weights) {
    if (x->shape.rank < 3 || weights->shape.rank != x->shape.rank) {
        call_fail(call,
                  "the input is %s and the weights are %s, but they must have one rank of 3 "
                  "or more",
                  shape_to_string(call->graph, &x->shape),
                  shape_to_string(call->graph, &weights->shape));
    }
    if (expr_is(shape_element_count(call->graph, &weights->shape), 0)) {
        call_fail(call, "the weights are empty");
    }
}

Tensor *with_known_shape(const Call *call, Tensor *weights, int axis, const Expr *channels) {
    Sliding sliding =
        read_sliding_of_any_size(call, weights->shape.rank - 2, weights->shape.dims + 2);
    const Expr *zero = expr_integer(call->graph, 0);
    for (int k = 0; k < sliding.rank; k++) {
        weights = view_slice(weights, 2 + k, zero, sliding.axes[k].tap_count);
    }
    if (expr_is_constant(channels) && !expr_is_constant(weights->shape.dims[axis])) {
        graph_require_equal(call->graph, channels, weights->shape.dims[axis],
                            "the input's channels and those that the weights expect");
        weights = view_slice(weights, axis, zero, channels);
    }
    return weights;
}

bool suits_conv_node(const Tensor *weights) {
    return shape_is_fixed(&weights->shape) && weights->shape.rank <= 2 + MAX_SPATIAL_RANK;
}

Tensor *with_channels(const Call *call, Tensor *x, const Expr *channels) {
    graph_require_equal(call->graph, x->shape.dims[1], channels,
                        "the input's channels and those that the weights expect");
    return view_slice(x, 1, number_like(channels, 0), channels);
}

Tensor *convolve(const Call *call, Tensor *x, Tensor *weights) {
    check_conv_ranks(call, x, weights);
    Convolution conv = {.groups = count_attribute(call, "group", 1)};
    weights = with_known_shape(call, weights, 1, quotient_by(x->shape.dims[1], conv.groups));
    exact_quotient(call, weights->shape.dims[0], conv.groups, "the output channels");
    x = with_channels(call, x, expr_times(weights->shape.dims[1], conv.groups));

    Sliding sliding = read_sliding_of_any_size(call, x->shape.rank - 2, weights->shape.dims + 2);
    Shape shape = slide_over_all(call, &sliding, &x->shape);
    shape.dims[1] = weights->shape.dims[0];
    if (!suits_conv_node(weights)) {
        return convolve_by_windows(call, x, weights, &sliding, &shape, false);
    }
    for (int k = 0; k < sliding.rank; k++) {
        conv.strides[k] = sliding.axes[k].stride;
        conv.dilations[k] = sliding.axes[k].dilation;
        conv.pads_before[k] = sliding.axes[k].before;
    }
    return graph_conv(call->graph, &shape, x, weights, &conv);
}

Tensor *add_channel_bias(const Call *call, Tensor *y, int index) {
    const Expr *channels = y->shape.dims[1];
    Tensor *bias = shaped_input(call, index, &SHAPE(channels));
    return bias ? map_like(y, expr_add(load_in_place(y), LOAD(bias, expr_index(1, channels)))) : y;
}

static void lower_conv(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, add_channel_bias(call, convolve(call, x, call->inputs[1]), 2));
}

static const Operator ROWS[] = {
    {"Conv", 1, lower_conv, "Float Float Float?",
     "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 1, lower_conv_transpose, "Float Float Float?",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
};

const OperatorFamily CONVOLUTION_OPERATORS = {"Convolution", ROWS, COUNT_OF(ROWS)};
