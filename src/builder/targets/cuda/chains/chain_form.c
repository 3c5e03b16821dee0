#include "builder/targets/cuda/chains/chain_form.h"

#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

enum {
    MOST_TAPS = 9,         // along an axis
    DEEPEST_GATHERED = 32, // an expansion with taps reads each input once for each of them
    MOST_PICTURE_CHANNELS = 4,
    PAST_THE_END = 1024 // that a tile or a slice can reach
};

int64_t conv_depth(const Node *conv) {
    const Shape *weights = &conv->conv.weights;
    return weights->dims[1]->max * weights->dims[CHAIN_AXIS_Y]->max *
           weights->dims[CHAIN_AXIS_X]->max;
}

int lanes_dividing(int64_t length) {
    int64_t lanes = length & -length;
    return lanes < HALF_CHUNK ? (int)lanes : HALF_CHUNK;
}

// As it lies in shared memory.
static bool has_short_pixels(const Tensor *tensor) {
    return tensor->stored_type == tensor->graph->half_type && !tensor->slice && !tensor->state &&
           tensor->order[CHAIN_RANK - 1] == 1;
}

static bool is_short_float_conv(const Node *conv) {
    const Graph *graph = conv->outputs[0]->graph;
    return graph->precision == THIMBLE_PRECISION_FP16 && conv->kind == NODE_CONV &&
           conv->axis_count == CHAIN_RANK && !conv->conv.is_exact &&
           !conv->outputs[0]->may_be_huge && !conv->outputs[0]->keeps_fp32 &&
           conv->left->type == VALUE_FLOAT &&
           conv->values[0]->type == value_type_of(conv->outputs[0]->type) &&
           conv->extents[1]->max > 0 && conv_depth(conv) > 0 && !is_byte_product(conv) &&
           !has_byte_weights(conv) && value_is_constant(conv->right) &&
           weight_storage_type(conv->right) != THIMBLE_FLOAT32;
}

// The input is rounded to 16 bits, so it must have no more, unless it is a picture.
bool can_round_input(const ChainForm *form) {
    const Node *first = form->first;
    bool is_picture = form->expand && first->conv.input.dims[1]->max <= MOST_PICTURE_CHANNELS;
    ExprList loads = {0};
    expr_collect_loads(first->left, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Tensor *tensor = loads.items[i]->tensor;
        bool is_short = tensor->stored_type == tensor->graph->half_type || tensor->is_constant;
        if (tensor->may_be_huge || tensor->keeps_fp32 || !(is_short || is_picture)) {
            return false;
        }
    }
    return true;
}

bool is_short_float_chain(const ConvChain *chain) {
    for (int i = 0; i < chain->count; i++) {
        const Tensor *result = chain->convs[i]->outputs[0];
        if (!is_short_float_conv(chain->convs[i]) ||
            (i + 1 < chain->count && result->stored_type != result->graph->half_type)) {
            return false;
        }
    }
    return true;
}

bool take_chain_apart(const ConvChain *chain, ChainForm *form) {
    if (!is_short_float_chain(chain)) {
        return false;
    }
    *form = (ChainForm){.first = chain->convs[0], .last = chain->convs[chain->count - 1]};
    int next = 0;
    if (form->first->conv.groups == 1 &&
        (conv_is_pointwise(form->first) || conv_depth(form->first) <= DEEPEST_GATHERED)) {
        form->expand = chain->convs[next++];
    }
    if (next == chain->count || !conv_is_depthwise(chain->convs[next])) {
        return false;
    }
    form->filter = chain->convs[next++];
    form->after_patch = (ConvChain){{form->filter}, 1};
    const Node **pointwise[] = {&form->project, &form->tail};
    for (size_t i = 0; i < COUNT_OF(pointwise); i++) {
        if (next < chain->count && conv_is_pointwise(chain->convs[next])) {
            *pointwise[i] = chain->convs[next++];
        }
    }
    const Shape *weights = &form->filter->conv.weights;
    return next == chain->count && weights->dims[CHAIN_AXIS_Y]->max <= MOST_TAPS &&
           weights->dims[CHAIN_AXIS_X]->max <= MOST_TAPS && can_round_input(form) &&
           (form->project || has_short_pixels(form->filter->outputs[0]));
}

// ---- Places ----

static int kernel_axis(int axis) {
    return axis == CHAIN_AXIS_Y ? AXIS_ROW : AXIS_PIXEL;
}

static const Expr *in_window(const ChainForm *form, int axis, int index_axis) {
    Window window = node_window(form->last, axis);
    return expr_add(window.begin, expr_index(index_axis, window.extent));
}

void result_indices(const ChainForm *form, const Expr *channel, const Expr **indices) {
    indices[0] = in_window(form, 0, AXIS_BATCH);
    indices[1] = channel;
    for (int axis = CHAIN_AXIS_Y; axis <= CHAIN_AXIS_X; axis++) {
        indices[axis] = in_window(form, axis, kernel_axis(axis));
    }
}

