// The messages of onnx.proto, except for tensors. Fields that inference does not need are skipped;
// so is value_info, which is often wrong and which lowering works out anyway.
#include "builder/onnx/model.h"

#include <string.h>

// Field numbers, by message.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_FUNCTION = 25,

    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,

    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,

    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FIRST_VALUE = 2, // the values' fields follow in the order of AttributeType
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,

    VALUE_INFO_NAME = 1,
    VALUE_INFO_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_OPTIONAL = 9,
    OPTIONAL_TYPE_ELEMENT = 1,
    TENSOR_TYPE_ELEMENT = 1,
    TENSOR_TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
    DIM_NAME = 2
};

static void parse_graph(OnnxModel *model, Message message, OnnxGraph *graph);

const char *real_domain(const char *domain) {
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static const char *parse_domain(const Field *field) {
    return real_domain(field_name(field));
}

// Sets `opset` if the entry is about ONNX's own operators.
static thimble_opset parse_opset(Message message, int64_t *opset) {
    thimble_opset entry = {""};
    for (Field field; message_next(&message, &field);) {
        if (field.number == OPSET_DOMAIN) {
            entry.domain = parse_domain(&field);
        } else if (field.number == OPSET_VERSION) {
            entry.version = field_integer(&field);
        }
    }
    if (!entry.domain[0]) {
        *opset = entry.version;
    }
    return entry;
}

// ---- Inputs and outputs ----

// Exporters write these on every dynamic axis, without meaning that the axes are equal.
const char *real_dim_name(const char *dim_name) {
    static const char *const PLACEHOLDERS[] = {"?", "*", "-1", "None"};
    for (size_t i = 0; i < COUNT_OF(PLACEHOLDERS); i++) {
        if (strcmp(dim_name, PLACEHOLDERS[i]) == 0) {
            return "";
        }
    }
    return dim_name;
}

static void parse_dim(Message message, OnnxValue *value) {
    int64_t dim = THIMBLE_UNKNOWN;
    const char *name = "";
    for (Field field; message_next(&message, &field);) {
        if (field.number == DIM_VALUE) {
            dim = field_integer(&field);
        } else if (field.number == DIM_NAME) {
            name = field_name(&field);
        }
    }
    LIST_PUSH(message.reader->work, value->dims, dim < 0 ? THIMBLE_UNKNOWN : dim);
    LIST_PUSH(message.reader->work, value->dim_names, real_dim_name(name));
}

static void parse_shape(Message message, OnnxValue *value) {
    value->has_shape = true;
    for (Field field; message_next(&message, &field);) {
        if (field.number == SHAPE_DIM) {
            parse_dim(field_message(&field), value);
        }
    }
}

static void parse_tensor_type(Message message, OnnxValue *value) {
    value->is_tensor = true;
    for (Field field; message_next(&message, &field);) {
        if (field.number == TENSOR_TYPE_ELEMENT) {
            value->type = field_integer(&field);
        } else if (field.number == TENSOR_TYPE_SHAPE) {
            parse_shape(field_message(&field), value);
        }
    }
}

static void parse_type(Message message, OnnxValue *value);

static void parse_optional_type(Message message, OnnxValue *value) {
    value->is_optional = true;
    for (Field field; message_next(&message, &field);) {
        if (field.number == OPTIONAL_TYPE_ELEMENT) {
            parse_type(field_message(&field), value);
        }
    }
}

static void parse_type(Message message, OnnxValue *value) {
    for (Field field; message_next(&message, &field);) {
        if (field.number == TYPE_TENSOR) {
            parse_tensor_type(field_message(&field), value);
        } else if (field.number == TYPE_OPTIONAL) {
            parse_optional_type(field_message(&field), value);
        }
    }
}

static OnnxValue parse_value(Message message) {
    OnnxValue value = {.name = ""};
    for (Field field; message_next(&message, &field);) {
        if (field.number == VALUE_INFO_NAME) {
            value.name = field_name(&field);
        } else if (field.number == VALUE_INFO_TYPE) {
            parse_type(field_message(&field), &value);
        }
    }
    return value;
}

// ---- Nodes ----

static void parse_attribute_value(OnnxModel *model, const Field *field, OnnxAttribute *attribute) {
    Work *work = model->reader.work;
    switch (attribute->type) {
    case ATTRIBUTE_FLOAT:
        attribute->real = field_float(field);
        break;
    case ATTRIBUTE_INTEGER:
        attribute->integer = field_integer(field);
        break;
    case ATTRIBUTE_STRING:
        attribute->string = field_string(field);
        break;
    case ATTRIBUTE_TENSOR:
        attribute->tensor = parse_tensor(model, field_message(field));
        break;
    case ATTRIBUTE_GRAPH:
        attribute->graph = WORK_NEW(work, OnnxGraph, 1);
        parse_graph(model, field_message(field), attribute->graph);
        break;
    case ATTRIBUTE_FLOATS:
        field_append_floats(field, &attribute->reals);
        break;
    case ATTRIBUTE_INTEGERS:
        field_append_integers(field, &attribute->integers);
        break;
    default:
        LIST_PUSH(work, attribute->strings, field_string(field));
        break;
    }
}

static OnnxAttribute parse_attribute(OnnxModel *model, Message message) {
    OnnxAttribute attribute = {.name = "", .reference = "", .string = ""};
    int64_t declared_type = ATTRIBUTE_OTHER;
    for (Field field; message_next(&message, &field);) {
        uint64_t value_type = field.number - ATTRIBUTE_FIRST_VALUE + ATTRIBUTE_FLOAT;
        if (field.number == ATTRIBUTE_NAME) {
            attribute.name = field_name(&field);
        } else if (field.number == ATTRIBUTE_REFERENCE) {
            attribute.reference = field_name(&field);
        } else if (field.number == ATTRIBUTE_TYPE) {
            declared_type = field_integer(&field);
        } else if (value_type <= ATTRIBUTE_STRINGS) {
            attribute.type = (AttributeType)value_type;
            parse_attribute_value(model, &field, &attribute);
        }
    }
    // A zero or an empty list is written as a type with no value. A tensor or a graph never is.
    bool may_be_absent = declared_type != ATTRIBUTE_TENSOR && declared_type != ATTRIBUTE_GRAPH;
    if (may_be_absent && declared_type > ATTRIBUTE_OTHER && declared_type <= ATTRIBUTE_STRINGS) {
        attribute.type = (AttributeType)declared_type;
    }
    return attribute;
}

void name_after_output(OnnxNode *node) {
    for (int i = 0; i < node->outputs.count && !node->name[0]; i++) {
        node->name = node->outputs.items[i];
    }
}

static const OnnxNode *parse_node(OnnxModel *model, Message message) {
    Work *work = model->reader.work;
    if (++model->node_count > MAX_NODES) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED, "%s has more nodes than the limit of %d",
                  model->reader.source->name, MAX_NODES);
    }
    OnnxNode *node = WORK_NEW(work, OnnxNode, 1);
    *node = (OnnxNode){.name = "", .op_type = "", .domain = "", .overload = ""};
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case NODE_INPUT:
            LIST_PUSH(work, node->inputs, field_name(&field));
            break;
        case NODE_OUTPUT:
            LIST_PUSH(work, node->outputs, field_name(&field));
            break;
        case NODE_NAME:
            node->name = field_name(&field);
            break;
        case NODE_OP_TYPE:
            node->op_type = field_name(&field);
            break;
        case NODE_ATTRIBUTE:
            LIST_PUSH(work, node->attributes, parse_attribute(model, field_message(&field)));
            break;
        case NODE_DOMAIN:
            node->domain = parse_domain(&field);
            break;
        case NODE_OVERLOAD:
            node->overload = field_name(&field);
            break;
        default:
            break;
        }
    }
    name_after_output(node);
    return node;
}

