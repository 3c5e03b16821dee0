// Orders the nodes so that a GPU can run several in one launch.
#ifndef THIMBLE_BUILDER_SCHEDULE_SIDE_BY_SIDE_H
#define THIMBLE_BUILDER_SCHEDULE_SIDE_BY_SIDE_H

#include "builder/ir/graph.h"

// Sets each node's `joins_previous`, so the order must not change afterwards.
void put_side_by_side(Graph *graph);

#endif
