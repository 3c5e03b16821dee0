// A model's inputs and outputs as ONNX Runtime lists them, kept after the model is closed.
#ifndef THIMBLE_LIBONNXRUNTIME_PORTS_H
#define THIMBLE_LIBONNXRUNTIME_PORTS_H

#include "pairs.h"

#include <thimble/graph.h>

typedef struct ListedPort {
    thimble_port port;
    bool is_optional;
    bool has_override;    // of an axis
    uint32_t untied_axes; // which may differ from the others of their names
} ListedPort;

typedef struct ListedPorts {
    ListedPort *items;
    int count;
} ListedPorts;

typedef struct ModelPorts {
    ListedPorts inputs;
    ListedPorts defaults; // the inputs that have an initializer
    ListedPorts outputs;
} ModelPorts;

// Axes of the names in `axis_sizes` are given those sizes. Release the result after a failure too.
OrtStatus *ports_read(ModelPorts *ports, thimble_graph *graph, const OrtKeyValuePairs *axis_sizes);
// Adds what the engine knows of its outputs to what the model declares.
void ports_complete(ModelPorts *ports, const thimble_engine_info *info);
void ports_release(ModelPorts *ports);

// NULL if there is none.
const ListedPort *ports_find(const ListedPorts *ports, const char *name);
// Among the inputs with and without a default.
const ListedPort *ports_find_input(const ModelPorts *ports, const char *name);

// Those without a default, and then the rest.
int ports_input_count(const ModelPorts *ports);
ListedPort *ports_input(const ModelPorts *ports, int index);

#endif
