// Read an ONNX model, or make or extend one node by node, without protobuf. In libthimble-builder.
//
// Operators and attributes are ONNX's. A tensor goes by its name, which nothing else in its graph
// or in the graphs around that may have. Names and attributes are copied. A call that fails leaves
// the graph as it was. The strings and arrays that a graph gives out last as long as it does.
#ifndef THIMBLE_GRAPH_H
#define THIMBLE_GRAPH_H

#include <thimble/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

// A model's graph, or a subgraph within it. Together they belong to one thread at a time.
typedef struct thimble_graph thimble_graph;

// An empty graph, whose operators are those of this opset; 0 means the newest that Thimble knows.
// The options are also those of the builders that are made from it.
THIMBLE_API thimble_status thimble_graph_create(int opset, const thimble_builder_options *options,
                                                thimble_graph **graph, thimble_error *error);
// Reads a model's structure, whichever operators it uses. Its weights stay in their files.
THIMBLE_API thimble_status thimble_graph_read(const char *model_path,
                                              const thimble_builder_options *options,
                                              thimble_graph **graph, thimble_error *error);
// The same for a model in memory. `bytes` outlives the graph and its builders. External weights are
// found beside `model_path`, which need not exist; it may be NULL if there are none.
THIMBLE_API thimble_status thimble_graph_read_bytes(const void *bytes, size_t size,
                                                    const char *model_path,
                                                    const thimble_builder_options *options,
                                                    thimble_graph **graph, thimble_error *error);
// Its builders stay usable. A subgraph goes with its model, so for one this does nothing.
THIMBLE_API void thimble_graph_destroy(thimble_graph *graph);

// A builder for the graph as it is now, without the nodes that no output needs. The cache knows
// such a model by its content, the constants' values included.
THIMBLE_API thimble_status thimble_builder_create_from_graph(thimble_graph *graph,
                                                             thimble_builder **builder,
                                                             thimble_error *error);
// The graph that any builder was made from. It lasts as long as the builder; do not destroy it.
THIMBLE_API thimble_graph *thimble_builder_graph(const thimble_builder *builder);

// ---- Reading ----

typedef struct thimble_property {
    const char *key;
    const char *value;
} thimble_property;

typedef struct thimble_opset {
    const char *domain; // "" for ONNX's own operators
    int64_t version;
} thimble_opset;

// What a model says about itself. What it leaves out is "" or 0.
typedef struct thimble_metadata {
    int64_t ir_version;
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    int64_t model_version;
    const char *doc_string;
    const char *graph_name;
    const char *graph_doc_string;
    int property_count;
    const thimble_property *properties; // metadata_props
    int opset_count;
    const thimble_opset *opsets;
} thimble_metadata;

// It is read at the first call, since it may be large.
THIMBLE_API thimble_status thimble_graph_metadata(thimble_graph *graph,
                                                  const thimble_metadata **metadata,
                                                  thimble_error *error);
// The absolute paths of the files that hold the model's external weights.
THIMBLE_API const char *const *thimble_graph_external_files(const thimble_graph *graph, int *count);

// These are as declared, without the initializers. A type may be one of ONNX's that Thimble lacks.
// It is 0 if none is declared, or if the value is no tensor. A rank may be THIMBLE_UNKNOWN.
THIMBLE_API const thimble_port *thimble_graph_inputs(const thimble_graph *graph, int *count);
THIMBLE_API const thimble_port *thimble_graph_outputs(const thimble_graph *graph, int *count);

// The values are those of ONNX's AttributeProto.AttributeType.
typedef enum thimble_attribute_type {
    THIMBLE_ATTRIBUTE_FLOAT = 1,
    THIMBLE_ATTRIBUTE_INT = 2,
    THIMBLE_ATTRIBUTE_STRING = 3,
    THIMBLE_ATTRIBUTE_TENSOR = 4,
    THIMBLE_ATTRIBUTE_GRAPH = 5,
    THIMBLE_ATTRIBUTE_FLOATS = 6,
    THIMBLE_ATTRIBUTE_INTS = 7,
    THIMBLE_ATTRIBUTE_STRINGS = 8
} thimble_attribute_type;

// The type says which member holds the value.
typedef struct thimble_attribute {
    const char *name;
    thimble_attribute_type type;
    float real;
    int64_t integer;
    const char *string;
    const thimble_tensor *tensor; // in host memory
    thimble_graph *graph;         // a subgraph of the node's graph; it cannot be changed afterwards
    int count;                    // of one of these
    const float *reals;
    const int64_t *integers;
    const char *const *strings;
} thimble_attribute;

typedef struct thimble_node {
    const char *op_type;
    int input_count;
    const char *const *inputs; // "" for an optional one that is left out
    int output_count;
    const char *const *outputs; // likewise
    int attribute_count;
    const thimble_attribute *attributes;
    const char *name;   // NULL or "" means that of its first output
    const char *domain; // NULL or "" for ONNX's own operators
    int opset;          // by which it is understood; 0 means the model's
    // If set, it computes the node, whatever their names. It outlives the graph and its builders.
    const struct thimble_plugin *plugin;
    // The least that it may be computed in. FP32 is as a build's `keep_fp32`, and FP16 keeps it
    // from being quantised by the build. Nodes of one name share it.
    thimble_precision precision;
    uint64_t future[14];
} thimble_node;

