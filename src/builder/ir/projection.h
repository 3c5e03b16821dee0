// A projection: a group of one or two matmuls of the same input, and perhaps the normalisation that
// makes that input. Of two, the second reads the first in its epilogue, as a gated layer does.
#ifndef THIMBLE_BUILDER_IR_PROJECTION_H
#define THIMBLE_BUILDER_IR_PROJECTION_H

#include "builder/ir/graph.h"

typedef struct Projection {
    const Node *norm; // or NULL
    const Node *matmuls[2];
    int count;
} Projection;

// Of such a group, or of a lone matmul.
Projection projection_of(const Node *node);

#endif
