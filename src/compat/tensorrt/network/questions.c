// Reading a part's properties: as they were set, by default, or as they follow from the network.
#include "base/element.h"
#include "base/options.h"
#include "base/shape.h"
#include "compat/tensorrt/network/network.h"

#include <string.h>

enum {
    MOST_SHAPE_VALUES = 64
};

typedef struct Question {
    thimble_trt_network *network;
    int id;
    const char *name;
    int index;
    thimble_trt_array *answer;
    NetworkPart *part;
} Question;

static bool asks_for(const Question *question, const char *property) {
    return strcmp(question->name, property) == 0;
}

static thimble_trt_array list_of(IdList list) {
    return (thimble_trt_array){THIMBLE_INT64, list.count, list.items};
}

static thimble_trt_array integers_of(thimble_trt_network *network, const int64_t *values,
                                     int count) {
    network->integers.count = 0;
    for (int i = 0; i < count; i++) {
        LIST_PUSH(network->work, network->integers, values[i]);
    }
    return (thimble_trt_array){THIMBLE_INT64, count, network->integers.items};
}

static thimble_trt_array integer_of(thimble_trt_network *network, int64_t value) {
    return integers_of(network, &value, 1);
}

static thimble_trt_array ids_of(thimble_trt_network *network, PartList parts) {
    network->integers.count = 0;
    for (int i = 0; i < parts.count; i++) {
        LIST_PUSH(network->work, network->integers, parts.items[i] ? parts.items[i]->id : 0);
    }
    return list_of(network->integers);
}

static thimble_trt_array text_of(const char *text) {
    return (thimble_trt_array){THIMBLE_UINT8, text ? (int64_t)strlen(text) : 0, text ? text : ""};
}

// ---- Tensors ----

static void mark_as_shape(Work *work, PartList *pending, NetworkPart *tensor) {
    if (tensor && !tensor->is_shape) {
        tensor->is_shape = true;
        LIST_PUSH(work, *pending, tensor);
    }
}

static void mark_shape_tensors(thimble_trt_network *network) {
    PartList pending = {0};
    for (int i = 0; i < network->parts.count; i++) {
        network->parts.items[i]->is_shape = false;
    }
    for (int i = 0; i < network->layers.count; i++) {
        const NetworkPart *layer = network->parts.items[network->layers.items[i]];
        unsigned places = layer->origin == PARSED_NODE ? parsed_shape_inputs(network, layer)
                                                       : layer->kind->shape_inputs;
        for (int k = 0; k < layer->inputs.count && places >> k; k++) {
            mark_as_shape(network->work, &pending, places >> k & 1 ? layer->inputs.items[k] : NULL);
        }
    }
    while (pending.count > 0) {
        const NetworkPart *layer = pending.items[--pending.count]->producer;
        for (int k = 0; k < layer->inputs.count && !is_layer_of(layer, THIMBLE_TRT_SHAPE); k++) {
            mark_as_shape(network->work, &pending, layer->inputs.items[k]);
        }
    }
    network->shapes_marked_at = network->journal.count;
}

static bool is_shape_tensor(thimble_trt_network *network, const NetworkPart *tensor) {
    const thimble_port port = describe_network_tensor(network, tensor);
    int64_t count = shape_elements(&port.shape);
    if (type_is_float(port.type) || count == THIMBLE_UNKNOWN || count > MOST_SHAPE_VALUES) {
        return false;
    }
    if (network->shapes_marked_at != network->journal.count) {
        mark_shape_tensors(network);
    }
    return tensor->is_shape;
}

static bool answer_for_tensor(const Question *question) {
    thimble_trt_network *network = question->network;
    const NetworkPart *tensor = question->part;
    thimble_trt_array *answer = question->answer;
    if (asks_for(question, "shape")) {
        const thimble_shape shape = describe_network_tensor(network, tensor).shape;
        *answer = integers_of(network, shape.dims, shape.rank);
    } else if (asks_for(question, "data_type")) {
        thimble_type type = asked_type(tensor, "data_type", 0);
        type = type ? type : describe_network_tensor(network, tensor).type;
        if (type) { // a model need not declare an output's
            work_check(network->work,
                       thimble_trt_check_type(part_name(tensor), type, work_error(network->work)));
        }
        *answer = integer_of(network, type ? thimble_trt_data_type(type) : 0);
    } else if (asks_for(question, "dimension_name") && is_network_input(tensor) &&
               question->index < THIMBLE_MAX_RANK) {
        *answer = text_of(declared_input(tensor).dim_names[question->index]);
    } else if (asks_for(question, "is_input")) {
        *answer = integer_of(network, is_network_input(tensor));
    } else if (asks_for(question, "is_output")) {
        *answer = integer_of(network, tensor->is_output);
    } else if (asks_for(question, "is_shape")) {
        *answer = integer_of(network, is_shape_tensor(network, tensor));
    } else {
        return false;
    }
    return true;
}

// ---- Layers and the network ----

