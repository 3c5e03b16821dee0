// Maps that only move elements, and the index arithmetic behind them.
#ifndef THIMBLE_BUILDER_IR_VIEWS_H
#define THIMBLE_BUILDER_IR_VIEWS_H

#include "builder/ir/graph.h"

// The row-major position of `indices` among `extents`, and the reverse.
const Expr *flatten_indices(Graph *graph, const Expr *const *indices, const Expr *const *extents,
                            int count);
void unflatten_index(const Expr *position, const Expr *const *extents, int count,
                     const Expr **indices);

// The shape that two shapes broadcast to, as in NumPy.
Shape broadcast_shapes(Graph *graph, const Shape *a, const Shape *b);
// The index into an axis of size `dim` that is broadcast to `extent`, at `index` of that extent.
const Expr *broadcast_index(const Expr *dim, const Expr *extent, const Expr *index);
// The tensor's element at shape_indices(shape), where `shape` came from broadcast_shapes.
const Expr *load_broadcast(Tensor *tensor, const Shape *shape);
// The tensor's element at its own indices.
const Expr *load_in_place(Tensor *tensor);

Tensor *view_reshape(Tensor *tensor, const Shape *shape);
// Axis k of the result is axis permutation[k] of the tensor.
Tensor *view_transpose(Tensor *tensor, const int *permutation);
Tensor *view_broadcast(Tensor *tensor, const Shape *shape);
Tensor *view_concat(Tensor *const *parts, int count, int axis);

// Whether a value is a load, a constant, or a choice among such that depends on no data.
bool value_is_view(const Expr *value);

#endif
