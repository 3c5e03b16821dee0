#include "onnx_writer.h"

#include <string.h>

// The numbers of onnx.proto's fields.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_VERSION = 2,
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OPERATOR = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_TYPE = 20,
    TENSOR_DIM = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_BYTES = 9,
    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_NAME = 2
};

// AttributeProto's number for each type, and the field that holds such a value.
static const struct {
    unsigned number;
    unsigned field;
} ATTRIBUTE_TYPES[] = {
    [ORT_OP_ATTR_FLOAT] = {1, 2},   [ORT_OP_ATTR_INT] = {2, 3},    [ORT_OP_ATTR_STRING] = {3, 4},
    [ORT_OP_ATTR_TENSOR] = {4, 5},  [ORT_OP_ATTR_FLOATS] = {6, 7}, [ORT_OP_ATTR_INTS] = {7, 8},
    [ORT_OP_ATTR_STRINGS] = {8, 9},
};

enum {
    WIRE_VARINT = 0,
    WIRE_LENGTH = 2,
    WIRE_FOUR_BYTES = 5,
    // A message's length is filled in afterwards, as a varint that is padded to this.
    LENGTH_BYTES = 6,
    IR_VERSION = 8,
    LARGE_WEIGHT_BYTES = 64 * 1024
};

typedef struct Writer {
    uint8_t *bytes; // NULL while it only counts
    size_t size;
    Weights weights;
} Writer;

// ---- Protobuf ----

// With no data, it skips.
static void put_raw(Writer *writer, const void *data, size_t size) {
    if (writer->bytes && data) {
        memcpy(writer->bytes + writer->size, data, size);
    }
    writer->size += size;
}

static void put_varint(Writer *writer, uint64_t value) {
    do {
        uint8_t byte = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
        put_raw(writer, &byte, 1);
        value >>= 7;
    } while (value);
}

static void put_number(Writer *writer, unsigned field, int64_t value) {
    put_varint(writer, field << 3 | WIRE_VARINT);
    put_varint(writer, (uint64_t)value);
}

static void put_bytes(Writer *writer, unsigned field, const void *data, size_t size) {
    put_varint(writer, field << 3 | WIRE_LENGTH);
    put_varint(writer, size);
    put_raw(writer, data, size);
}

static void put_text(Writer *writer, unsigned field, const char *text) {
    put_bytes(writer, field, text, strlen(text));
}

// Returns where its content starts.
static size_t open_message(Writer *writer, unsigned field) {
    put_varint(writer, field << 3 | WIRE_LENGTH);
    put_raw(writer, NULL, LENGTH_BYTES);
    return writer->size;
}

static void close_message(Writer *writer, size_t start) {
    uint64_t length = writer->size - start;
    for (size_t i = 0; writer->bytes && i < LENGTH_BYTES; i++) {
        uint8_t continues = i + 1 < LENGTH_BYTES ? 0x80 : 0;
        writer->bytes[start - LENGTH_BYTES + i] = (uint8_t)((length >> 7 * i & 0x7F) | continues);
    }
}

// ---- ONNX ----

static void put_tensor(Writer *writer, unsigned field, const char *name,
                       const thimble_tensor *tensor) {
    size_t start = open_message(writer, field);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        put_number(writer, TENSOR_DIM, tensor->shape.dims[axis]);
    }
    put_number(writer, TENSOR_TYPE, tensor->type);
    put_text(writer, TENSOR_NAME, name);
    size_t size = tensor_size(tensor);
    bool is_skipped = writer->weights == WITHOUT_WEIGHTS && size > LARGE_WEIGHT_BYTES;
    put_bytes(writer, TENSOR_BYTES, is_skipped ? NULL : tensor->data, size);
    close_message(writer, start);
}

static void put_attribute_value(Writer *writer, unsigned field, const Attribute *attribute) {
    const char *text = attribute->data;
    switch (attribute->type) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS:
        for (size_t i = 0; i < attribute->size / sizeof(int64_t); i++) {
            put_number(writer, field, ((const int64_t *)attribute->data)[i]);
        }
        break;
    case ORT_OP_ATTR_FLOAT:
    case ORT_OP_ATTR_FLOATS:
        for (size_t i = 0; i < attribute->size / sizeof(float); i++) {
            put_varint(writer, field << 3 | WIRE_FOUR_BYTES);
            put_raw(writer, (const float *)attribute->data + i, sizeof(float));
        }
        break;
    case ORT_OP_ATTR_STRING:
        put_text(writer, field, text);
        break;
    case ORT_OP_ATTR_STRINGS:
        for (size_t offset = 0; offset < attribute->size; offset += strlen(text + offset) + 1) {
            put_text(writer, field, text + offset);
        }
        break;
    default:
        put_tensor(writer, field, "",
                   &(thimble_tensor){attribute->tensor_type, attribute->tensor_shape, THIMBLE_HOST,
                                     attribute->data});
    }
}

