// A plugin's outputs, and the types that it will work in.
#include "compat/tensorrt/running/plugins/plugin.h"

#include <thimble/trt_runtime.h>

enum {
    // A plugin may refuse only at its last port, after each choice for those before it.
    MOST_QUESTIONS = 4096
};

typedef struct TypeSearch {
    thimble_trt_object *object;
    thimble_trt_ports ports;
    thimble_plugin_range items[TRT_MAX_PORTS];
    thimble_type natural[TRT_MAX_PORTS]; // the model's inputs, and the outputs that those give
    int places[TRT_MAX_PORTS];           // among the node's inputs and outputs
    bool prefers_half;
    int questions;
} TypeSearch;

static thimble_type other_type(thimble_type type) {
    switch (type) {
    case THIMBLE_FLOAT32:
        return THIMBLE_FLOAT16;
    case THIMBLE_FLOAT16:
    case THIMBLE_BFLOAT16:
    case THIMBLE_FLOAT64:
        return THIMBLE_FLOAT32;
    case THIMBLE_INT32:
        return THIMBLE_INT64;
    case THIMBLE_INT8:
    case THIMBLE_UINT8:
    case THIMBLE_BOOL:
        return 0;
    default:
        return THIMBLE_INT32;
    }
}

static bool choose_from(TypeSearch *search, int port) {
    thimble_trt_object *object = search->object;
    int inputs = search->ports.input_count;
    if (port == inputs + search->ports.output_count) {
        return true;
    }
    if (port == inputs && object->find_types(object, &search->ports, search->natural + inputs)) {
        return false;
    }
    thimble_type own = search->natural[port];
    bool halves = search->prefers_half && own == THIMBLE_FLOAT32 && port < inputs;
    const thimble_type choices[] = {halves ? other_type(own) : own, halves ? own : other_type(own)};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        search->items[port].type = choices[i];
        if (thimble_trt_data_type(choices[i]) >= 0 && search->questions++ < MOST_QUESTIONS &&
            object->supports(object, &search->ports, port) && choose_from(search, port + 1)) {
            return true;
        }
    }
    return false;
}

static void add_port(TypeSearch *search, thimble_plugin_node *node, const thimble_plugin_port *port,
                     int index, int place) {
    thimble_shape shape = {port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
        node->is_fixed(node, port->dims[axis], &shape.dims[axis]);
    }
    // The plugin knows only TensorRT's types.
    thimble_type type = thimble_trt_data_type(port->type) < 0 ? other_type(port->type) : port->type;
    search->items[index] = (thimble_plugin_range){type, {shape, shape, shape}};
    search->natural[index] = type;
    search->places[index] = place;
}

static thimble_status choose_types(const thimble_trt_plugin *plugin, thimble_plugin_node *node,
                                   thimble_error *error) {
    TypeSearch search = {plugin->object, .prefers_half = node->prefers_half};
    int inputs = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (trt_is_tensor_input(plugin, i, node->inputs[i].type)) {
            add_port(&search, node, &node->inputs[i], inputs++, i);
        }
    }
    search.ports = (thimble_trt_ports){inputs, node->output_count, search.items};
    thimble_type types[THIMBLE_PLUGIN_MAX_OUTPUTS];
    TRY(trt_check_reason(plugin->object->find_types(plugin->object, &search.ports, types), error));
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i].type = types[i];
        add_port(&search, node, &node->outputs[i], inputs + i, node->input_count + i);
    }
    bool is_found = choose_from(&search, 0);
    if (!is_found && search.prefers_half) {
        search.prefers_half = false;
        search.questions = 0;
        is_found = choose_from(&search, 0);
    }
    if (!is_found) {
        return FAIL(
            error, THIMBLE_ERROR_UNSUPPORTED,
            "it supports none of the types that its tensors can have, in the format kLINEAR");
    }
    for (int i = 0; i < inputs + node->output_count; i++) {
        node->use_type(node, search.places[i], search.items[i].type);
    }
    return THIMBLE_OK;
}

static thimble_status read_values(thimble_plugin_node *node, int input, thimble_plugin_port *values,
                                  thimble_error *error) {
    const thimble_plugin_port *port = &node->inputs[input];
    int64_t count = 1;
    if (port->rank > 1 || (port->rank == 1 && !node->is_fixed(node, port->dims[0], &count)) ||
        count > THIMBLE_MAX_RANK) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "its shape input %d must be a scalar, or a list of at most %d", input,
                    THIMBLE_MAX_RANK);
    }
    *values = (thimble_plugin_port){port->type, (int)count};
    for (int i = 0; i < values->rank; i++) {
        values->dims[i] = node->element(node, input, i);
    }
    return THIMBLE_OK;
}

thimble_status trt_describe(const thimble_trt_plugin *plugin, thimble_plugin_node *node,
                            thimble_error *error) {
    thimble_trt_object *object = plugin->object;
    if (object->output_count != node->output_count) {
        return FAIL(error, THIMBLE_ERROR_MODEL, "it has %d outputs, and the plugin %d",
                    node->output_count, object->output_count);
    }
    thimble_plugin_port inputs[THIMBLE_PLUGIN_MAX_INPUTS];
    int tensors = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (trt_is_tensor_input(plugin, i, node->inputs[i].type)) {
            inputs[tensors++] = node->inputs[i];
        }
    }
    int shapes = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i].type && !trt_is_tensor_input(plugin, i, node->inputs[i].type)) {
            TRY(read_values(node, i, &inputs[tensors + shapes++], error));
        }
    }
    TRY(trt_check_reason(object->find_shapes(object, node, inputs, tensors, shapes), error));
    return choose_types(plugin, node, error);
}
