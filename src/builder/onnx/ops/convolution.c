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
    if (x->shape.rank > 2 + MAX_SPATIAL_RANK) {
        call_refuse(call, "it has %d spatial axes; the limit is %d", x->shape.rank - 2,
                    MAX_SPATIAL_RANK);
    }
    fixed_size(call, shape_element_count(call->graph, &weights->shape), "the weights' size");
    if (expr_is(shape_element_count(call->graph, &weights->shape), 0)) {
        call_fail(call, "the weights are empty");
    }
}

Tensor *with_channels(const Call *call, Tensor *x, const Expr *channels) {
    graph_require_equal(call->graph, x->shape.dims[1], channels,
                        "the input's channels and those that the weights expect");
    return view_slice(x, 1, number_like(channels, 0), channels);
}

Tensor *convolve(const Call *call, Tensor *x, Tensor *weights) {
    check_conv_ranks(call, x, weights);
    Convolution conv = {.groups = count_attribute(call, "group", 1)};
    exact_quotient(call, weights->shape.dims[0], conv.groups, "the output channels");
    x = with_channels(call, x, expr_times(weights->shape.dims[1], conv.groups));

    Sliding sliding = read_sliding(call, x->shape.rank - 2, weights->shape.dims + 2);
    Shape shape = slide_over_all(call, &sliding, &x->shape);
    shape.dims[1] = weights->shape.dims[0];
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

#define CONV_LIMITS "Up to three spatial axes."

static const Operator ROWS[] = {
    {"Conv", 1, lower_conv, "Float Float Float?",
     "auto_pad dilations group kernel_shape pads strides", .limits = CONV_LIMITS},
    {"ConvTranspose", 1, lower_conv_transpose, "Float Float Float?",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     .limits = CONV_LIMITS},
};

const OperatorFamily CONVOLUTION_OPERATORS = {"Convolution", ROWS, COUNT_OF(ROWS)};
