// An ONNX model as it was read or made: the parts of onnx.proto that inference needs.
// No string is NULL; one that the file leaves out is empty.
#ifndef THIMBLE_BUILDER_ONNX_MODEL_H
#define THIMBLE_BUILDER_ONNX_MODEL_H

#include "builder/onnx/import.h"
#include "builder/onnx/protobuf.h"

#include <thimble/graph.h>

enum {
    MAX_NODES = 1 << 18,    // with functions and short loops written out
    MAX_SCOPE_DEPTH = 64,   // of graphs and calls of functions
    MAX_STRUCTURE_MIB = 224 // that all but the weights may take in memory, once read
};

typedef struct OnnxGraph OnnxGraph;

typedef struct OnnxTensor {
    const char *name;
    int64_t type; // may be one that Thimble lacks; then there is no source
    IntegerList dims;
    int64_t element_count;
    const Source *source; // row-major elements, from `offset`
    uint64_t offset;
    bool is_given; // by the caller, and so in none of the model's files
} OnnxTensor;

// The values are those of AttributeProto.AttributeType.
typedef enum AttributeType {
    ATTRIBUTE_OTHER = 0,
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INTEGER = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTEGERS = 7,
    ATTRIBUTE_STRINGS = 8
} AttributeType;

typedef struct OnnxAttribute {
    const char *name;
    const char *reference; // in a function, the caller's attribute that this one stands for
    AttributeType type;
    double real;
    int64_t integer;
    const char *string;
    const OnnxTensor *tensor;
    OnnxGraph *graph;
    RealList reals;
    IntegerList integers;
    NameList strings;
} OnnxAttribute;

typedef LIST(OnnxAttribute) AttributeList;

typedef struct OnnxNode {
    const char *name; // its first output's, if it has none of its own
    const char *op_type;
    const char *domain; // empty for ONNX's own operators
    const char *overload;
    NameList inputs; // an empty name is an optional one left out
    NameList outputs;
    AttributeList attributes;
    int opset;                           // 0 for that of its graph
    const struct thimble_plugin *plugin; // that the caller chose for it, or NULL
    thimble_precision precision;
} OnnxNode;

// A graph's declared input or output.
typedef struct OnnxValue {
    const char *name;
    bool is_tensor;
    bool is_optional; // then the rest is of its element
    int64_t type;
    bool has_shape;
    IntegerList dims; // THIMBLE_UNKNOWN where not fixed
    NameList dim_names;
} OnnxValue;

typedef LIST(OnnxValue) ValueList;
typedef LIST(const OnnxNode *) OnnxNodeList;

struct OnnxGraph {
    OnnxNodeList nodes; // after sort_graph: those that the outputs need, in running order
    LIST(const OnnxTensor *) initializers;
    ValueList inputs;
    ValueList outputs;
    NameList captures; // after sort_graph: what it reads from the graphs around it
};

typedef struct OnnxFunction {
    const char *name;
    const char *domain;
    const char *overload;
    int64_t opset; // 0 if it leaves that to the model
    AttributeList defaults;
    OnnxGraph body;
} OnnxFunction;

// See thimble_graph_set_range.
typedef struct TensorRange {
    const char *tensor;
    float magnitude;
} TensorRange;

struct OnnxModel {
    Reader reader;
    const char *path; // which locates external data; it may be NULL
    Table external_files;
    NameList external_paths;
    LIST(const Source *) sources; // its own, and then those files
    int64_t opset;                // of ONNX's own operators
    LIST(thimble_opset) opsets;
    OnnxGraph graph;
    bool is_edited;         // so its files do not say all
    size_t structure_bytes; // of MAX_STRUCTURE_MIB
    LIST(TensorRange) ranges;
    LIST(OnnxFunction *) functions;
    Table functions_by_name;
    const struct thimble_plugin *plugins;
    int plugin_count;
    int node_count; // in all its graphs and functions
    int64_t ir_version;
    LIST(thimble_port) ports;
    int required_count;                // of those
    LIST(const OnnxTensor *) defaults; // for each port; NULL where it has none
    // Float weights by the number of their elements, in initializers and attributes alike.
    double half_weights;
    double bfloat_weights;
    double other_weights;
};

// import.c: an empty model that reads from a file or from memory.
OnnxModel *onnx_open_file(Work *work, const char *path);
OnnxModel *onnx_open_bytes(Work *work, const void *bytes, size_t size, const char *path);
// Parses its structure, and leaves large tensors where they are. Fails if it is not ONNX.
void onnx_read(OnnxModel *model);
// What is allocated between these two counts towards MAX_STRUCTURE_MIB.
void begin_structure_ration(OnnxModel *model);
void end_structure_ration(OnnxModel *model);
thimble_port declared_port(const OnnxValue *value);
// The same, but it fails unless an engine can have such an input.
thimble_port input_port(Work *work, const OnnxValue *input);

// inputs.c
ValueList inputs_without_initializers(Work *work, const OnnxGraph *graph);
void collect_ports(OnnxModel *model);

// foreign.c: fails, saying what the source is, if it is empty or in another well-known format.
void refuse_foreign_file(Work *work, const Source *source);

// parse.c: fills in the model from its reader.
void parse_model(OnnxModel *model);
// These give "" for what means the same.
const char *real_domain(const char *domain);
const char *real_dim_name(const char *dim_name);
// Unless it has a name.
void name_after_output(OnnxNode *node);
// The function that a node calls, or NULL.
const OnnxFunction *find_function(const OnnxModel *model, Work *work, const OnnxNode *node);

// metadata.c
const thimble_metadata *parse_metadata(OnnxModel *model);
// A StringStringEntryProto.
thimble_property parse_property(Message message);

// tensor.c: reads a TensorProto.
const OnnxTensor *parse_tensor(OnnxModel *model, Message message);
void count_weights(OnnxModel *model, const OnnxTensor *tensor);
bool onnx_type_is_supported(int64_t type);
// For int4 and uint4, which a file packs in pairs, the 8-bit type that stands for them; otherwise
// 0.
thimble_type onnx_nibble_type(int64_t type);
const char *onnx_type_name(int64_t type);

// external.c: opens a file of weights, which must be in the model's folder.
const Source *open_external_data(OnnxModel *model, const char *tensor, const char *location);
// Any file, until `work` ends.
const Source *open_source(Work *work, const char *path);

// sort.c: orders the nodes of a graph and of those within it, and drops the needless ones. It
// changes only `graph` itself, and copies whatever else would change.
void sort_graph(Work *work, OnnxGraph *graph);
// The same for a node's subgraphs. `reads` gets its inputs, and what those capture.
const OnnxNode *sort_subgraphs(Work *work, const OnnxNode *node, NameList *reads);

// plugin_lookup.c: checks and copies the list.
void adopt_plugins(OnnxModel *model, const struct thimble_plugin *plugins, int count);
// The plugin for a node, which comes before any function or operator of that name; or NULL.
const struct thimble_plugin *find_plugin(const OnnxModel *model, Work *work, const OnnxNode *node);
// One of the process's, which comes after those.
const struct thimble_plugin *find_registered_plugin(Work *work, const OnnxNode *node);

// node_count.c: fails if the model stands for more than MAX_NODES.
void check_node_count(const OnnxModel *model);

// support.c: fails, listing them all, if the model uses operators that Thimble lacks.
void require_supported_operators(const OnnxModel *model);
void require_supported_node(Work *work, const OnnxModel *model, const OnnxNode *node);

#endif
