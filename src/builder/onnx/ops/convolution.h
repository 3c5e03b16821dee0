// What Conv and ConvTranspose share.
#ifndef THIMBLE_BUILDER_ONNX_OPS_CONVOLUTION_H
#define THIMBLE_BUILDER_ONNX_OPS_CONVOLUTION_H

#include "builder/onnx/ops/sliding.h"

void check_conv_ranks(const Call *call, const Tensor *x, const Tensor *weights);
// The weights settle the number of channels, even where the model leaves it dynamic.
Tensor *with_channels(const Call *call, Tensor *x, const Expr *channels);
// The weights, with the dynamic axes fixed that kernel_shape or the input's `channels` settle.
Tensor *with_known_shape(const Call *call, Tensor *weights, int axis, const Expr *channels);
// A node of the graph takes weights of a fixed shape, with up to three spatial axes.
bool suits_conv_node(const Tensor *weights);
// conv_windows.c: for any others.
Tensor *convolve_by_windows(const Call *call, Tensor *x, Tensor *weights, const Sliding *sliding,
                            const Shape *shape, bool is_transposed);
void lower_conv_transpose(Call *call);

#endif
