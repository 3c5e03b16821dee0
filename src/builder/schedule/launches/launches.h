// Lets a GPU run several nodes in one launch, without raising the peak of memory.
#ifndef THIMBLE_BUILDER_SCHEDULE_LAUNCHES_LAUNCHES_H
#define THIMBLE_BUILDER_SCHEDULE_LAUNCHES_LAUNCHES_H

#include "builder/ir/graph.h"

void merge_convs(Graph *graph);
// Sets each node's `joins_previous`, so the order must not change afterwards.
void put_side_by_side(Graph *graph);

#endif
