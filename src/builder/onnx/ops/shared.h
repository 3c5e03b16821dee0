// What one family of operators borrows from another.
#ifndef THIMBLE_BUILDER_ONNX_OPS_SHARED_H
#define THIMBLE_BUILDER_ONNX_OPS_SHARED_H

#include "builder/onnx/formula.h"

// ---- activation.c ----

const Expr *relu(const Expr *x);
const Expr *leaky_relu(const Expr *x, const Expr *slope);
const Expr *thresholded_relu(const Expr *x, double threshold);
const Expr *elu(const Expr *x, double alpha);
const Expr *hard_sigmoid(const Expr *x, double alpha, double beta);
const Expr *softsign(const Expr *x);
const Expr *softplus(const Expr *x);
const Expr *swish(const Expr *x, double alpha);

// ---- ranking.c ----

// The position of the first or last extreme along an axis, which keeps size 1. `op` is
// OP_REDUCE_MIN or OP_REDUCE_MAX. A NaN counts as the extreme.
Tensor *position_of_extreme(Tensor *x, int axis, Operation op, bool takes_last);
void lower_top_k(Call *call);

// ---- normalization.c ----

typedef enum SoftmaxKind {
    SOFTMAX_PLAIN,
    SOFTMAX_LOG,
    SOFTMAX_MASKED // a row that is all minus infinity gives zeros
} SoftmaxKind;

Tensor *softmax(Tensor *x, uint32_t axes, SoftmaxKind kind);

// ---- matrix.c ----

// As numpy.matmul.
Tensor *matrix_product(const Call *call, Tensor *a, Tensor *b);

// ---- einsum.c ----

void lower_einsum(Call *call);

// ---- loop.c and scan.c ----

void lower_loop(Call *call);
void lower_scan(Call *call);
void lower_batched_scan(Call *call);

// ---- suppression.c ----

void lower_non_max_suppression(Call *call);

// ---- convolution.c ----

// Conv with the call's attributes, and without a bias.
Tensor *convolve(const Call *call, Tensor *x, Tensor *weights);
// Adds input `index`, if there is one, along axis 1.
Tensor *add_channel_bias(const Call *call, Tensor *y, int index);

// ---- quantization.c ----

enum {
    BY_ROW = -2,
    BY_COLUMN = -1
};

// A matrix's scale or zero point from input `index`: one for all, a vector along `axis`, or of the
// matrix's own rank. It is 0 if it is left out.
const Expr *load_for_matrix(const Call *call, int index, const Shape *shape, int axis);
// The int32 product of two matrices, less the zero points that are those inputs of the call.
Tensor *integer_product(const Call *call, Tensor *a, int a_zero, Tensor *b, int b_zero);

// ---- resize.c ----

// The neighbours of a coordinate on one axis, and their shares of the interpolated value.
typedef struct Taps {
    int count;
    const Expr *indices[4]; // may be out of range
    const Expr *weights[4];
} Taps;

Taps interpolation_taps(const Expr *whole, const Expr *fraction, bool is_cubic, double cubic_a);
// Unless `is_between` pixels, all taps share the one at `whole`. Its neighbours would weigh 0,
// which makes NaN of an infinity.
Taps without_zero_weights(Taps taps, const Expr *whole, const Expr *is_between);

#endif
