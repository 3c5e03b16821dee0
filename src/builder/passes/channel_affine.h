// The start of an epilogue that only scales and shifts each output channel by constants.
#ifndef THIMBLE_BUILDER_PASSES_CHANNEL_AFFINE_H
#define THIMBLE_BUILDER_PASSES_CHANNEL_AFFINE_H

#include "builder/ir/graph.h"

// `part` equals sum * scale + bias, and the epilogue uses the sum only through it.
typedef struct ChannelAffine {
    const Expr *part;
    const Expr *scale;
    const Expr *bias;
} ChannelAffine;

// The largest such part of a float product's epilogue; at least the sum itself.
ChannelAffine find_channel_affine(const Node *product);
// A float32 vector that holds a scale or a bias for each of the product's channels.
Tensor *pack_by_channel(const Node *product, const Expr *value);
bool constant_is_finite(Tensor *constant);

#endif
