// The same bytes as another type. A map could not keep them, since it widens a float as it loads
// it.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_BIT_CAST_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_BIT_CAST_H

#include "builder/ir/graph.h"

// The two types have one size.
Tensor *graph_bit_cast(Tensor *x, thimble_type type);

#endif