static bool answer_for_layer(const Question *question) {
    thimble_trt_network *network = question->network;
    const NetworkPart *layer = question->part;
    thimble_trt_array *answer = question->answer;
    int index = question->index;
    if (asks_for(question, "inputs")) {
        *answer = ids_of(network, layer->inputs);
    } else if (asks_for(question, "outputs")) {
        *answer = ids_of(network, layer->outputs);
    } else if (asks_for(question, "input")) {
        const NetworkPart *input = index < layer->inputs.count ? layer->inputs.items[index] : NULL;
        *answer = integer_of(network, input ? input->id : 0);
    } else if (asks_for(question, "owner")) {
        *answer = integer_of(network, layer->owner ? layer->owner->id : 0);
    } else if (asks_for(question, "operation") && parsed_operation(network, layer) >= 0) {
        *answer = integer_of(network, parsed_operation(network, layer));
    } else if (asks_for(question, "shape") && layer->origin &&
               is_layer_of(layer, THIMBLE_TRT_CONSTANT)) {
        const thimble_shape shape = describe_network_tensor(network, layer->outputs.items[0]).shape;
        *answer = integers_of(network, shape.dims, shape.rank);
    } else {
        return false;
    }
    return true;
}

static bool answer_for_network(const Question *question) {
    thimble_trt_network *network = question->network;
    thimble_trt_array *answer = question->answer;
    if (asks_for(question, "layers")) {
        *answer = list_of(network->layers);
    } else if (asks_for(question, "inputs")) {
        *answer = list_of(network->inputs);
    } else if (asks_for(question, "outputs")) {
        *answer = list_of(network->outputs);
    } else if (asks_for(question, "has_implicit_batch")) {
        *answer = integer_of(network, network->batch == THIMBLE_TRT_IMPLICIT_BATCH);
    } else if (asks_for(question, "has_dynamic_ranges")) {
        *answer = integer_of(network, network->has_dynamic_ranges);
    } else if (asks_for(question, "failed_node")) {
        *answer = text_of(network->failed_node);
    } else {
        return false;
    }
    return true;
}

static int64_t default_channel_axis(thimble_trt_network *network, const NetworkPart *layer) {
    const NetworkPart *input = layer->inputs.count > 0 ? layer->inputs.items[0] : NULL;
    return channel_axis_for(input ? describe_network_tensor(network, input).shape.rank : 0);
}

static thimble_trt_array default_of(const Question *question, const LayerProperty *property) {
    thimble_trt_network *network = question->network;
    const Statement *window = find_setting(question->part, "window", 0);
    int64_t values[THIMBLE_MAX_RANK];
    switch (property->kind) {
    case PROPERTY_CHANNEL_AXIS:
        return integer_of(network, default_channel_axis(network, question->part));
    case PROPERTY_CHANNEL_MASK:
        return integer_of(network, (int64_t)1 << default_channel_axis(network, question->part));
    case PROPERTY_REAL:
        return (thimble_trt_array){THIMBLE_FLOAT64, 1, &property->fallback};
    case PROPERTY_REALS:
        return (thimble_trt_array){THIMBLE_FLOAT64};
    case PROPERTY_TEXT:
        return text_of(NULL);
    case PROPERTY_WEIGHTS:
        return (thimble_trt_array){THIMBLE_FLOAT32};
    case PROPERTY_DIMS:
    case PROPERTY_WINDOW:
        return integers_of(network, NULL, THIMBLE_UNKNOWN);
    case PROPERTY_PERMUTATION:
    case PROPERTY_PER_AXIS:
    case PROPERTY_PADDING:
        for (int axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
            values[axis] =
                property->kind == PROPERTY_PERMUTATION ? axis : (int64_t)property->fallback;
        }
        return integers_of(network, values, window ? (int)window->value.count : THIMBLE_MAX_RANK);
    default:
        return integer_of(network, (int64_t)property->fallback);
    }
}

static void answer(void *argument) {
    Question *question = argument;
    thimble_trt_network *network = question->network;
    const NetworkPart *part = question->part = find_part(network, question->id);
    if (asks_for(question, "name")) {
        *question->answer = text_of(part_name(part));
        return;
    }
    if (asks_for(question, "type")) {
        *question->answer = integer_of(network, part->kind ? (int64_t)part->kind->type : -1);
        return;
    }
    bool (*answer_for)(const Question *) = part->kind ? answer_for_layer : answer_for_network;
    answer_for = part->producer ? answer_for_tensor : answer_for;
    if (question->index >= 0 && answer_for(question)) {
        return;
    }
    const LayerProperty *property = find_property(part, question->name);
    if (!property || question->index < 0) {
        work_fail(network->work, THIMBLE_ERROR_ARGUMENT, "\"%s\" has no such %s", part_name(part),
                  question->name);
    }
    const Statement *setting = find_setting(
        part, property->kind == PROPERTY_PADDING ? "pre_padding" : property->name, question->index);
    if (!setting && part->origin && is_layer_parameter(property)) {
        work_fail(network->work, THIMBLE_ERROR_UNSUPPORTED,
                  "the %s of \"%s\" is in the ONNX model, and can be read only there",
                  question->name, part_name(part));
    }
    *question->answer = setting ? setting->value : default_of(question, property);
}

thimble_status thimble_trt_network_get(thimble_trt_network *network, int part, const char *property,
                                       int index, thimble_trt_array *value, thimble_error *error) {
    CHECK_NOT_NULL(value, error);
    *value = (thimble_trt_array){0};
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(property, error);
    return work_run(network->work, answer, &(Question){network, part, property, index, value},
                    error);
}
