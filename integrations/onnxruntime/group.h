// Nodes that become one engine, and the values at their edge.
#ifndef THIMBLE_ONNXRUNTIME_GROUP_H
#define THIMBLE_ONNXRUNTIME_GROUP_H

#include "graph.h"

typedef struct NodeGroup {
    Pile pile;
    const OfferedGraph *graph;
    size_t node_count;
    OfferedNode **nodes;
    Values inputs;
    Values constants;
    Values outputs;
} NodeGroup;

// The nodes that have this number. Release the pile even after a failure.
thimble_status group_collect(const OfferedGraph *graph, int number, NodeGroup *group,
                             thimble_error *error);
// It borrows ONNX Runtime's weights, so it lasts no longer than the graph.
thimble_status group_create_builder(NodeGroup *group, const thimble_builder_options *options,
                                    thimble_builder **builder, thimble_error *error);

#endif
