// Reading an image between its pixels.
#ifndef THIMBLE_BUILDER_ONNX_OPS_SAMPLING_H
#define THIMBLE_BUILDER_ONNX_OPS_SAMPLING_H

#include "builder/onnx/ops/shared.h"

// The neighbours of a coordinate; and the same, but with none whose weight is 0.
Taps weighted_taps(const Expr *coordinate, bool is_cubic);
Taps taps_around(const Expr *coordinate, bool is_cubic);
// Combines, with `op`, the weighted pixels at `taps` of the axes from `axis` on. A pixel outside
// the image is 0.
const Expr *combine_taps(Tensor *image, Point source, int axis, const Taps *taps, Operation op,
                         const Expr *is_inside);

// regions.c
void lower_roi_align(Call *call);
void lower_max_roi_pool(Call *call);

#endif
