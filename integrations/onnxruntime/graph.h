// One of ONNX Runtime's graphs, read into plain structs. It lasts no longer than the original.
#ifndef THIMBLE_ONNXRUNTIME_GRAPH_H
#define THIMBLE_ONNXRUNTIME_GRAPH_H

#include "bridge.h"
#include "pile.h"

#include <thimble/graph.h>

typedef struct OfferedNode OfferedNode;

typedef struct OfferedValue {
    thimble_port port; // its type is 0 if it is no tensor that Thimble can hold
    const OrtValueInfo *info;
    OfferedNode *producer;
    bool is_constant;
    bool is_graph_input;
    bool is_graph_output;
} OfferedValue;

typedef struct Values {
    size_t count;
    OfferedValue **items; // NULL for one that is left out
} Values;

enum {
    NO_GROUP = -1
};

struct OfferedNode {
    const OrtNode *original;
    char *name; // unique in the graph
    const char *operator_name;
    const char *domain;
    Values inputs; // with what its subgraphs read
    Values outputs;
    size_t attribute_count;
    thimble_attribute *attributes;
    const char *obstacle; // why ONNX Runtime keeps it, or NULL
    int group;
};

typedef struct OfferedGraph {
    Pile pile;
    int64_t opset;
    bool is_nested; // the body of a Loop, an If or a Scan
    size_t node_count;
    OfferedNode *nodes; // each after those that it reads
    size_t value_count;
    OfferedValue *values; // by name
} OfferedGraph;

// Every node starts in group 0. Release the pile even after a failure.
thimble_status graph_read(const OrtGraph *original, OfferedGraph *graph, thimble_error *error);
// NULL if there is none.
OfferedValue *find_value(const OfferedGraph *graph, const char *name);

// In ONNX Runtime's memory.
thimble_status view_tensor(const OrtValue *value, thimble_tensor *tensor, thimble_error *error);
size_t tensor_size(const thimble_tensor *tensor);

#endif