// ---- Graphs, functions and the model ----

static void parse_graph(OnnxModel *model, Message message, OnnxGraph *graph) {
    Work *work = model->reader.work;
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case GRAPH_NODE:
            LIST_PUSH(work, graph->nodes, parse_node(model, field_message(&field)));
            break;
        case GRAPH_INITIALIZER:
            LIST_PUSH(work, graph->initializers, parse_tensor(model, field_message(&field)));
            break;
        case GRAPH_INPUT:
            LIST_PUSH(work, graph->inputs, parse_value(field_message(&field)));
            break;
        case GRAPH_OUTPUT:
            LIST_PUSH(work, graph->outputs, parse_value(field_message(&field)));
            break;
        case GRAPH_SPARSE_INITIALIZER:
            work_fail(
                work, THIMBLE_ERROR_UNSUPPORTED,
                "%s has sparse initializers, which are not supported; save them as dense ones",
                model->reader.source->name);
        default:
            break;
        }
    }
}

static const char *function_key(Work *work, const char *domain, const char *name,
                                const char *overload) {
    return work_format(work, "%s\n%s\n%s", domain, name, overload);
}

const OnnxFunction *find_function(const OnnxModel *model, Work *work, const OnnxNode *node) {
    if (model->functions.count == 0) {
        return NULL;
    }
    const char *key = function_key(work, node->domain, node->op_type, node->overload);
    return table_find(&model->functions_by_name, key, strlen(key));
}

