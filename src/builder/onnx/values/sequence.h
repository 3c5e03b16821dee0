// Sequences of tensors; compound.h says how they are held.
//
// A position is an integer, perhaps data, that is within the sequence.
#ifndef THIMBLE_BUILDER_ONNX_VALUES_SEQUENCE_H
#define THIMBLE_BUILDER_ONNX_VALUES_SEQUENCE_H

#include "builder/onnx/values/compound.h"

// ---- packing.c ----

// Makes a packing suit the sequence's items too. Returns false if none can, for their ranks.
bool widen_packing(Packing *packing, const Sequence *sequence);
// The same, but it fails the build.
void require_packing(Graph *graph, Packing *packing, const Sequence *sequence);
// Lets the items differ on an axis, on which they are also as long as `dim` may be.
void make_ragged(Packing *packing, int axis, const Expr *dim);
// The packing must suit the sequence.
Sequence sequence_pack(Graph *graph, const Sequence *sequence, const Packing *packing);

const Expr *sequence_length(Graph *graph, const Sequence *sequence);
// These take a packed sequence.
const Expr *item_start(const Sequence *sequence, const Expr *position);
const Expr *item_dim(const Sequence *sequence, const Expr *position, int axis);
const Expr *load_item(const Sequence *sequence, const Expr *position, const Expr *const *indices);
// The position of the item that holds `row`, which is over the indices of a vector of `count`.
const Expr *item_holding(const Sequence *sequence, const Expr *count, const Expr *row);

// ---- sequence.c ----

// The parts of a tensor along an axis. Their starts and lengths are over expr_index(0, count).
Sequence sequence_of_parts(Tensor *whole, int axis, const Expr *count, const Expr *start,
                           const Expr *length);
// The rows of a tensor, without their axis.
Sequence sequence_of_rows(Tensor *rows);

Tensor *sequence_item(Graph *graph, const Sequence *sequence, const Expr *position);
// Without a position it goes at the end.
Sequence sequence_insert(const Sequence *sequence, Tensor *item, const Expr *position);
Sequence sequence_erase(const Sequence *sequence, const Expr *position);

// These take a packed sequence, and a run fails if its items do not fit together.
Tensor *sequence_stack(const Sequence *sequence);
Tensor *sequence_concat(const Sequence *sequence, int axis);

#endif
