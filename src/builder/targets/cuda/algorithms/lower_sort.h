// The launches of kernels/sort.cu, for the algorithms that sort.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_ALGORITHMS_LOWER_SORT_H
#define THIMBLE_BUILDER_TARGETS_CUDA_ALGORITHMS_LOWER_SORT_H

#include "builder/targets/cuda/algorithms/algorithms.h"

typedef struct Sort {
    const Lowering *lowering;
    const Node *node;
    Tensor *x; // [rows, length, width]
    const Expr *rows;
    const Expr *length;
    const Expr *width;
    const Expr *wanted;
    bool largest;
    bool nan_first;
    // With these, a row is the first counts[row] positions in order[row], which it replaces.
    // Without them, it is all of x[row], and the results are those of ALGORITHM_TOP_K.
    Tensor *counts;
    Tensor *order;
} Sort;

void lower_sort(const Sort *sort);

#endif
