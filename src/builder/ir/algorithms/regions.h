// Pooling over regions, each with its own number of samples.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_REGIONS_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_REGIONS_H

#include "builder/ir/algorithms/algorithm.h"

// The inputs and the result are those of ALGORITHM_REGIONS.
Tensor *graph_pool_regions(Tensor *const inputs[REGIONS_INPUTS], RegionPooling pooling);

#endif
