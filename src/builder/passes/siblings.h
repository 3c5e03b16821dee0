// What merging matmuls and merging convolutions share. Siblings multiply one operand by different
// weights, so one product with all their channels can stand for them.
#ifndef THIMBLE_BUILDER_PASSES_SIBLINGS_H
#define THIMBLE_BUILDER_PASSES_SIBLINGS_H

#include "builder/ir/graph.h"

enum {
    MOST_SIBLINGS = 4
};

typedef struct Siblings {
    int count;
    Node *nodes[MOST_SIBLINGS];
    int64_t starts[MOST_SIBLINGS + 1]; // of each one's channels
} Siblings;

// Whether its channels are a fixed multiple of `alignment`, and its result is the builder's to
// move.
bool may_have_siblings(const Node *product, int alignment);
// By position, a tensor that each product's left side reads; NULL for other nodes. Siblings are
// among its readers, also once it has been merged itself.
const Tensor **left_tensors(Graph *graph);
bool are_siblings(const Node *a, const Node *b);
void add_sibling(Siblings *siblings, Node *product);

// The product of all, with a new output, but still with the first one's weights and epilogue.
Node siblings_as_one(const Siblings *siblings);
// Its right side, from one for each sibling.
const Expr *join_weights(const Siblings *siblings, const Node *merged, const Expr *const *parts);
// Likewise for a constant of the epilogue, which has one value for each channel.
const Expr *join_channels(const Siblings *siblings, const Node *merged, const Expr *const *parts);
// Gives it their weights as they are, and an epilogue that scales and shifts the sum as theirs
// begin by doing.
void join_affine_parts(const Siblings *siblings, Node *merged);
// Puts it in the first one's place, and makes the readers of each read their part of it.
void replace_siblings(const Siblings *siblings, const Node *merged, const NodeList *readers);

#endif
