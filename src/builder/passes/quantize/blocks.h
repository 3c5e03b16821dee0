// Rounding float weights to 4 bits, with a scale for each block.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_BLOCKS_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_BLOCKS_H

#include "builder/ir/quantized.h"

// `weights` has two axes, of which `line_axis` counts the lines. Returns NULL if some weight is not
// finite. It reads them a strip at a time, and keeps only the codes.
const QuantizedMatrix *quantize_in_blocks(Tensor *weights, int line_axis);

#endif
