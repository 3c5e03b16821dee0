// Nodes and constants on their way into the graph.
#include "compat/tensorrt/network/layer_call.h"

#include <string.h>

typedef LIST(GraphValue *) GraphValueList;

typedef struct PendingNode {
    thimble_node node;
    LIST(thimble_attribute) attributes;
    GraphValueList inputs;
    GraphValueList outputs;     // NULL where one is left out
    const NetworkPart *parsed;  // if it is a copy of that
    const thimble_tensor *data; // if it is a constant
    bool is_added;
} PendingNode;

static GraphValue *add_output(GraphValue like) {
    Work *work = like.translation->work;
    GraphValue *value = WORK_NEW(work, GraphValue, 1);
    *value = (GraphValue){like.translation, like.graph, .wish = like.wish, .maker = like.maker};
    LIST_PUSH(work, like.maker->outputs, value);
    return value;
}

GraphValue *node_over(const LayerCall *call, const char *op_type, GraphValue *const *inputs,
                      int count) {
    Translation *translation = call->translation;
    PendingNode *node = WORK_NEW(translation->work, PendingNode, 1);
    node->node = (thimble_node){op_type, .name = part_name(call->layer), .opset = LAYER_OPSET,
                                .precision = call->precision};
    for (int i = 0; i < count; i++) {
        LIST_PUSH(translation->work, node->inputs, inputs[i]);
    }
    const char *wish = work_format(translation->work, "%s/%s", node->node.name, op_type);
    return add_output((GraphValue){translation, translation->graph, .wish = wish, .maker = node});
}

GraphValue *another_output(GraphValue *value) {
    return add_output(*value);
}

GraphValue *with_attribute(GraphValue *value, thimble_attribute attribute) {
    LIST_PUSH(value->translation->work, value->maker->attributes, attribute);
    return value;
}

GraphValue *with_integer(GraphValue *value, const char *name, int64_t integer) {
    return with_attribute(value,
                          (thimble_attribute){name, THIMBLE_ATTRIBUTE_INT, .integer = integer});
}

GraphValue *with_numbers(GraphValue *value, const char *name, Numbers numbers) {
    Numbers *kept = WORK_NEW(value->translation->work, Numbers, 1);
    *kept = numbers;
    return with_attribute(value, (thimble_attribute){name, THIMBLE_ATTRIBUTE_INTS,
                                                     .count = kept->count, .integers = kept->at});
}

GraphValue *with_real(GraphValue *value, const char *name, double real) {
    return with_attribute(value, (thimble_attribute){name, THIMBLE_ATTRIBUTE_FLOAT, (float)real});
}

GraphValue *with_text(GraphValue *value, const char *name, const char *text) {
    return with_attribute(value,
                          (thimble_attribute){name, THIMBLE_ATTRIBUTE_STRING, .string = text});
}

GraphValue *in_domain(GraphValue *value, const char *domain, int opset) {
    value->maker->node.domain = domain;
    value->maker->node.opset = opset;
    return value;
}

// ---- Whole layers ----

GraphValue *node_like(LayerCall *call, const thimble_node *node) {
    GraphValue *first = node_over(call, node->op_type, call->inputs, call->input_count);
    PendingNode *pending = first->maker;
    pending->node = *node;
    pending->node.name = part_name(call->layer);
    pending->node.precision = call->precision;
    for (int i = 0; i < node->attribute_count; i++) {
        with_attribute(first, node->attributes[i]);
    }
    pending->outputs.count = 0;
    for (int i = 0, next = 0; i < node->output_count; i++) {
        if (call->layer->origin && !node->outputs[i][0]) {
            LIST_PUSH(call->translation->work, pending->outputs, NULL);
        } else {
            call->outputs[next++] = another_output(first);
        }
    }
    return call->outputs[0];
}

GraphValue *copy_of_node(LayerCall *call) {
    thimble_node node;
    thimble_graph_node(call->translation->network->model, call->layer->index, &node);
    // The program may have given a captured tensor a name that the subgraph uses for another.
    for (int i = node.input_count; i < call->input_count; i++) {
        call->inputs[i] = NODE(call, "Identity", call->inputs[i]);
    }
    GraphValue *first = node_like(call, &node);
    first->maker->parsed = call->layer;
    return first;
}

