#include "compat/tensorrt/network/model.h"

#include "base/element.h"
#include "compat/tensorrt/network/layer_call.h"

#include <string.h>

typedef struct Modelling {
    NetworkModel *model;
    thimble_trt_network *network;
    int max_batch_size;
    Translation *translation;
    PartList assertions;
} Modelling;

static NetworkPart *listed_part(const Modelling *modelling, IdList list, int index) {
    return modelling->network->parts.items[list.items[index]];
}

// ---- Inputs and outputs ----

// Whether nodes may come between an output and its layer, so that they get its name.
static bool is_finished_later(const Modelling *modelling, const NetworkPart *tensor) {
    return !is_network_input(tensor) &&
           (modelling->translation->max_batch > 1 || asked_type(tensor, "data_type", 0) ||
            (modelling->assertions.count > 0 &&
             tensor->id == modelling->network->outputs.items[0]));
}

static void keep_port_name(const Modelling *modelling, const NetworkPart *tensor) {
    Translation *translation = modelling->translation;
    Work *work = translation->work;
    const char *name = part_name(tensor);
    if (take_name(translation, name) != name) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "two of the network's inputs and outputs are called \"%s\"; rename one", name);
    }
    state_of_part(translation, tensor)->name = is_finished_later(modelling, tensor) ? NULL : name;
    thimble_trt_array is_shape;
    const Statement *location = find_setting(tensor, "location", 0);
    if (location && *(const int64_t *)location->value.data) {
        work_check(work, thimble_trt_network_get(modelling->network, tensor->id, "is_shape", 0,
                                                 &is_shape, work_error(work)));
        if (!*(const int64_t *)is_shape.data) {
            work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                      "\"%s\" cannot be on the host, as only a shape tensor can", name);
        }
    }
}

static GraphValue *in_asked_type(const LayerCall *call, const NetworkPart *tensor,
                                 GraphValue *value) {
    thimble_type type = asked_type(tensor, "data_type", 0);
    if (!type || is_network_input(tensor)) {
        return value;
    }
    if (type != THIMBLE_INT8 || !type_is_float(type_of_value(value))) {
        return with_integer(NODE(call, "Cast", value), "to", type);
    }
    if (range_magnitude(tensor) == 0) {
        layer_fail(call, "its output \"%s\" needs a dynamic range to be INT8", part_name(tensor));
    }
    GraphValue *scale = scalar_constant(call, THIMBLE_FLOAT32, range_magnitude(tensor) / INT8_MAX);
    return with_integer(NODE(call, "QuantizeLinear", value, scale), "output_dtype", type);
}

// An assertion has no output, so the network's first one passes through them all.
static GraphValue *after_assertions(const Modelling *modelling, GraphValue *value) {
    for (int i = 0; i < modelling->assertions.count; i++) {
        const NetworkPart *layer = modelling->assertions.items[i];
        const LayerCall call = layer_call(modelling->translation, layer);
        add_to_graph(value);
        value =
            NODE(&call, "Assert", value, value_of_tensor(call.translation, layer->inputs.items[0]));
        with_text(in_domain(value, "thimble", 1), "message", layer_text(&call, "message"));
    }
    return value;
}

static void add_output(const Modelling *modelling, int index) {
    Translation *translation = modelling->translation;
    const NetworkPart *tensor = listed_part(modelling, modelling->network->outputs, index);
    const LayerCall call = layer_call(translation, tensor->producer);
    GraphValue *value = with_whole_batch(&call, value_of_tensor(translation, tensor));
    value = in_asked_type(&call, tensor, value);
    value = index == 0 && !is_network_input(tensor) ? after_assertions(modelling, value) : value;
    thimble_port port = tensor->declared ? *tensor->declared : (thimble_port){0};
    port.name = part_name(tensor);
    port.type = tensor->declared ? THIMBLE_FLOAT32 : 0; // only the names of its axes count
    if (value->name && strcmp(value->name, port.name) != 0) {
        value = NODE(&call, "Identity", value);
    }
    value->name = port.name;
    add_to_graph(value);
    work_check(translation->work,
               thimble_graph_add_output(translation->graph, &port, work_error(translation->work)));
}

