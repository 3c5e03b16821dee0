// One layer while it is translated, and the vocabulary that layers are written in.
//
// A node joins the graph only when its value is described or finished. Until then it can be given
// attributes, and the last of a layer's nodes can take the name of the layer's output.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_LAYER_CALL_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_LAYER_CALL_H

#include "compat/tensorrt/network/translation.h"

enum {
    LAYER_OPSET = 22
};

struct LayerCall {
    Translation *translation;
    const NetworkPart *layer;
    int batch_axes;      // so that an axis of the layer's, plus this, is one of the graph's
    GraphValue **inputs; // NULL where one is left out
    int input_count;
    GraphValue **outputs;
    thimble_precision precision;
};

struct GraphValue {
    Translation *translation;
    thimble_graph *graph;
    const char *name;          // NULL until it is chosen
    const char *wish;          // for that
    struct PendingNode *maker; // NULL for an input
    const thimble_port *port;  // NULL until it is asked for
};

// Sizes or axes. There is room for padding before and after each axis.
typedef struct Numbers {
    int count;
    int64_t at[2 * THIMBLE_MAX_RANK];
} Numbers;

#define NUMBERS(...) ((Numbers){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

Numbers dims_of_shape(const thimble_shape *shape);
Numbers repeated_number(int64_t value, int count);
Numbers numbers_between(int first, int end);
// What does not fit is dropped; it would be refused as a shape anyway.
Numbers joined_numbers(Numbers a, Numbers b);

// ---- The layer ----

// With no inputs yet.
LayerCall layer_call(Translation *translation, const NetworkPart *layer);
_Noreturn void layer_fail(const LayerCall *call, const char *format, ...) PRINTF_LIKE(2);
// NULL if it is left out.
GraphValue *layer_input(const LayerCall *call, int index);
// Of the first input, without the batch axis if that is implicit.
int layer_rank(const LayerCall *call);

// These give a property's value, or its default.
int64_t layer_integer(const LayerCall *call, const char *property);
double layer_real(const LayerCall *call, const char *property);
const char *layer_text(const LayerCall *call, const char *property);
// The default has `count` values, and so must a given one, unless that is THIMBLE_UNKNOWN.
Numbers layer_numbers(const LayerCall *call, const char *property, int count);
// The graph's axis for one of the first input's, which may count from the end.
int layer_axis(const LayerCall *call, const char *property);
// The graph's axes for a bit mask.
Numbers layer_axes(const LayerCall *call, const char *property);
// A constant of this shape, in which one size may be -1. NULL if there are no weights.
GraphValue *layer_weights(const LayerCall *call, const char *property, int index, Numbers shape);

// ---- Nodes ----

#define VALUES(...) (GraphValue *[]){__VA_ARGS__}, (int)COUNT_OF(((GraphValue *[]){__VA_ARGS__}))
// Returns the node's first output. An input of NULL is left out.
#define NODE(call, op_type, ...) node_over((call), (op_type), VALUES(__VA_ARGS__))

GraphValue *node_over(const LayerCall *call, const char *op_type, GraphValue *const *inputs,
                      int count);
// One more output of the node that `value` comes from.
GraphValue *another_output(GraphValue *value);
// These change that node, and return `value`.
GraphValue *with_attribute(GraphValue *value, thimble_attribute attribute);
GraphValue *with_integer(GraphValue *value, const char *name, int64_t integer);
GraphValue *with_numbers(GraphValue *value, const char *name, Numbers numbers);
GraphValue *with_real(GraphValue *value, const char *name, double real);
GraphValue *with_text(GraphValue *value, const char *name, const char *text);
GraphValue *in_domain(GraphValue *value, const char *domain, int opset);

// These three are for the call's own inputs and outputs: a plugin's node, and what was parsed.
GraphValue *node_like(LayerCall *call, const thimble_node *node);
GraphValue *copy_of_node(LayerCall *call);
GraphValue *copy_of_constant(const LayerCall *call);
// The data is not copied.
GraphValue *constant_over(const LayerCall *call, const char *role, thimble_type type, Numbers shape,
                          const void *data);
// An input of the current graph. The port's name has been taken for it.
GraphValue *graph_input_for(const LayerCall *call, const thimble_port *port);

// Returns its name there.
const char *add_to_graph(GraphValue *value);
const thimble_port *port_of_value(GraphValue *value);
// Adds it too, with the tensor's dynamic range if that has one.
void give_range(const LayerCall *call, GraphValue *value, const NetworkPart *tensor);

// ---- Common steps (formulas.c) ----

int rank_of_value(GraphValue *value);
thimble_type type_of_value(GraphValue *value);
// THIMBLE_UNKNOWN if it is dynamic.
int64_t dim_of_value(GraphValue *value, int axis);

GraphValue *vector_constant(const LayerCall *call, Numbers numbers);
GraphValue *scalar_constant(const LayerCall *call, thimble_type type, double number);
// A vector of int64.
GraphValue *sizes_between(const LayerCall *call, GraphValue *value, int first, int end);
GraphValue *concatenate(const LayerCall *call, int axis, GraphValue *const *parts, int count);

// NULL gives NULL.
GraphValue *cast_value(const LayerCall *call, GraphValue *value, thimble_type type);
// Casts them to the widest of their types, as TensorRT mixes them. Some may be NULL.
void unify_types(const LayerCall *call, GraphValue **values, int count);
GraphValue *reshape_value(const LayerCall *call, GraphValue *value, Numbers shape);
// These three do nothing where there is nothing to do.
GraphValue *transpose_value(const LayerCall *call, GraphValue *value, Numbers order);
GraphValue *squeeze_value(const LayerCall *call, GraphValue *value, Numbers axes);
GraphValue *unsqueeze_value(const LayerCall *call, GraphValue *value, Numbers axes);
// The order that moves one axis of `rank`.
Numbers order_moving(int rank, int from, int to);
// Repeats what does not depend on an implicit batch along that.
GraphValue *with_whole_batch(const LayerCall *call, GraphValue *value);

#endif
