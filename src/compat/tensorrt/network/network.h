// A network as the program describes it: its parts, and the properties that it gave them.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_NETWORK_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_NETWORK_H

#include "builder/ir/work.h"

#include <thimble/trt_network.h>

typedef struct NetworkPart NetworkPart;
typedef struct LayerCall LayerCall;
typedef struct GraphValue GraphValue;
typedef LIST(NetworkPart *) PartList;

// ---- Types of layer ----

typedef enum PropertyKind {
    PROPERTY_INTEGER,
    PROPERTY_DATA_TYPE,
    PROPERTY_CHANNEL_AXIS, // by default the third from the end, or else the first
    PROPERTY_CHANNEL_MASK, // the same, as a bit
    PROPERTY_REAL,
    PROPERTY_REALS,
    PROPERTY_TEXT,
    PROPERTY_WEIGHTS,
    PROPERTY_DIMS,
    PROPERTY_PERMUTATION,
    PROPERTY_WINDOW,
    PROPERTY_PER_AXIS, // of the window
    PROPERTY_PADDING   // stands for "pre_padding" and "post_padding"
} PropertyKind;

typedef struct LayerProperty {
    const char *name; // NULL ends a list
    PropertyKind kind;
    double fallback;
    int limit;         // of an enumeration's values; 0 for any integer
    bool keeps_shapes; // no type or dimension depends on it
} LayerProperty;

#define PROPERTIES(...) ((const LayerProperty[]){__VA_ARGS__, {0}})

typedef struct LayerKind {
    thimble_trt_layer_type type;
    const char *label; // as in TensorRT's default names, which its calibration caches have
    // Returns the first output, and puts any others into the call.
    GraphValue *(*translate)(LayerCall *call);
    int needed_inputs;
    int most_inputs;
    const LayerProperty *properties;
    const char *operators; // ONNX's, whose nodes are parsed as this type
    // The operators that its "operation" stands for, by its value. These are parsed so too.
    const char *const *operations;
    int output_count;      // 0 means 1, and -1 none
    unsigned shape_inputs; // a bit for each input whose values decide a shape
    bool needs_explicit_batch;
} LayerKind;

enum {
    ANY_NUMBER_OF_INPUTS = 1 << 20
};

// layer_kinds.c
// NULL if there is none.
const LayerKind *find_layer_kind(int64_t type);
// `operation` gets its value for the operator, or -1.
const LayerKind *layer_kind_for_operator(const char *op_type, int *operation);

// ---- Parts ----

// TensorRT's WeightsRole.
enum {
    KERNEL_ROLE,
    BIAS_ROLE,
    SHIFT_ROLE,
    SCALE_ROLE,
    CONSTANT_ROLE,
    WEIGHTS_ROLE_COUNT
};

// The property that has each. A layer's "weights_name" goes by the same index.
extern const char *const WEIGHTS_BY_ROLE[WEIGHTS_ROLE_COUNT];

// One call that changed the network. The latest for a property is where its value is kept.
typedef struct Statement {
    enum {
        STATEMENT_SET,
        STATEMENT_ADD,  // `part` is the owner, `index` the type, and `value` the inputs
        STATEMENT_PARSE // `property` is the path, and `value` the bytes
    } kind;
    int part;
    const char *property;
    int index;
    thimble_trt_array value;
    int order; // its place in the journal
    bool are_weights;
    bool is_replaced;
} Statement;

struct NetworkPart {
    int id;
    const char *name;      // the default
    const LayerKind *kind; // NULL for a tensor and for the network
    LIST(Statement *) settings;

    // Of a layer.
    PartList inputs; // NULL where one is left out
    PartList outputs;
    NetworkPart *owner;
    PartList members;         // the layers that bound a loop or a conditional
    const thimble_node *node; // of a plugin
    enum {
        NOT_PARSED,
        PARSED_NODE,
        PARSED_CONSTANT
    } origin;
    int index; // of that in the model

    // Of a tensor.
    NetworkPart *producer;
    PartList readers;             // and those that once were
    const thimble_port *declared; // by the model
    bool is_output;
    bool is_shape;
};

// A property that could not be set.
typedef struct Refusal {
    int part;
    const char *property;
    int index;
    thimble_error error;
} Refusal;

typedef LIST(int64_t) IdList;

struct thimble_trt_network {
    Work *work;
    thimble_trt_network_options options;
    thimble_trt_batch batch;
    bool has_window; // so the first one has had its say about the batch
    PartList parts;  // by id
    IdList layers;
    IdList inputs;
    IdList outputs;
    LIST(Statement *) journal;
    LIST(Refusal) refusals;
    bool has_dynamic_ranges;
    bool has_plugins;

    thimble_graph *model; // that was parsed, or NULL
    const char *failed_node;

    struct Translation *draft; // gives the shapes; NULL until one is asked for
    int shapes_marked_at;      // the journal's length when `is_shape` was last found

    // What a question is answered from.
    IdList integers;
};

static inline bool is_layer_of(const NetworkPart *part, thimble_trt_layer_type type) {
    return part->kind && part->kind->type == type;
}

static inline bool is_network_input(const NetworkPart *tensor) {
    return is_layer_of(tensor->producer, THIMBLE_TRT_INPUT);
}

static inline int channel_axis_for(int rank) {
    return rank > 3 ? rank - 3 : 0;
}

// network.c
// Fails if there is none.
NetworkPart *find_part(const thimble_trt_network *network, int64_t id);
NetworkPart *find_network_tensor(const thimble_trt_network *network, int64_t id);
NetworkPart *append_layer(thimble_trt_network *network, const LayerKind *kind, int output_count);
void connect_layer_input(thimble_trt_network *network, NetworkPart *layer, int index,
                         NetworkPart *tensor);
void mark_network_output(thimble_trt_network *network, NetworkPart *tensor, bool is_output);
// Copies the value, unless it is weights or a model.
Statement *record_statement(thimble_trt_network *network, Statement statement);
// Fails with the first refusal that still holds.
void require_no_refusal(const thimble_trt_network *network, Work *work);

// properties.c
// NULL if the part has no such property.
const LayerProperty *find_property(const NetworkPart *part, const char *name);
// Whether only some type of layer has it.
bool is_layer_parameter(const LayerProperty *property);
// NULL unless it was set.
const Statement *find_setting(const NetworkPart *part, const char *property, int index);
const char *part_name(const NetworkPart *part);
// 0 unless it was set.
thimble_type asked_type(const NetworkPart *part, const char *property, int index);
// 0 unless it was set.
float range_magnitude(const NetworkPart *tensor);
// Without the batch axis, if that is implicit.
thimble_port declared_input(const NetworkPart *tensor);

// parsed.c
void parse_into_network(thimble_trt_network *network, const void *bytes, size_t size,
                        const char *path);
// Puts a model with other values in the place of the parsed one. `bytes` outlives the network.
void replace_parsed_model(thimble_trt_network *network, const void *bytes, size_t size,
                          const char *path);
// The value of a parsed node's "operation"; -1 if it has none.
int parsed_operation(const thimble_trt_network *network, const NetworkPart *layer);
// A bit for each of its inputs whose values decide a shape.
unsigned parsed_shape_inputs(const thimble_trt_network *network, const NetworkPart *layer);

// draft.c
// Without the batch axis, if that is implicit.
thimble_port describe_network_tensor(thimble_trt_network *network, const NetworkPart *tensor);
// What was worked out for the layer, and from it, no longer holds.
void forget_layer(thimble_trt_network *network, NetworkPart *layer);
void discard_draft(thimble_trt_network *network);

#endif
