// Where no profile gives an axis a size, kernels are chosen for a guess.
#ifndef THIMBLE_BUILDER_PORTS_GUESSES_H
#define THIMBLE_BUILDER_PORTS_GUESSES_H

#include "builder/ir/graph.h"

// A model with many strides, as one for sound has, shrinks a middling length to nothing, and its
// later layers would get kernels for one row. This doubles the symbols' typical values until
// those layers have some length.
void enlarge_guesses(Graph *graph, const ExprList *symbols);

#endif