GraphValue *copy_of_constant(const LayerCall *call) {
    GraphValue *value = node_over(call, "weights", NULL, 0);
    value->maker->parsed = call->layer;
    return value;
}

static thimble_shape shape_of_dims(const LayerCall *call, Numbers dims) {
    if (dims.count > THIMBLE_MAX_RANK) {
        layer_fail(call, "it needs more than %d axes", THIMBLE_MAX_RANK);
    }
    thimble_shape shape = {dims.count};
    memcpy(shape.dims, dims.at, sizeof shape.dims);
    return shape;
}

GraphValue *constant_over(const LayerCall *call, const char *role, thimble_type type, Numbers shape,
                          const void *data) {
    Work *work = call->translation->work;
    GraphValue *value = node_over(call, role, NULL, 0);
    thimble_tensor *tensor = WORK_NEW(work, thimble_tensor, 1);
    *tensor = (thimble_tensor){type, shape_of_dims(call, shape), THIMBLE_HOST, data};
    value->maker->data = tensor;
    thimble_port *port = WORK_NEW(work, thimble_port, 1);
    *port = (thimble_port){role, type, tensor->shape};
    value->port = port;
    return value;
}

GraphValue *graph_input_for(const LayerCall *call, const thimble_port *port) {
    Translation *translation = call->translation;
    Work *work = translation->work;
    work_check(work, thimble_graph_add_input(translation->graph, port, work_error(work)));
    GraphValue *value = WORK_NEW(work, GraphValue, 1);
    *value = (GraphValue){translation, translation->graph, port->name};
    return value;
}

// ---- Into the graph ----

static thimble_status add_node(thimble_graph *graph, PendingNode *pending, Work *work) {
    const char **inputs = WORK_NEW(work, const char *, (size_t)pending->inputs.count);
    const char **outputs = WORK_NEW(work, const char *, (size_t)pending->outputs.count);
    for (int i = 0; i < pending->inputs.count; i++) {
        inputs[i] = pending->inputs.items[i] ? add_to_graph(pending->inputs.items[i]) : "";
    }
    for (int i = 0; i < pending->outputs.count; i++) {
        GraphValue *output = pending->outputs.items[i];
        if (output && !output->name) {
            output->name = take_name(output->translation, output->wish);
        }
        outputs[i] = output ? output->name : "";
    }
    thimble_error *error = work_error(work);
    if (pending->data) {
        return thimble_graph_borrow_constant(graph, outputs[0], pending->data, error);
    }
    if (pending->parsed && pending->parsed->origin == PARSED_CONSTANT) {
        return thimble_graph_copy_constant(graph, pending->parsed->index, outputs[0], error);
    }
    thimble_node node = pending->node;
    node.input_count = pending->inputs.count;
    node.inputs = inputs;
    node.output_count = pending->outputs.count;
    node.outputs = outputs;
    node.attribute_count = pending->attributes.count;
    node.attributes = pending->attributes.items;
    return pending->parsed ? thimble_graph_copy_node(graph, pending->parsed->index, &node, error)
                           : thimble_graph_add_node(graph, &node, error);
}

const char *add_to_graph(GraphValue *value) {
    if (value->maker && !value->maker->is_added) {
        Work *work = value->translation->work;
        work_check(work, add_node(value->graph, value->maker, work));
        value->maker->is_added = true;
    }
    return value->name;
}

const thimble_port *port_of_value(GraphValue *value) {
    if (!value->port) {
        Work *work = value->translation->work;
        const char *name = add_to_graph(value);
        thimble_port *port = WORK_NEW(work, thimble_port, 1);
        work_check(work, thimble_graph_describe(value->graph, name, port, work_error(work)));
        value->port = port;
    }
    return value->port;
}

void give_range(const LayerCall *call, GraphValue *value, const NetworkPart *tensor) {
    Work *work = call->translation->work;
    const char *name = add_to_graph(value);
    float magnitude = range_magnitude(tensor);
    if (magnitude > 0) {
        work_check(work, thimble_graph_set_range(value->graph, name, magnitude, work_error(work)));
    }
}
