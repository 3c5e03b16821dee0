// What is behind a thimble_graph: one graph of an OnnxModel, as it was read or made.
//
// A builder takes a snapshot that shares the lists' items, so a graph only ever appends to a list,
// or replaces it with a copy.
#ifndef THIMBLE_BUILDER_MODEL_MODEL_GRAPH_H
#define THIMBLE_BUILDER_MODEL_MODEL_GRAPH_H

#include "builder/onnx/model.h"

#include <stdatomic.h>
#include <thimble/graph.h>

typedef LIST(thimble_port) PortList;

// What a model's graph shares with its subgraphs.
typedef struct ModelState {
    Work *work;
    atomic_int owners; // the caller and the builders, which may be on other threads
    OnnxModel *model;
    const OnnxGraph *original;        // that it was derived from, or NULL
    const thimble_metadata *metadata; // NULL until it is asked for
    struct ShapeInference *inference; // likewise
} ModelState;

struct thimble_graph {
    ModelState *state;
    OnnxGraph *source;
    thimble_graph *outer; // NULL for the model's own
    int depth;
    PortList inputs;
    PortList outputs;
    Table definitions; // by name. Building a model from a file needs none, so see index_names
    bool is_indexed;
    bool is_in_node;
    int64_t inner_node_count; // in its nodes' subgraphs
};

// What a name stands for.
typedef struct Definition {
    thimble_graph *graph; // NULL if the name was reserved by a call that failed
    const char *name;
    const OnnxNode *node; // or else one of the next two
    const OnnxTensor *constant;
    int input;
    bool is_output;
} Definition;

// ---- handle.c ----

// Keeps the model until `work` ends.
void retain_graph(Work *work, thimble_graph *graph);

// ---- names.c ----

// Enters the names of a graph that was read, unless they have been.
void index_names(thimble_graph *graph);
// In the graph or those around it. Fails `work` if there is none.
Definition *find_definition(Work *work, const thimble_graph *graph, const char *name);
// Fails if the name is taken. It is so only once the caller has set `graph` in the result.
Definition *reserve_name(thimble_graph *graph, const char *name);

// ---- shapes.c ----

void release_inference(ModelState *state);

#endif