// What some results read of the patches on one axis, padding included.
static Window window_in_patches(const ChainForm *form, int axis, Window window) {
    for (int i = form->after_patch.count - 1; i >= 0; i--) {
        const Convolution *conv = &form->after_patch.convs[i]->conv;
        int64_t stride = conv->strides[axis - 2];
        int64_t reach = (conv->weights.dims[axis]->max - 1) * conv->dilations[axis - 2];
        window.begin = expr_subtract(expr_times(window.begin, stride), conv->pads_before[axis - 2]);
        window.extent = expr_plus(expr_times(window.extent, stride), reach + 1 - stride);
    }
    return window;
}

static const Expr *patch_position(const ChainForm *form, int axis) {
    Window results = node_window(form->last, axis);
    results.extent = expr_plus(results.extent, PAST_THE_END);
    return expr_index(kernel_axis(axis), window_in_patches(form, axis, results).extent);
}

void patch_indices(const ChainForm *form, const Expr *channel, const Expr **indices) {
    result_indices(form, channel, indices);
    for (int axis = CHAIN_AXIS_Y; axis <= CHAIN_AXIS_X; axis++) {
        indices[axis] = expr_add(window_in_patches(form, axis, node_window(form->last, axis)).begin,
                                 patch_position(form, axis));
    }
}

const Expr *is_inside_patches(const ChainForm *form) {
    const Shape *whole = &form->after_patch.convs[0]->conv.input;
    const Expr *indices[MAX_RANK];
    patch_indices(form, NULL, indices);
    const Expr *is_inside = expr_integer(indices[0]->graph, 1);
    for (int axis = CHAIN_AXIS_Y; axis <= CHAIN_AXIS_X; axis++) {
        is_inside = expr_and(is_inside, expr_in_range(indices[axis], whole->dims[axis]));
        // Further on, a ring holds other rows, which could seem to overflow.
        if (form->last->windows[axis].extent) {
            const Window read = window_in_patches(form, axis, node_window(form->last, axis));
            is_inside = expr_and(is_inside, expr_less(patch_position(form, axis), read.extent));
        }
    }
    return is_inside;
}

// ---- The input ----

static const Expr *input_length(const ChainForm *form) {
    return form->expand ? expr_integer(form->first->left->graph, conv_depth(form->expand))
                        : form->first->conv.input.dims[1];
}

static const Expr *input_where(const ChainForm *form, const Expr *term, const Expr *exists) {
    const Node *first = form->first;
    const Convolution *conv = &first->conv;
    const Expr *indices[MAX_RANK];
    patch_indices(form, term, indices);
    exists = expr_and(exists, is_inside_patches(form));
    if (form->expand && !conv_is_pointwise(first)) {
        indices[1] = expr_modulo(term, conv->weights.dims[1]);
        const Expr *taps = expr_floor_divide(term, conv->weights.dims[1]);
        for (int axis = CHAIN_AXIS_X; axis >= CHAIN_AXIS_Y; axis--) {
            const Expr *tap = expr_modulo(taps, conv->weights.dims[axis]);
            taps = expr_floor_divide(taps, conv->weights.dims[axis]);
            const Expr *reach = expr_add(expr_times(indices[axis], conv->strides[axis - 2]),
                                         expr_times(tap, conv->dilations[axis - 2]));
            indices[axis] = expr_subtract(reach, conv->pads_before[axis - 2]);
            exists = expr_and(exists, expr_in_range(indices[axis], conv->input.dims[axis]));
        }
    }
    return apply_layouts(expr_guard(expr_substitute(first->left, indices, CHAIN_RANK), exists));
}

const Expr *chain_input(const ChainForm *form, const Expr *term) {
    const Expr *length = input_length(form);
    // The lanes of a chunk that have the same condition are read together.
    const Expr *unit = expr_integer(term->graph, lanes_dividing(length->max));
    return input_where(form, term,
                       expr_less(expr_floor_divide(term, unit), expr_floor_divide(length, unit)));
}

const Expr *chain_input_chunk(const ChainForm *form) {
    const Expr *length = input_length(form);
    const Expr *count = expr_ceil_divide(length, expr_integer(length->graph, HALF_CHUNK));
    return expr_index(AXIS_TERM, form->expand ? count : expr_plus(count, PAST_THE_END));
}

bool cut_chain_input(const ChainForm *form, Chunks *chunks) {
    if (form->expand && !conv_is_pointwise(form->expand)) {
        return false;
    }
    const Expr *length = input_length(form);
    const Expr *chunk = chain_input_chunk(form);
    const Expr *first = expr_times(chunk, HALF_CHUNK);
    const Expr *term = expr_add(first, chunk_lane(length, HALF_CHUNK));
    *chunks =
        (Chunks){input_where(form, term, expr_less(first, length)), length, chunk, HALF_CHUNK};
    return chunks_are_readable(chunks);
}