// All of them, in the order of the file and then of their addition.
THIMBLE_API int thimble_graph_node_count(const thimble_graph *graph);
// Gives a node without its attributes. Returns false if there is no such node.
THIMBLE_API bool thimble_graph_node(const thimble_graph *graph, int index, thimble_node *node);
// The tensors that a node's subgraphs read from around it.
THIMBLE_API thimble_status thimble_graph_captures(thimble_graph *graph, int index,
                                                  const char *const **names, int *count,
                                                  thimble_error *error);
// Gives an initializer's name, type and shape. Returns false if there is no such initializer.
THIMBLE_API bool thimble_graph_constant(const thimble_graph *graph, int index, thimble_port *port);

// Works out any tensor's type and shape. A dynamic axis is THIMBLE_UNKNOWN, and has a name if it is
// a named axis of an input. Fails as a build would if a node behind the tensor is wrong. Each node
// is worked out once, when first needed, so asking after each addition takes linear time in all.
THIMBLE_API thimble_status thimble_graph_describe(thimble_graph *graph, const char *tensor,
                                                  thimble_port *port, thimble_error *error);

// ---- Making ----

// A name in `dim_names` may be NULL. Dynamic axes of one name are equal.
THIMBLE_API thimble_status thimble_graph_add_input(thimble_graph *graph, const thimble_port *input,
                                                   thimble_error *error);
// Copies a value from host memory.
THIMBLE_API thimble_status thimble_graph_add_constant(thimble_graph *graph, const char *name,
                                                      const thimble_tensor *value,
                                                      thimble_error *error);
// The same without the copy: the data stays as it is for as long as the graph and its builders.
THIMBLE_API thimble_status thimble_graph_borrow_constant(thimble_graph *graph, const char *name,
                                                         const thimble_tensor *value,
                                                         thimble_error *error);
// Whether Thimble, a plugin or a function of the model has a node's operator, at its opset.
THIMBLE_API bool thimble_graph_has_operator(thimble_graph *graph, const thimble_node *node);
// Its operator and its inputs must be there already. Whether they suit each other is found by
// thimble_graph_describe or by a builder.
THIMBLE_API thimble_status thimble_graph_add_node(thimble_graph *graph, const thimble_node *node,
                                                  thimble_error *error);
// An empty graph for an attribute of If, Loop or Scan. Its nodes may read the tensors around it.
// The types and shapes of its inputs serve only thimble_graph_describe.
THIMBLE_API thimble_status thimble_graph_add_subgraph(thimble_graph *graph,
                                                      thimble_graph **subgraph,
                                                      thimble_error *error);
// Makes any tensor the next output. Its name is enough; with a type, the rest is its declaration,
// from which an engine takes only the names of dynamic axes.
THIMBLE_API thimble_status thimble_graph_add_output(thimble_graph *graph,
                                                    const thimble_port *output,
                                                    thimble_error *error);
THIMBLE_API thimble_status thimble_graph_remove_output(thimble_graph *graph, const char *name,
                                                       thimble_error *error);
// An INT8 build clips a tensor of this name at this magnitude, whatever calibration finds. With
// ranges, a build needs neither samples nor a cache, and leaves the other tensors float.
THIMBLE_API thimble_status thimble_graph_set_range(thimble_graph *graph, const char *tensor,
                                                   float magnitude, thimble_error *error);

// ---- Rewriting ----

// An empty graph with the opsets, functions, files and options of `source`, which it keeps alive.
THIMBLE_API thimble_status thimble_graph_derive(thimble_graph *source, thimble_graph **graph,
                                                thimble_error *error);
// These two add a part of that source, by its index there, to the derived graph or a subgraph.
THIMBLE_API thimble_status thimble_graph_copy_constant(thimble_graph *graph, int index,
                                                       const char *name, thimble_error *error);
// The copy has the name, outputs and precision of `as`, whose inputs replace the node's own and
// then its captures. No subgraph of it may use one of those last names for something else.
THIMBLE_API thimble_status thimble_graph_copy_node(thimble_graph *graph, int index,
                                                   const thimble_node *as, thimble_error *error);

// ---- Tensors in files ----

// Is told what a file holds, with no data yet, and gives the memory for its elements. The type may
// be one of ONNX's that Thimble lacks; then reading fails, if this does not.
typedef thimble_status (*thimble_tensor_receiver)(void *user, const char *name,
                                                  const thimble_tensor *tensor, void **data,
                                                  thimble_error *error);

// Reads a file of one TensorProto, as ONNX's test data comes.
THIMBLE_API thimble_status thimble_tensor_proto_read(const char *path,
                                                     thimble_tensor_receiver receive, void *user,
                                                     thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
