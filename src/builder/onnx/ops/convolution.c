// Convolution, and transposed convolution as an ordinary one.
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/ops/sliding.h"

static void check_ranks(const Call *call, const Tensor *x, const Tensor *weights) {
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

// The weights settle the number of channels, even where the model leaves it dynamic.
static Tensor *with_channels(const Call *call, Tensor *x, const Expr *channels) {
    graph_require_equal(call->graph, x->shape.dims[1], channels,
                        "the input's channels and those that the weights expect");
    return view_slice(x, 1, number_like(channels, 0), channels);
}

Tensor *convolve(const Call *call, Tensor *x, Tensor *weights) {
    check_ranks(call, x, weights);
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

// ---- ConvTranspose ----
//
// Input i and tap k add to the uncropped output at i * stride + k * dilation. Write that position
// as cell * stride + phase: each phase is then an ordinary convolution over the cells, with the
// taps for which k * dilation = phase + (cell - i) * stride. The phases become output channels,
// and a view interleaves them. No multiplication is wasted on zeros between the inputs.

typedef struct Transposed {
    Sliding sliding;
    int64_t groups;
    const Expr *group_outputs; // the output channels of one group
    const Expr *phases[MAX_SPATIAL_RANK];
    const Expr *phase_count;
} Transposed;

// How many cells back an output reads.
static int64_t cell_reach(const SlidingAxis *axis) {
    return (sliding_span(axis) - 1) / axis->stride;
}

// With one phase, the gaps of a dilated kernel stay a dilation instead of becoming zeros.
static int64_t cell_dilation(const SlidingAxis *axis) {
    return axis->stride == 1 ? axis->dilation : 1;
}

// Also settles how much is cropped from the front, in axis->before.
static const Expr *transposed_size(const Call *call, Sliding *sliding, int k, const Expr *input) {
    SlidingAxis *axis = &sliding->axes[k];
    int64_t extra = read_sliding_list(call, "output_padding", sliding->rank, 0).items[k];
    const Expr *uncropped =
        expr_plus(expr_times(expr_plus(input, -1), axis->stride), sliding_span(axis) + extra);
    IntegerList wanted = integers_attribute(call, "output_shape");
    bool is_same =
        sliding->auto_pad == AUTO_PAD_SAME_UPPER || sliding->auto_pad == AUTO_PAD_SAME_LOWER;
    if (wanted.count == 0 && !is_same) {
        return checked_dim(call, expr_subtract(uncropped, expr_add(axis->before, axis->after)));
    }

    const Expr *size = expr_times(input, axis->stride);
    if (wanted.count) {
        // Some exporters put the batch and the channels in front.
        int skipped = wanted.count == sliding->rank + 2 ? 2 : 0;
        require_count(call, wanted.count - skipped, sliding->rank, "output_shape");
        size = checked_dim(call, expr_integer(call->graph, wanted.items[skipped + k]));
    }
    const Expr *cropped = expr_max(expr_subtract(uncropped, size), number_like(size, 0));
    axis->before = quotient_by(expr_plus(cropped, sliding->auto_pad != AUTO_PAD_SAME_UPPER), 2);
    return size;
}

// From (input channels, one group's outputs, taps) to ((group, phase, output), inputs, cells).
static Tensor *weights_by_phase(const Call *call, const Transposed *plan, Tensor *weights) {
    const Sliding *sliding = &plan->sliding;
    const Expr *group_inputs = quotient_by(weights->shape.dims[0], plan->groups);
    const Expr *channel_parts[] = {expr_integer(call->graph, plan->groups), plan->phase_count,
                                   plan->group_outputs};
    Shape shape =
        SHAPE(checked_dim(call, expr_product(call->graph, channel_parts, 3)), group_inputs);
    for (int k = 0; k < sliding->rank; k++) {
        const SlidingAxis *axis = &sliding->axes[k];
        shape.dims[shape.rank++] =
            expr_integer(call->graph, cell_reach(axis) / cell_dilation(axis) + 1);
    }

    Point point = point_in(&shape);
    const Expr *channel[3];
    const Expr *phase[MAX_SPATIAL_RANK];
    unflatten_index(point.at[0], channel_parts, 3, channel);
    unflatten_index(channel[1], plan->phases, sliding->rank, phase);
    Point source = {{expr_add(expr_multiply(channel[0], group_inputs), point.at[1]), channel[2]}};
    const Expr *has_tap = expr_integer(call->graph, 1);
    for (int k = 0; k < sliding->rank; k++) {
        const SlidingAxis *axis = &sliding->axes[k];
        const Expr *cells_back =
            expr_plus(expr_times(point.at[2 + k], -cell_dilation(axis)), cell_reach(axis));
        const Expr *offset = expr_add(phase[k], expr_times(cells_back, axis->stride));
        source.at[2 + k] = quotient_by(offset, axis->dilation);
        has_tap = expr_and(has_tap, expr_not(remainder_by(offset, axis->dilation)));
        has_tap = expr_and(has_tap, expr_less(source.at[2 + k], weights->shape.dims[2 + k]));
    }
    return graph_map(call->graph, weights->type, &shape, expr_load_if(weights, source.at, has_tap));
}

static Tensor *add_bias_by_phase(const Call *call, const Transposed *plan, Tensor *cells) {
    const Expr *outputs = plan->group_outputs;
    Tensor *bias = shaped_input(call, 2, &SHAPE(expr_times(outputs, plan->groups)));
    if (!bias) {
        return cells;
    }
    // A constant of its own, so that the epilogue reads it by channel like any other bias.
    const Expr *channels = cells->shape.dims[1];
    const Expr *channel = expr_index(0, channels);
    const Expr *group = expr_floor_divide(channel, expr_multiply(plan->phase_count, outputs));
    const Expr *output = expr_add(expr_multiply(group, outputs), expr_modulo(channel, outputs));
    Tensor *repeated = graph_map(call->graph, bias->type, &SHAPE(channels), LOAD(bias, output));
    return map_like(cells, expr_add(load_in_place(cells), LOAD(repeated, expr_index(1, channels))));
}

// `starts` has the position of the result's first element, counted from the first cell.
static Tensor *interleave_phases(const Transposed *plan, Tensor *cells, const Shape *shape,
                                 const Expr *const *starts) {
    Point source = point_in(shape);
    const Expr *phase[MAX_SPATIAL_RANK];
    for (int k = 0; k < plan->sliding.rank; k++) {
        const Expr *position = expr_add(source.at[2 + k], starts[k]);
        phase[k] = expr_modulo(position, plan->phases[k]);
        source.at[2 + k] = expr_floor_divide(position, plan->phases[k]);
    }
    const Expr *outputs = plan->group_outputs;
    const Expr *parts[] = {expr_floor_divide(source.at[1], outputs),
                           flatten_indices(cells->graph, phase, plan->phases, plan->sliding.rank),
                           expr_modulo(source.at[1], outputs)};
    const Expr *extents[] = {expr_integer(cells->graph, plan->groups), plan->phase_count, outputs};
    source.at[1] = flatten_indices(cells->graph, parts, extents, 3);
    return graph_map(cells->graph, cells->type, shape, expr_load(cells, source.at));
}

static void lower_conv_transpose(Call *call) {
    Graph *graph = call->graph;
    Tensor *weights = call->inputs[1];
    check_ranks(call, call->inputs[0], weights);
    Tensor *x = with_channels(call, call->inputs[0], weights->shape.dims[0]);
    Transposed plan = {
        .sliding = read_sliding(call, x->shape.rank - 2, weights->shape.dims + 2),
        .groups = count_attribute(call, "group", 1),
        .group_outputs = weights->shape.dims[1],
        .phase_count = expr_integer(graph, 1),
    };
    exact_quotient(call, weights->shape.dims[0], plan.groups, "the input channels");

    Convolution conv = {.groups = plan.groups};
    Shape shape = x->shape;
    Shape cell_shape = x->shape;
    const Expr *starts[MAX_SPATIAL_RANK] = {0};
    for (int k = 0; k < plan.sliding.rank; k++) {
        const SlidingAxis *axis = &plan.sliding.axes[k];
        shape.dims[2 + k] = transposed_size(call, &plan.sliding, k, x->shape.dims[2 + k]);
        plan.phases[k] = expr_integer(graph, axis->stride);
        plan.phase_count = checked_dim(call, expr_multiply(plan.phase_count, plan.phases[k]));

        // Cells that are cropped whole are not computed.
        const Expr *reach = expr_integer(graph, cell_reach(axis));
        const Expr *skipped = expr_min(quotient_by(axis->before, axis->stride), reach);
        starts[k] = expr_subtract(axis->before, expr_times(skipped, axis->stride));
        cell_shape.dims[2 + k] =
            expr_ceil_divide(expr_add(starts[k], shape.dims[2 + k]), plan.phases[k]);
        conv.strides[k] = 1;
        conv.dilations[k] = cell_dilation(axis);
        conv.pads_before[k] = expr_subtract(reach, skipped);
    }
    Tensor *rearranged = weights_by_phase(call, &plan, weights);
    shape.dims[1] = expr_times(plan.group_outputs, plan.groups);
    cell_shape.dims[1] = rearranged->shape.dims[0];
    Tensor *cells =
        add_bias_by_phase(call, &plan, graph_conv(graph, &cell_shape, x, rearranged, &conv));
    set_output(call, 0, interleave_phases(&plan, cells, &shape, starts));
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
