// Running totals, compaction and sorting, built from maps so that both back ends have them.
#ifndef THIMBLE_BUILDER_ONNX_ORDERING_H
#define THIMBLE_BUILDER_ONNX_ORDERING_H

#include "builder/onnx/formula.h"

// Whether something holds at a position. It may load only where `exists`.
typedef const Expr *(*Predicate)(const Expr *position, const Expr *exists, const void *user);
// A binary search: how many of the positions below `count` hold, if those all come first. `most` is
// the size that bounds `count`.
const Expr *count_leading(const Expr *count, const Expr *most, Predicate holds, const void *user);

// The position along `axis` of the flag with this number, given the flags' running totals.
const Expr *position_of_flag(Tensor *totals, Point row, int axis, const Expr *number);

// Whether the item at position `a` of a row belongs strictly before that at `b`.
typedef const Expr *(*Precedes)(Point row, const Expr *a, const Expr *b, const void *user);
// The positions along `axis` in sorted order, as int32. Equal items keep their order.
Tensor *sorted_positions(Graph *graph, const Shape *shape, int axis, Precedes precedes,
                         const void *user);
// The order of elements for sorting: a NaN is above every number, and ties with another.
const Expr *is_below(const Expr *a, const Expr *b, thimble_type type);

#endif
