// The steps that the operators for attention share. Tensors are (batch, heads, tokens, size).
#ifndef THIMBLE_BUILDER_ONNX_OPS_ATTENTION_H
#define THIMBLE_BUILDER_ONNX_OPS_ATTENTION_H

#include "builder/onnx/ops/shared.h"

// From (batch, tokens, heads * size), and back.
Tensor *split_heads(const Call *call, Tensor *x, int64_t heads);
Tensor *join_heads(Tensor *x);
// Checks their shapes, and tells how many heads of the queries share one of the keys and values.
int64_t heads_per_group(const Call *call, const Tensor *q, const Tensor *k, const Tensor *v);
// left @ right, or left @ right transposed, where `group` heads of the left share one of the right.
Tensor *product_by_heads(Tensor *left, Tensor *right, int64_t group, bool transposes);
// These two follow the call's attributes "scale" and "softcap".
Tensor *scaled_scores(const Call *call, Tensor *q, Tensor *k, int64_t group);
Tensor *soft_capped(const Call *call, Tensor *scores);

// A rotary embedding, which turns the first `pair_count` pairs of each head.
typedef struct Rotation {
    Tensor *cosines; // (positions, pairs), or without a position (batch, tokens, pairs)
    Tensor *sines;
    const Expr *position; // over the batch and the tokens, which are axes 0 and 2; or NULL
    const Expr *pair_count;
    bool is_interleaved;
} Rotation;

// The pairs of x that the call's attribute "rotary_embedding_dim" asks for.
const Expr *rotated_pairs(const Call *call, const Tensor *x);
// The caller checks the positions.
Tensor *rotate_heads(Tensor *x, const Rotation *rotation);

#endif
