// Random numbers from a counter. An element's bits are a hash of its position and a key, so they
// are the same in any order, and the map that uses them fuses like any other.
//
// Each of the model's random nodes has a generator: a slot in the context, which holds its state. A
// draw is a small node that advances that and gives a key. It is a step of the run, so each round
// of a loop and each launch of a CUDA graph draws anew.
#ifndef THIMBLE_BUILDER_IR_RANDOM_H
#define THIMBLE_BUILDER_IR_RANDOM_H

#include "builder/ir/graph.h"

// Draws for the node being lowered, and returns 64 bits for each element of the shape. With a
// `seed`, they depend on that and not on the context's.
const Expr *graph_random_bits(Graph *graph, const Shape *shape, const double *seed);
// Other bits, independent of those.
const Expr *more_random_bits(const Expr *bits);

// To the passes a draw reads nothing. This is what it computes: its key, and its generator's next
// state.
Node node_as_draw(const Node *node);

#endif