static void parse_function(OnnxModel *model, Message message) {
    Work *work = model->reader.work;
    OnnxFunction *function = WORK_NEW(work, OnnxFunction, 1);
    *function = (OnnxFunction){.name = "", .domain = "", .overload = ""};
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case FUNCTION_NAME:
            function->name = field_name(&field);
            break;
        case FUNCTION_INPUT:
            LIST_PUSH(work, function->body.inputs, (OnnxValue){.name = field_name(&field)});
            break;
        case FUNCTION_OUTPUT:
            LIST_PUSH(work, function->body.outputs, (OnnxValue){.name = field_name(&field)});
            break;
        case FUNCTION_NODE:
            LIST_PUSH(work, function->body.nodes, parse_node(model, field_message(&field)));
            break;
        case FUNCTION_OPSET:
            parse_opset(field_message(&field), &function->opset);
            break;
        case FUNCTION_DOMAIN:
            function->domain = parse_domain(&field);
            break;
        case FUNCTION_DEFAULT:
            LIST_PUSH(work, function->defaults, parse_attribute(model, field_message(&field)));
            break;
        case FUNCTION_OVERLOAD:
            function->overload = field_name(&field);
            break;
        default:
            break;
        }
    }
    LIST_PUSH(work, model->functions, function);
    const char *key = function_key(work, function->domain, function->name, function->overload);
    table_put(&model->functions_by_name, key, strlen(key), function);
}

void parse_model(OnnxModel *model) {
    Reader *reader = &model->reader;
    Message message = message_of_file(reader);
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case MODEL_IR_VERSION:
            model->ir_version = field_integer(&field);
            if (model->ir_version > 0 && reader->evidence == SEEN_NOTHING) {
                reader->evidence = SEEN_VERSION;
            }
            break;
        case MODEL_PRODUCER_NAME:
            // A saved tensor starts like a model, but has a number here.
            field_message(&field);
            break;
        case MODEL_GRAPH: {
            Message graph = field_message(&field);
            if (reader->evidence == SEEN_VERSION) {
                reader->evidence = SEEN_GRAPH;
            }
            parse_graph(model, graph, &model->graph);
            break;
        }
        case MODEL_OPSET:
            LIST_PUSH(reader->work, model->opsets,
                      parse_opset(field_message(&field), &model->opset));
            break;
        case MODEL_FUNCTION:
            parse_function(model, field_message(&field));
            break;
        default:
            break;
        }
    }
    if (reader->evidence == SEEN_NOTHING) {
        message_fail(&message, "there is no version");
    }
    if (model->graph.outputs.count == 0 || model->opsets.count == 0) {
        work_fail(reader->work, THIMBLE_ERROR_MODEL,
                  "%s is cut short or incomplete: it has no %s; download or export it again",
                  reader->source->name,
                  model->graph.outputs.count ? "opset" : "graph with outputs");
    }
}
