// What a model says about itself. A build needs none of it, and it may hold a whole vocabulary, so
// it is read apart from the graph.
#include "builder/onnx/model.h"

#include <thimble/graph.h>

// Field numbers, by message.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC_STRING = 6,
    MODEL_GRAPH = 7,
    MODEL_PROPERTY = 14,

    GRAPH_NAME = 2,
    GRAPH_DOC_STRING = 10,

    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

thimble_property parse_property(Message message) {
    thimble_property property = {"", ""};
    for (Field field; message_next(&message, &field);) {
        if (field.number == ENTRY_KEY) {
            property.key = field_text(&field);
        } else if (field.number == ENTRY_VALUE) {
            property.value = field_text(&field);
        }
    }
    return property;
}

static void parse_graph_texts(Message message, thimble_metadata *metadata) {
    for (Field field; message_next(&message, &field);) {
        if (field.number == GRAPH_NAME) {
            metadata->graph_name = field_text(&field);
        } else if (field.number == GRAPH_DOC_STRING) {
            metadata->graph_doc_string = field_text(&field);
        }
    }
}

const thimble_metadata *parse_metadata(OnnxModel *model) {
    Work *work = model->reader.work;
    thimble_metadata *metadata = WORK_NEW(work, thimble_metadata, 1);
    *metadata = (thimble_metadata){0, "", "", "", 0, "", "", ""};
    LIST(thimble_property) properties = {0};
    Message message = message_of_file(&model->reader);
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case MODEL_IR_VERSION:
            metadata->ir_version = field_integer(&field);
            break;
        case MODEL_PRODUCER_NAME:
            metadata->producer_name = field_text(&field);
            break;
        case MODEL_PRODUCER_VERSION:
            metadata->producer_version = field_text(&field);
            break;
        case MODEL_DOMAIN:
            metadata->domain = field_text(&field);
            break;
        case MODEL_VERSION:
            metadata->model_version = field_integer(&field);
            break;
        case MODEL_DOC_STRING:
            metadata->doc_string = field_text(&field);
            break;
        case MODEL_GRAPH:
            parse_graph_texts(field_message(&field), metadata);
            break;
        case MODEL_PROPERTY:
            LIST_PUSH(work, properties, parse_property(field_message(&field)));
            break;
        default:
            break;
        }
    }
    metadata->property_count = properties.count;
    metadata->properties = properties.items;
    metadata->opset_count = model->opsets.count;
    metadata->opsets = model->opsets.items;
    return metadata;
}
