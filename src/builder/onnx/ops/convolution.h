// What Conv and ConvTranspose share.
#ifndef THIMBLE_BUILDER_ONNX_OPS_CONVOLUTION_H
#define THIMBLE_BUILDER_ONNX_OPS_CONVOLUTION_H

#include "builder/onnx/formula.h"

void check_conv_ranks(const Call *call, const Tensor *x, const Tensor *weights);
// The weights settle the number of channels, even where the model leaves it dynamic.
Tensor *with_channels(const Call *call, Tensor *x, const Expr *channels);
void lower_conv_transpose(Call *call);

#endif
