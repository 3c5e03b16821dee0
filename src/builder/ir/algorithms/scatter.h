// Writing where indices say.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_SCATTER_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_SCATTER_H

#include "builder/ir/graph.h"

// The tensors may have any shapes with the elements that ALGORITHM_SCATTER describes.
typedef struct Scatter {
    Shape shape;  // of the data and the result
    Tensor *data; // NULL for zeros
    Tensor *indices;
    Tensor *updates;
    const Expr *outer;
    const Expr *places;
    const Expr *count;
    const Expr *inner;
    bool moves_rows;
    Operation merge;
} Scatter;

Tensor *graph_scatter(const Scatter *scatter);

#endif
