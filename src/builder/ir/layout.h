// Where a tensor's elements lie in memory.
#ifndef THIMBLE_BUILDER_IR_LAYOUT_H
#define THIMBLE_BUILDER_IR_LAYOUT_H

#include "builder/ir/graph.h"

// Index r of the axis is stored at r mod height; or, if there is an origin, at r - origin.
typedef struct Ring {
    int axis;
    const Expr *height;
    const Expr *origin;
} Ring;

// The part of `whole` that starts at `begin` on the axis, or else lies at `indices`. With neither,
// it lies at the start of that tensor's memory, in a layout of its own.
typedef struct Slice {
    Tensor *whole;
    int axis;
    const Expr *begin;
    const Expr *const *indices; // one for each axis of `whole`, over the part's own
} Slice;

void store_as_ring(Tensor *tensor, Ring ring);
void store_as_slice(Tensor *tensor, Slice slice);
// The tensor whose memory holds this one: itself, unless it is a slice.
Tensor *tensor_storage(Tensor *tensor);
// In elements, after the tensor's order, row padding and ring.
const Expr *tensor_offset(const Tensor *tensor, const Expr *const *indices);
const Expr *tensor_stored_bytes(const Tensor *tensor);
// A size that those never exceed, in any round of a repeat and with any data.
const Expr *tensor_most_bytes(const Tensor *tensor);
void make_channels_last(Tensor *tensor);
// Turns each OP_LOAD into an OP_READ.
const Expr *apply_layouts(const Expr *x);
// The axes of a domain, from the one that moves `offset` furthest to the one that moves it least.
// An axis that does not move it keeps its place.
void order_by_strides(const Expr *offset, const Expr *const *extents, int axis_count, int *order);

// A row-major constant that holds `value` at each of shape_indices(shape), such as weights packed
// for a kernel. Equal requests give the same tensor, so the engine stores it once.
Tensor *pack_constant(Graph *graph, const Shape *shape, const Expr *value,
                      thimble_type stored_type);
// Whether a value reads only constants and has no symbol, so that it can be packed.
bool value_is_constant(const Expr *value);
// How to store the weights that `value` reads: in 16 bits in an FP16 build if they fit, else
// float32.
thimble_type weight_storage_type(const Expr *value);

#endif
