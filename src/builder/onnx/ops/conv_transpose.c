// Transposed convolution, as ordinary ones whose results are interleaved.
//
// Input i and tap k add to the uncropped output at i * stride + k * dilation. Write that position
// as cell * stride + phase: each phase is then an ordinary convolution over the cells, with the
// taps for which k * dilation = phase + (cell - i) * stride. Phases whose taps read the same cells
// become the output channels of one convolution, and a map interleaves them all. No zeros are
// multiplied, which would waste time and make NaN of an infinity.
#include "builder/ir/polynomial.h"
#include "builder/onnx/ops/convolution.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/ops/sliding.h"

enum {
    MOST_CONVOLUTIONS = 4096,
    MOST_INTERLEAVED = 8, // by one map
    MOST_TAP_CHANNELS = 36,
    FEWEST_SHARED_INPUTS = 16
};

// Along one axis, the phases of `count` consecutive taps.
typedef struct Phases {
    int64_t first_tap;
    int64_t count;
    int64_t taps; // of each phase
    const Expr *first_cell;
} Phases;

typedef struct Transposed {
    const Call *call;
    Tensor *input;
    Tensor *weights;
    Tensor *bias; // if the convolution adds it
    Shape shape;
    Sliding sliding;
    int64_t groups;
    const Expr *group_outputs;       // the output channels of one group
    Phases phases[MAX_SPATIAL_RANK]; // of the convolution being made
    int convolutions;
    const Expr *value; // of the output, from those convolutions
} Transposed;

// Taps this far apart have the same phase.
static int64_t tap_period(const SlidingAxis *axis) {
    return axis->stride / greatest_common_divisor(axis->stride, axis->dilation);
}

static int64_t cell_dilation(const SlidingAxis *axis) {
    return tap_period(axis) * axis->dilation / axis->stride;
}

static int64_t first_phase(const SlidingAxis *axis, const Phases *phases) {
    return phases->first_tap * axis->dilation % axis->stride;
}

static Phases phases_from(const SlidingAxis *axis, int64_t tap) {
    int64_t period = tap_period(axis);
    Phases phases = {.first_tap = tap, .taps = (axis->taps - 1 - tap) / period + 1};
    int64_t with_as_many_taps = (axis->taps - 1 - tap) % period + 1;
    int64_t in_this_cell = (axis->stride - 1 - first_phase(axis, &phases)) / axis->dilation + 1;
    phases.count = with_as_many_taps < period - tap ? with_as_many_taps : period - tap;
    phases.count = in_this_cell < phases.count ? in_this_cell : phases.count;
    return phases;
}

