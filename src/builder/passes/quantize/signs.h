// Which tensors are never negative. A calibration cache has no signs, so they come from the graph.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_SIGNS_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_SIGNS_H

#include "builder/ir/graph.h"

// By tensor id; false wherever there is no proof.
const bool *find_unsigned(Graph *graph);

#endif
