// Selection and sorting. NaN is above every number, and equal items keep their order.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_SORT_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_SORT_H

#include "builder/ir/graph.h"

typedef struct Sorted {
    Tensor *values;
    Tensor *positions; // int64: where each came from
    Tensor *places;    // int32: where each went
} Sorted;

// The values and positions of the first k along the last axis.
Sorted graph_top_k(Tensor *x, const Expr *k, bool largest);
// The positions and places of a matrix's rows, in ascending lexicographic order.
Sorted graph_sort(Tensor *rows);

#endif
