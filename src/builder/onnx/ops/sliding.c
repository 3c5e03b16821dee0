#include "builder/onnx/ops/sliding.h"

IntegerList read_sliding_list(const Call *call, const char *name, int count, int64_t least) {
    IntegerList list = integers_attribute(call, name);
    bool is_absent = list.count == 0;
    for (int i = 0; is_absent && i < count; i++) {
        LIST_PUSH(call->graph->work, list, least);
    }
    require_count(call, list.count, count, name);
    for (int i = 0; i < count; i++) {
        if (list.items[i] < least || list.items[i] > MAX_DIMENSION) {
            call_fail(call, "%s has the value %" PRId64 ", but each must be from %" PRId64 " to %d",
                      name, list.items[i], least, MAX_DIMENSION);
        }
    }
    return list;
}

static const Expr *tap_count(const Call *call, IntegerList declared, const Expr *const *taps,
                             int axis) {
    const Expr *listed = expr_integer(call->graph, declared.items[axis]);
    if (!taps) {
        return listed;
    }
    if (integers_attribute(call, "kernel_shape").count) {
        graph_require_equal(call->graph, listed, taps[axis], "kernel_shape and the weights' shape");
        return listed;
    }
    graph_require_at_most(call->graph, number_like(listed, 1), taps[axis],
                          "one tap, compared with the kernel's length,");
    return taps[axis];
}

Sliding read_sliding(const Call *call, int rank, const Expr *const *taps) {
    Sliding sliding = read_sliding_of_any_size(call, rank, taps);
    for (int k = 0; k < rank; k++) {
        fixed_size(call, sliding.axes[k].tap_count, "the kernel's shape");
    }
    return sliding;
}

Sliding read_sliding_of_any_size(const Call *call, int rank, const Expr *const *taps) {
    // Some exporters write an empty string for NOTSET.
    static const char *const AUTO_PADS[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    const OnnxAttribute *auto_pad = find_attribute(call, "auto_pad", ATTRIBUTE_STRING);
    bool rounds_up = flag_attribute(call, "ceil_mode", false);
    Sliding sliding = {rank, .rounds_up = rounds_up, .is_pooling = !taps, .overhangs = rounds_up};
    if (auto_pad && auto_pad->string[0]) {
        sliding.auto_pad = (AutoPad)choice_attribute(call, "auto_pad", AUTO_PADS);
    }
    if (!taps && integers_attribute(call, "kernel_shape").count == 0) {
        call_fail(call, "the attribute \"kernel_shape\" is missing");
    }
    IntegerList kernel = read_sliding_list(call, "kernel_shape", rank, 1);
    IntegerList strides = read_sliding_list(call, "strides", rank, 1);
    IntegerList dilations = read_sliding_list(call, "dilations", rank, 1);
    IntegerList pads = read_sliding_list(call, "pads", 2 * rank, 0);
    for (int k = 0; k < rank; k++) {
        // Some exporters write both, and ONNX Runtime's pooling then goes by auto_pad.
        bool has_pads = sliding.auto_pad == AUTO_PAD_NONE;
        const Expr *count = tap_count(call, kernel, taps, k);
        sliding.axes[k] = (SlidingAxis){
            .tap_count = count,
            .taps = count->max,
            .stride = strides.items[k],
            .dilation = dilations.items[k],
            .before = expr_integer(call->graph, has_pads ? pads.items[k] : 0),
            .after = expr_integer(call->graph, has_pads ? pads.items[rank + k] : 0),
        };
        checked_dim(call, sliding_span(&sliding.axes[k]));
    }
    return sliding;
}

const Expr *sliding_span(const SlidingAxis *axis) {
    return expr_plus(expr_times(expr_plus(axis->tap_count, -1), axis->dilation), 1);
}

// The number of windows on an axis of this size.
static const Expr *slide_over(const Call *call, Sliding *sliding, int axis, const Expr *size) {
    SlidingAxis *slide = &sliding->axes[axis];
    const Expr *stride = expr_integer(call->graph, slide->stride);
    const Expr *span = sliding_span(slide);
    if (sliding->auto_pad == AUTO_PAD_SAME_UPPER || sliding->auto_pad == AUTO_PAD_SAME_LOWER) {
        if (!(size->contents & HAS_REPEAT_INDEX) && size->max > 0) {
            graph_require_at_most(call->graph, number_like(size, 1), size,
                                  "one element, compared with the axis that a kernel slides over,");
        }
        const Expr *count = expr_ceil_divide(size, stride);
        const Expr *covered = expr_add(expr_multiply(expr_plus(count, -1), stride), span);
        const Expr *total = expr_max(expr_subtract(covered, size), number_like(size, 0));
        slide->before = quotient_by(expr_plus(total, sliding->auto_pad == AUTO_PAD_SAME_LOWER), 2);
        slide->after = expr_subtract(total, slide->before);
        return count;
    }

    const Expr *padded = expr_add(size, expr_add(slide->before, slide->after));
    bool rounds_up = sliding->rounds_up && sliding->auto_pad == AUTO_PAD_NONE;
    // ONNX Runtime rounds towards 0, so a window that is a little too large fits once. Classifiers
    // that end with a pooling of the size that they were trained at rely on it.
    if (sliding->is_pooling && expr_is_constant(padded) && padded->min > 0 &&
        span->min > padded->min) {
        sliding->overhangs = rounds_up = true;
    }
    const Expr *reach = expr_plus(padded, rounds_up ? slide->stride - 1 : 0);
    graph_require_at_most(call->graph, span, reach, "the kernel's extent");
    const Expr *count = expr_plus(expr_floor_divide(expr_subtract(reach, span), stride), 1);
    if (rounds_up) {
        // No window starts in the padding at the end.
        count = expr_min(count, expr_ceil_divide(expr_add(size, slide->before), stride));
    }
    return count;
}

Shape slide_over_all(const Call *call, Sliding *sliding, const Shape *input) {
    Shape shape = *input;
    for (int k = 0; k < sliding->rank; k++) {
        shape.dims[2 + k] = slide_over(call, sliding, k, input->dims[2 + k]);
    }
    return shape;
}

const Expr *sliding_source(const SlidingAxis *axis, const Expr *position, const Expr *tap) {
    const Expr *start = expr_subtract(expr_times(position, axis->stride), axis->before);
    return expr_add(start, expr_times(tap, axis->dilation));
}

const Expr *find_window(const SlidingAxis *axis, const Expr *position, const Expr *tap,
                        const Expr *window_count, const Expr **window) {
    const Expr *start =
        expr_subtract(expr_add(position, axis->before), expr_times(tap, axis->dilation));
    *window = quotient_by(start, axis->stride);
    return expr_and(expr_not(remainder_by(start, axis->stride)),
                    expr_in_range(*window, window_count));
}
