// What a group of the kind GROUP_CONV_CHAIN computes: convolutions of one or two dimensions, each
// of which reads the one before as its input, and nothing else does. Each keeps its own epilogue,
// which may read other tensors. A kernel takes one tile of the result through all of them, and
// computes again what neighbouring tiles share of an inner tensor. So the group takes windows on
// every axis but the channels, and its inner tensors never have an address.
#ifndef THIMBLE_BUILDER_IR_CONV_CHAIN_H
#define THIMBLE_BUILDER_IR_CONV_CHAIN_H

#include "builder/ir/graph.h"

enum {
    LONGEST_CONV_CHAIN = 4 // the group's domain has up to three reduced axes for each
};

typedef struct ConvChain {
    const Node *convs[LONGEST_CONV_CHAIN]; // only the last has windows
    int count;
} ConvChain;

// Of such a group.
ConvChain conv_chain_of(const Node *group);

// Whether each result reads all the channels of just the pixel at its own place.
bool conv_is_pointwise(const Node *conv);
// Whether each channel of the result reads just that channel of the input.
bool conv_is_depthwise(const Node *conv);

#endif