static void put_names(Writer *writer, unsigned field, const Values *values) {
    for (size_t i = 0; i < values->count; i++) {
        put_text(writer, field, values->items[i] ? values->items[i]->port.name : "");
    }
}

static void put_node(Writer *writer, const Node *node) {
    size_t start = open_message(writer, GRAPH_NODE);
    put_names(writer, NODE_INPUT, &node->inputs);
    put_names(writer, NODE_OUTPUT, &node->outputs);
    put_text(writer, NODE_NAME, node->name);
    put_text(writer, NODE_OPERATOR, node->operator_name);
    put_text(writer, NODE_DOMAIN, node->domain);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const Attribute *attribute = &node->attributes[i];
        size_t attribute_start = open_message(writer, NODE_ATTRIBUTE);
        put_text(writer, ATTRIBUTE_NAME, attribute->name);
        put_number(writer, ATTRIBUTE_TYPE, ATTRIBUTE_TYPES[attribute->type].number);
        put_attribute_value(writer, ATTRIBUTE_TYPES[attribute->type].field, attribute);
        close_message(writer, attribute_start);
    }
    close_message(writer, start);
}

static void put_shape(Writer *writer, const thimble_port *port) {
    size_t start = open_message(writer, TYPE_SHAPE);
    for (int axis = 0; axis < port->shape.rank; axis++) {
        size_t dim_start = open_message(writer, SHAPE_DIM);
        if (port->shape.dims[axis] == THIMBLE_UNKNOWN) {
            put_text(writer, DIM_NAME, port->dim_names[axis]);
        } else {
            put_number(writer, DIM_SIZE, port->shape.dims[axis]);
        }
        close_message(writer, dim_start);
    }
    close_message(writer, start);
}

static void put_port(Writer *writer, unsigned field, const thimble_port *port) {
    size_t start = open_message(writer, field);
    put_text(writer, VALUE_NAME, port->name);
    size_t type_start = open_message(writer, VALUE_TYPE);
    size_t tensor_start = open_message(writer, TYPE_TENSOR);
    put_number(writer, TYPE_ELEMENT, port->type);
    if (port->shape.rank != THIMBLE_UNKNOWN) {
        put_shape(writer, port);
    }
    close_message(writer, tensor_start);
    close_message(writer, type_start);
    close_message(writer, start);
}

static void put_model(Writer *writer, const Group *group, const thimble_tensor *constants) {
    put_number(writer, MODEL_IR_VERSION, IR_VERSION);
    size_t start = open_message(writer, MODEL_OPSET);
    put_number(writer, OPSET_VERSION, group->graph->opset);
    close_message(writer, start);

    start = open_message(writer, MODEL_GRAPH);
    for (size_t i = 0; i < group->node_count; i++) {
        put_node(writer, group->nodes[i]);
    }
    for (size_t i = 0; i < group->constants.count; i++) {
        put_tensor(writer, GRAPH_INITIALIZER, group->constants.items[i]->port.name, &constants[i]);
    }
    for (size_t i = 0; i < group->inputs.count; i++) {
        put_port(writer, GRAPH_INPUT, &group->inputs.items[i]->port);
    }
    for (size_t i = 0; i < group->outputs.count; i++) {
        put_port(writer, GRAPH_OUTPUT, &group->outputs.items[i]->port);
    }
    close_message(writer, start);
}

thimble_status write_model(Group *group, Weights weights, const void **bytes, size_t *size,
                           thimble_error *error) {
    thimble_tensor *constants = NULL;
    TAKE(&group->pile, constants, group->constants.count);
    for (size_t i = 0; i < group->constants.count; i++) {
        const OrtValue *value = NULL;
        ASK(ValueInfo_GetInitializerValue(group->constants.items[i]->info, &value));
        TRY(view_tensor(value, &constants[i], error));
    }
    Writer counter = {.weights = weights};
    Writer writer = counter;
    put_model(&counter, group, constants);
    TAKE(&group->pile, writer.bytes, counter.size);
    put_model(&writer, group, constants);
    *bytes = writer.bytes;
    *size = writer.size;
    return THIMBLE_OK;
}
