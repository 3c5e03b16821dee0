// Selection and sorting. Equal items keep their order.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_SORT_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_SORT_H

#include "builder/ir/graph.h"

typedef struct Sorted {
    Tensor *values;
    Tensor *positions; // int64: where each came from
    Tensor *places;    // int32: where each went
} Sorted;

typedef struct SortOrder {
    bool largest_first;
    bool nan_first;
} SortOrder;

// The values and positions of the first k along the last axis.
Sorted graph_top_k(Tensor *x, const Expr *k, SortOrder order);
// The positions and places of a matrix's rows, in ascending lexicographic order with NaN last.
Sorted graph_sort(Tensor *rows);

#endif
