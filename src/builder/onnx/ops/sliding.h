// How a kernel slides over its input: the attributes that convolution and pooling share.
#ifndef THIMBLE_BUILDER_ONNX_OPS_SLIDING_H
#define THIMBLE_BUILDER_ONNX_OPS_SLIDING_H

#include "builder/onnx/formula.h"

typedef enum AutoPad {
    AUTO_PAD_NONE,
    AUTO_PAD_VALID,
    AUTO_PAD_SAME_UPPER, // an odd total puts the extra element after
    AUTO_PAD_SAME_LOWER
} AutoPad;

// Output position p reads the input at p * stride - before + tap * dilation.
typedef struct SlidingAxis {
    const Expr *tap_count;
    int64_t taps; // the same, if that is fixed
    int64_t stride;
    int64_t dilation;
    const Expr *before;
    const Expr *after;
} SlidingAxis;

typedef struct Sliding {
    int rank; // the number of spatial axes
    AutoPad auto_pad;
    bool rounds_up;
    bool is_pooling;
    bool overhangs; // a last window may hang over the padding's end
    SlidingAxis axes[MAX_RANK];
} Sliding;

// Reads the attributes. `taps` is the kernel's shape, or NULL if kernel_shape gives it.
Sliding read_sliding(const Call *call, int rank, const Expr *const *taps);
// The same for a kernel whose shape may be dynamic.
Sliding read_sliding_of_any_size(const Call *call, int rank, const Expr *const *taps);
// An attribute with `count` values from `least` up; each is `least` if it is absent.
IntegerList read_sliding_list(const Call *call, const char *name, int count, int64_t least);
// From the first tap to the last, inclusive.
const Expr *sliding_span(const SlidingAxis *axis);
// The result's shape for an input of batch, channels and positions; it keeps the first two.
// Settles the padding, if that is automatic.
Shape slide_over_all(const Call *call, Sliding *sliding, const Shape *input);
const Expr *sliding_source(const SlidingAxis *axis, const Expr *position, const Expr *tap);
// Sets *window to the one that has `position` as its tap `tap`, and returns whether there is one.
const Expr *find_window(const SlidingAxis *axis, const Expr *position, const Expr *tap,
                        const Expr *window_count, const Expr **window);

#endif
