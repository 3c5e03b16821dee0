// Moves the work of a large map into smaller ones, so that what is left may be cheap enough for its
// readers to compute. Attention's masks and biases then take memory linear in the length.
#ifndef THIMBLE_BUILDER_PASSES_SMALLER_MAPS_H
#define THIMBLE_BUILDER_PASSES_SMALLER_MAPS_H

#include "builder/ir/graph.h"

// Each rewrites a map with no reduction, and returns the nodes that must run before it, if any.

// A map that uses two axes only through their difference has one value on each diagonal.
//
//     y[h, i, j] = f(h, j - i)  ->  t[h, d] = f(h, d - last);  y[h, i, j] = t[h, j - i + last]
NodeList split_off_diagonals(Node *map);

// A part that is the same for every row, or for every column, is computed once.
//
//     y[i, j] = g(f(mask[j]), i, j)  ->  t[j] = f(mask[j]);  y[i, j] = g(t[j], i, j)
NodeList split_off_invariants(Node *map);

#endif
