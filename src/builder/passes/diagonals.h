// A map that uses two axes only through their difference, as a bias by relative position does, has
// one value on each diagonal. It becomes a view of those, which take memory linear in the length.
//
//     y[h, i, j] = f(h, j - i)  ->  t[h, d] = f(h, d - last);  y[h, i, j] = t[h, j - i + last]
#ifndef THIMBLE_BUILDER_PASSES_DIAGONALS_H
#define THIMBLE_BUILDER_PASSES_DIAGONALS_H

#include "builder/ir/graph.h"

// Returns the node that computes the diagonals, or NULL if the map is left as it is.
Node *split_off_diagonals(Node *map);

#endif