// ---- The whole ----

// In the order in which they were added, which tends to keep few tensors alive.
static void translate_needed_layers(const Modelling *modelling) {
    Translation *translation = modelling->translation;
    const thimble_trt_network *network = modelling->network;
    PartList roots = {0};
    for (int i = 0; i < network->inputs.count; i++) {
        translate_layer(translation, listed_part(modelling, network->inputs, i)->producer);
    }
    for (int i = 0; i < network->outputs.count; i++) {
        LIST_PUSH(translation->work, roots, listed_part(modelling, network->outputs, i)->producer);
    }
    for (int i = 0; i < modelling->assertions.count; i++) {
        LIST_PUSH(translation->work, roots, modelling->assertions.items[i]);
    }
    find_enclosures(translation, layers_in_order(translation, roots));
    roots.count = 0;
    for (int i = 0; i < network->layers.count; i++) {
        NetworkPart *layer = listed_part(modelling, network->layers, i);
        if (state_of_part(translation, layer)->visit == translation->visit) {
            LIST_PUSH(translation->work, roots, layer);
        }
    }
    translate_open_layers(translation, roots);
}

static void destroy_builder(void *builder) {
    thimble_builder_destroy(builder);
}

static void create_builder(const Modelling *modelling) {
    NetworkModel *model = modelling->model;
    Work *work = model->work;
    work_check(work, thimble_builder_create_from_graph(modelling->translation->graph,
                                                       &model->builder, work_error(work)));
    work_defer(work, destroy_builder, model->builder);
    for (int i = 0; i < modelling->network->inputs.count; i++) {
        const NetworkPart *input = listed_part(modelling, modelling->network->inputs, i);
        thimble_type type = asked_type(input, "data_type", 0);
        if (type && input->declared) {
            work_check(work, thimble_builder_set_input_type(model->builder, part_name(input), type,
                                                            work_error(work)));
        }
    }
}

static void make_model(void *argument) {
    Modelling *modelling = argument;
    const thimble_trt_network *network = modelling->network;
    Work *work = modelling->model->work;
    require_no_refusal(network, work);
    if (network->outputs.count == 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "%s",
                  network->layers.count
                      ? "the network has no outputs; mark one"
                      : "the network is empty; add layers, or parse an ONNX model into it");
    }
    Translation *translation = modelling->translation = start_translation(work, network);
    if (modelling->max_batch_size > 1 && network->batch != THIMBLE_TRT_EXPLICIT_BATCH) {
        translation->batch_axes = 1;
        translation->max_batch = modelling->max_batch_size;
    }
    modelling->model->max_batch = translation->batch_axes ? translation->max_batch : 0;
    for (int i = 0; i < network->layers.count; i++) {
        NetworkPart *layer = listed_part(modelling, network->layers, i);
        if (is_layer_of(layer, THIMBLE_TRT_ASSERTION)) {
            LIST_PUSH(work, modelling->assertions, layer);
        }
    }
    for (int i = 0; i < network->inputs.count; i++) {
        keep_port_name(modelling, listed_part(modelling, network->inputs, i));
    }
    for (int i = 0; i < network->outputs.count; i++) {
        const NetworkPart *output = listed_part(modelling, network->outputs, i);
        if (!is_network_input(output)) {
            keep_port_name(modelling, output);
        }
    }
    translate_needed_layers(modelling);
    for (int i = 0; i < network->outputs.count; i++) {
        add_output(modelling, i);
    }
    create_builder(modelling);
}

thimble_status network_model_open(NetworkModel *model, thimble_trt_network *network,
                                  int max_batch_size, thimble_error *error) {
    discard_draft(network); // the build needs the memory more
    *model = (NetworkModel){work_create(NULL)};
    if (!model->work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    return work_run(model->work, make_model, &(Modelling){model, network, max_batch_size}, error);
}

void network_model_close(NetworkModel *model) {
    work_destroy(model->work);
    *model = (NetworkModel){0};
}
