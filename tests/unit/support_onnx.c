#include "support_onnx.h"

#include "base/text.h"
#include "support_scratch.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The numbers of onnx.proto's fields.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_VERSION = 2,
    GRAPH_NODE = 1,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OPERATOR = 4,
    NODE_ATTRIBUTE = 5,
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_TYPE = 20,
    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TENSOR_ELEMENT_TYPE = 1,
    TENSOR_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_NAME = 2
};

// The types of attributes.
enum {
    HOLDS_INTEGER = 2,
    HOLDS_GRAPH = 5
};

static void put_varint(Proto *proto, uint64_t value) {
    do {
        assert_true(proto->size < sizeof proto->bytes);
        proto->bytes[proto->size++] = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
        value >>= 7;
    } while (value);
}

static void put_number(Proto *proto, unsigned field, uint64_t value) {
    put_varint(proto, field << 3);
    put_varint(proto, value);
}

static void put_bytes(Proto *proto, unsigned field, const void *bytes, size_t size) {
    put_varint(proto, field << 3 | 2);
    put_varint(proto, size);
    assert_true(proto->size + size <= sizeof proto->bytes);
    memcpy(proto->bytes + proto->size, bytes, size);
    proto->size += size;
}

static void put_text(Proto *proto, unsigned field, const char *text) {
    put_bytes(proto, field, text, strlen(text));
}

static void put_message(Proto *proto, unsigned field, const Proto *message) {
    put_bytes(proto, field, message->bytes, message->size);
}

static void put_name(Proto *node, unsigned field, const char *word) {
    put_text(node, field, strcmp(word, "-") == 0 ? "" : word);
}

static void put_dim(Proto *shape, unsigned field, const char *word) {
    Proto dim = {0};
    if (isdigit((unsigned char)word[0])) {
        put_number(&dim, DIM_SIZE, strtoull(word, NULL, 10));
    } else {
        put_text(&dim, DIM_NAME, word);
    }
    put_message(shape, field, &dim);
}

static void put_words(Proto *proto, unsigned field, const char *words,
                      void (*put)(Proto *, unsigned, const char *)) {
    char copy[256];
    snprintf(copy, sizeof copy, "%s", words);
    for (char *rest = words[0] ? copy : NULL; rest;) {
        put(proto, field, cut_at(&rest, ' '));
    }
}

void graph_add_input(Proto *graph, const char *name, thimble_type type, const char *dims) {
    Proto shape = {0};
    put_words(&shape, SHAPE_DIM, dims, put_dim);
    Proto tensor = {0};
    put_number(&tensor, TENSOR_ELEMENT_TYPE, type);
    put_message(&tensor, TENSOR_SHAPE, &shape);
    Proto kind = {0};
    put_message(&kind, TYPE_TENSOR, &tensor);
    Proto value = {0};
    put_text(&value, VALUE_NAME, name);
    put_message(&value, VALUE_TYPE, &kind);
    put_message(graph, GRAPH_INPUT, &value);
}

void graph_add_output(Proto *graph, const char *name) {
    Proto value = {0};
    put_text(&value, VALUE_NAME, name);
    put_message(graph, GRAPH_OUTPUT, &value);
}

static Proto node_of(const char *name, const char *operator_name, const char *inputs,
                     const char *outputs) {
    Proto node = {0};
    put_words(&node, NODE_INPUT, inputs, put_name);
    put_words(&node, NODE_OUTPUT, outputs, put_name);
    put_text(&node, NODE_NAME, name);
    put_text(&node, NODE_OPERATOR, operator_name);
    return node;
}

void graph_add_node(Proto *graph, const char *name, const char *operator_name, const char *inputs,
                    const char *outputs, const Proto *body) {
    Proto node = node_of(name, operator_name, inputs, outputs);
    if (body) {
        Proto attribute = {0};
        put_text(&attribute, ATTRIBUTE_NAME, "body");
        put_number(&attribute, ATTRIBUTE_TYPE, HOLDS_GRAPH);
        put_message(&attribute, ATTRIBUTE_GRAPH, body);
        put_message(&node, NODE_ATTRIBUTE, &attribute);
    }
    put_message(graph, GRAPH_NODE, &node);
}

void graph_add_join(Proto *graph, const char *inputs, const char *output) {
    Proto node = node_of(output, "Concat", inputs, output);
    Proto attribute = {0};
    put_text(&attribute, ATTRIBUTE_NAME, "axis");
    put_number(&attribute, ATTRIBUTE_TYPE, HOLDS_INTEGER);
    put_number(&attribute, ATTRIBUTE_INTEGER, 0);
    put_message(&node, NODE_ATTRIBUTE, &attribute);
    put_message(graph, GRAPH_NODE, &node);
}

thimble_builder *builder_of_graph(Proto *graph) {
    Proto opset = {0};
    put_number(&opset, OPSET_VERSION, 17);
    Proto model = {0};
    put_number(&model, MODEL_IR_VERSION, 8);
    put_message(&model, MODEL_GRAPH, graph);
    put_message(&model, MODEL_OPSET, &opset);
    *graph = model;

    thimble_builder *builder = NULL;
    thimble_error error;
    if (thimble_builder_create_from_bytes(graph->bytes, graph->size, NULL, &builder, &error)) {
        fail_msg("%s", error.message);
    }
    return builder;
}
