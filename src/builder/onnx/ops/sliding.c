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

static int64_t tap_count(const Call *call, IntegerList declared, const Expr *const *taps,
                         int axis) {
    if (!taps) {
        return declared.items[axis];
    }
    int64_t count = fixed_size(call, taps[axis], "the kernel's shape");
    if (count < 1 || count > MAX_DIMENSION) {
        call_fail(call, "the kernel has %" PRId64 " taps on an axis", count);
    }
    if (integers_attribute(call, "kernel_shape").count && declared.items[axis] != count) {
        call_fail(call, "kernel_shape is not the shape of the weights");
    }
    return count;
}

Sliding read_sliding(const Call *call, int rank, const Expr *const *taps) {
    // Some exporters write an empty string for NOTSET.
    static const char *const AUTO_PADS[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    const OnnxAttribute *auto_pad = find_attribute(call, "auto_pad", ATTRIBUTE_STRING);
    Sliding sliding = {rank, .rounds_up = flag_attribute(call, "ceil_mode", false)};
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
        if (sliding.auto_pad != AUTO_PAD_NONE && (pads.items[k] || pads.items[rank + k])) {
            call_fail(call, "it has both pads and auto_pad; remove one of them");
        }
        sliding.axes[k] = (SlidingAxis){
            .taps = tap_count(call, kernel, taps, k),
            .stride = strides.items[k],
            .dilation = dilations.items[k],
            .before = expr_integer(call->graph, pads.items[k]),
            .after = expr_integer(call->graph, pads.items[rank + k]),
        };
        checked_dim(call, expr_integer(call->graph, sliding_span(&sliding.axes[k])));
    }
    return sliding;
}

int64_t sliding_span(const SlidingAxis *axis) {
    return (axis->taps - 1) * axis->dilation + 1;
}

// The number of windows on an axis of this size.
static const Expr *slide_over(const Call *call, Sliding *sliding, int axis, const Expr *size) {
    SlidingAxis *slide = &sliding->axes[axis];
    const Expr *stride = expr_integer(call->graph, slide->stride);
    const Expr *span = expr_integer(call->graph, sliding_span(slide));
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