// Also settles how much is cropped from the front, in axis->before.
static const Expr *transposed_size(const Call *call, Sliding *sliding, int k, const Expr *input) {
    SlidingAxis *axis = &sliding->axes[k];
    int64_t extra = read_sliding_list(call, "output_padding", sliding->rank, 0).items[k];
    const Expr *uncropped = expr_add(expr_times(expr_plus(input, -1), axis->stride),
                                     expr_plus(sliding_span(axis), extra));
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

// A convolution's output channels are (group, phase on each axis, output). Returns their count.
static int channel_parts(const Transposed *plan, const Expr **extents) {
    Graph *graph = plan->call->graph;
    int count = 0;
    extents[count++] = expr_integer(graph, plan->groups);
    for (int k = 0; k < plan->sliding.rank; k++) {
        extents[count++] = expr_integer(graph, plan->phases[k].count);
    }
    extents[count++] = plan->group_outputs;
    return count;
}

// From (input channels, one group's outputs, taps) to (channels, one group's inputs, cells).
static Tensor *weights_by_phase(const Transposed *plan) {
    const Call *call = plan->call;
    Tensor *weights = plan->weights;
    const Expr *extents[2 + MAX_SPATIAL_RANK];
    int part_count = channel_parts(plan, extents);
    const Expr *group_inputs = quotient_by(weights->shape.dims[0], plan->groups);
    Shape shape =
        SHAPE(checked_dim(call, expr_product(call->graph, extents, part_count)), group_inputs);
    for (int k = 0; k < plan->sliding.rank; k++) {
        shape.dims[shape.rank++] = expr_integer(call->graph, plan->phases[k].taps);
    }

    Point point = point_in(&shape);
    const Expr *parts[2 + MAX_SPATIAL_RANK];
    unflatten_index(point.at[0], extents, part_count, parts);
    Point source = {
        {expr_add(expr_multiply(parts[0], group_inputs), point.at[1]), parts[part_count - 1]}};
    for (int k = 0; k < plan->sliding.rank; k++) {
        const Phases *phases = &plan->phases[k];
        const Expr *from_last = expr_plus(expr_times(point.at[2 + k], -1), phases->taps - 1);
        source.at[2 + k] = expr_add(expr_plus(parts[1 + k], phases->first_tap),
                                    expr_times(from_last, tap_period(&plan->sliding.axes[k])));
    }
    return graph_map(call->graph, weights->type, &shape, expr_load(weights, source.at));
}

static Tensor *add_bias_by_phase(const Transposed *plan, Tensor *cells) {
    if (!plan->bias) {
        return cells;
    }
    // A constant of its own, so that the epilogue reads it by channel like any other bias.
    const Expr *outputs = plan->group_outputs;
    const Expr *channels = cells->shape.dims[1];
    const Expr *channel = expr_index(0, channels);
    const Expr *group = expr_floor_divide(channel, quotient_by(channels, plan->groups));
    const Expr *output = expr_add(expr_multiply(group, outputs), expr_modulo(channel, outputs));
    Tensor *repeated =
        graph_map(cells->graph, plan->bias->type, &SHAPE(channels), LOAD(plan->bias, output));
    return map_like(cells, expr_add(load_in_place(cells), LOAD(repeated, expr_index(1, channels))));
}

// Also settles the phases' first cells. Those that are cropped whole are not computed.
static Tensor *convolve_phases(Transposed *plan) {
    Graph *graph = plan->call->graph;
    if (++plan->convolutions > MOST_CONVOLUTIONS) {
        call_refuse(plan->call, "its strides and dilations give more than %d kinds of phase",
                    MOST_CONVOLUTIONS);
    }
    Convolution conv = {.groups = plan->groups};
    Shape shape = plan->input->shape;
    for (int k = 0; k < plan->sliding.rank; k++) {
        const SlidingAxis *axis = &plan->sliding.axes[k];
        Phases *phases = &plan->phases[k];
        int64_t first = first_phase(axis, phases);
        int64_t last = first + (phases->count - 1) * axis->dilation;
        const Expr *reach = expr_integer(graph, phases->first_tap * axis->dilation / axis->stride +
                                                    (phases->taps - 1) * cell_dilation(axis));
        phases->first_cell = expr_min(
            quotient_by(expr_plus(axis->before, axis->stride - 1 - last), axis->stride), reach);
        const Expr *end = expr_add(axis->before, plan->shape.dims[2 + k]);
        const Expr *end_cell = quotient_by(expr_plus(end, axis->stride - 1 - first), axis->stride);
        shape.dims[2 + k] = expr_subtract(end_cell, phases->first_cell);
        conv.strides[k] = 1;
        conv.dilations[k] = cell_dilation(axis);
        conv.pads_before[k] = expr_subtract(reach, phases->first_cell);
    }
    Tensor *weights = weights_by_phase(plan);
    shape.dims[1] = weights->shape.dims[0];
    return add_bias_by_phase(plan, graph_conv(graph, &shape, plan->input, weights, &conv));
}

static const Expr *uncropped_position(const Transposed *plan, int k) {
    return expr_add(expr_index(2 + k, plan->shape.dims[2 + k]), plan->sliding.axes[k].before);
}

// How far the output's phase is beyond the first of the current ones.
static const Expr *phase_offset(const Transposed *plan, int k) {
    const SlidingAxis *axis = &plan->sliding.axes[k];
    return expr_plus(remainder_by(uncropped_position(plan, k), axis->stride),
                     -first_phase(axis, &plan->phases[k]));
}

static const Expr *load_phases(Transposed *plan, const Expr *is_theirs) {
    Tensor *cells = convolve_phases(plan);
    Point source = point_in(&plan->shape);
    const Expr *extents[2 + MAX_SPATIAL_RANK];
    int part_count = channel_parts(plan, extents);
    const Expr *parts[2 + MAX_SPATIAL_RANK] = {
        expr_floor_divide(source.at[1], plan->group_outputs)};
    parts[part_count - 1] = expr_modulo(source.at[1], plan->group_outputs);
    for (int k = 0; k < plan->sliding.rank; k++) {
        const SlidingAxis *axis = &plan->sliding.axes[k];
        const Phases *phases = &plan->phases[k];
        parts[1 + k] = phases->count == 1 ? expr_integer(cells->graph, 0)
                                          : quotient_by(phase_offset(plan, k), axis->dilation);
        source.at[2 + k] = expr_subtract(quotient_by(uncropped_position(plan, k), axis->stride),
                                         phases->first_cell);
    }
    source.at[1] = flatten_indices(cells->graph, parts, extents, part_count);
    return expr_load_if(cells, source.at, is_theirs);
}

static Tensor *result_of(const Transposed *plan) {
    return graph_map(plan->call->graph, plan->input->type, &plan->shape, plan->value);
}

// Adds the outputs where `is_chosen`, which says that the axes before `k` have the current phases.
// Each convolution gives 0 at the others' phases, and the CPU adds faster than it selects.
static void interleave(Transposed *plan, int k, const Expr *is_chosen) {
    if (k == plan->sliding.rank) {
        if (plan->convolutions > 0 && plan->convolutions % MOST_INTERLEAVED == 0) {
            plan->value = load_in_place(result_of(plan));
        }
        const Expr *theirs = load_phases(plan, is_chosen);
        plan->value = plan->value ? expr_add(plan->value, theirs) : theirs;
        return;
    }
    const SlidingAxis *axis = &plan->sliding.axes[k];
    for (int64_t tap = 0; tap < axis->taps && tap < tap_period(axis);
         tap += plan->phases[k].count) {
        plan->phases[k] = phases_from(axis, tap);
        const Expr *offset = phase_offset(plan, k);
        int64_t span = (plan->phases[k].count - 1) * axis->dilation + 1;
        const Expr *is_theirs = expr_and(expr_in_range(offset, expr_integer(offset->graph, span)),
                                         expr_not(remainder_by(offset, axis->dilation)));
        interleave(plan, k + 1, expr_and(is_chosen, is_theirs));
    }
}

// Only then can one convolution add the bias, and leave a mere view.
static bool phases_are_alike(const Sliding *sliding) {
    for (int k = 0; k < sliding->rank; k++) {
        if (phases_from(&sliding->axes[k], 0).count < sliding->axes[k].stride) {
            return false;
        }
    }
    return true;
}

// ---- Few outputs ----
//
// Convolutions with so few channels would leave most of each vector or tile empty. So a single one
// of 1x1 gives every tap's products, and a map adds up those that land on each output.

static bool has_few_outputs(const Transposed *plan, const Shape *weights) {
    int64_t channels = plan->group_outputs->max;
    int64_t terms = 1;
    bool is_plain = plan->groups == 1 && weights->dims[0]->max >= FEWEST_SHARED_INPUTS;
    for (int k = 0; k < plan->sliding.rank; k++) {
        const SlidingAxis *axis = &plan->sliding.axes[k];
        channels *= axis->taps;
        terms *= (axis->taps - 1) / axis->stride + 1;
        is_plain &= axis->dilation == 1;
    }
    return is_plain && channels <= MOST_TAP_CHANNELS && terms <= MOST_INTERLEAVED;
}

// Its channels are (output, tap on each axis).
static Tensor *products_by_tap(const Transposed *plan, Tensor *weights) {
    Graph *graph = weights->graph;
    int rank = weights->shape.rank;
    Shape filter =
        SHAPE(expr_product(graph, weights->shape.dims + 1, rank - 1), weights->shape.dims[0]);
    Convolution conv = {.groups = 1};
    for (int k = 0; k < plan->sliding.rank; k++) {
        filter.dims[filter.rank++] = expr_integer(graph, 1);
        conv.strides[k] = conv.dilations[k] = 1;
        conv.pads_before[k] = expr_integer(graph, 0);
    }
    Point point = point_in(&filter);
    Point source = {{point.at[1]}};
    unflatten_index(point.at[0], weights->shape.dims + 1, rank - 1, source.at + 1);
    Shape shape = plan->input->shape;
    shape.dims[1] = filter.dims[0];
    return graph_conv(graph, &shape, plan->input,
                      graph_map(graph, weights->type, &filter, expr_load(weights, source.at)),
                      &conv);
}

// The sum over the taps of the axes from `k` on. `source` has the choices for those before.
static const Expr *add_taps(const Transposed *plan, Tensor *products, int k, Point source,
                            const Expr *exists) {
    if (k == plan->sliding.rank) {
        return expr_load_if(products, source.at, exists);
    }
    const SlidingAxis *axis = &plan->sliding.axes[k];
    const Expr *position = uncropped_position(plan, k);
    const Expr *first_channel = expr_times(source.at[1], axis->taps);
    const Expr *sum = NULL;
    for (int64_t back = 0; back * axis->stride < axis->taps; back++) {
        const Expr *tap = expr_plus(remainder_by(position, axis->stride), back * axis->stride);
        source.at[1] = expr_add(first_channel, tap);
        source.at[2 + k] = expr_plus(quotient_by(position, axis->stride), -back);
        const Expr *lands = expr_and(expr_less(tap, expr_integer(tap->graph, axis->taps)),
                                     expr_in_range(source.at[2 + k], products->shape.dims[2 + k]));
        const Expr *term = add_taps(plan, products, k + 1, source, expr_and(exists, lands));
        sum = sum ? expr_add(sum, term) : term;
    }
    return sum;
}

void lower_conv_transpose(Call *call) {
    Tensor *weights = call->inputs[1];
    check_conv_ranks(call, call->inputs[0], weights);
    weights = with_known_shape(call, weights, 0, call->inputs[0]->shape.dims[1]);
    Tensor *x = with_channels(call, call->inputs[0], weights->shape.dims[0]);
    Transposed plan = {
        .call = call,
        .input = x,
        .weights = weights,
        .shape = x->shape,
        .sliding = read_sliding_of_any_size(call, x->shape.rank - 2, weights->shape.dims + 2),
        .groups = count_attribute(call, "group", 1),
        .group_outputs = weights->shape.dims[1],
    };
    exact_quotient(call, weights->shape.dims[0], plan.groups, "the input channels");
    plan.shape.dims[1] = expr_times(plan.group_outputs, plan.groups);
    for (int k = 0; k < plan.sliding.rank; k++) {
        plan.shape.dims[2 + k] = transposed_size(call, &plan.sliding, k, x->shape.dims[2 + k]);
    }
    if (!suits_conv_node(weights)) {
        Tensor *sums = convolve_by_windows(call, x, weights, &plan.sliding, &plan.shape, true);
        set_output(call, 0, add_channel_bias(call, sums, 2));
        return;
    }
    bool are_alike = phases_are_alike(&plan.sliding);
    plan.bias = are_alike ? shaped_input(call, 2, &SHAPE(plan.shape.dims[1])) : NULL;
    const Expr *always = expr_integer(call->graph, 1);
    if (!are_alike && has_few_outputs(&plan, &weights->shape)) {
        plan.value =
            add_taps(&plan, products_by_tap(&plan, weights), 0, point_in(&plan.shape), always);
    } else {
        interleave(&plan, 0, always);
    }
    Tensor *y = result_of(&plan);
    set_output(call, 0, are_alike ? y : add_channel_bias(call, y, 2));
}
