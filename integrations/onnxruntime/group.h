// Nodes that become one engine, and the values at their edge.
#ifndef THIMBLE_ONNXRUNTIME_GROUP_H
#define THIMBLE_ONNXRUNTIME_GROUP_H

#include "graph.h"

typedef struct Group {
    Pile pile;
    const Graph *graph;
    size_t node_count;
    Node **nodes;
    Values inputs;
    Values constants;
    Values outputs;
} Group;

// The nodes that have this number. Release the pile even after a failure.
thimble_status group_collect(const Graph *graph, int number, Group *group, thimble_error *error);

#endif
