#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_DETERMINANT_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_DETERMINANT_H

#include "builder/ir/graph.h"

// Of the square matrices on the last two axes, which are float32 or float64.
Tensor *graph_determinants(Tensor *matrices);

#endif
