// The start of an epilogue that only scales and shifts each output channel by constants.
#ifndef THIMBLE_BUILDER_PASSES_CHANNEL_AFFINE_H
#define THIMBLE_BUILDER_PASSES_CHANNEL_AFFINE_H

#include "builder/ir/graph.h"

// `part` equals sum * scale + bias, and the epilogue uses the sum only through it.
typedef struct ChannelAffine {
    const Expr *part;
    const Expr *scale;
    const Expr *bias;
    const Expr *underflows; // whether the scale lost digits that its factors had
} ChannelAffine;

// The largest such part of a float product's epilogue; at least the sum itself.
ChannelAffine find_channel_affine(const Node *product);
// Writes that part as sum * scale + bias, unless some scale or bias is not finite.
void fold_channel_affine(Node *product, const ChannelAffine *affine);
bool constant_is_finite(Tensor *constant);

#endif
