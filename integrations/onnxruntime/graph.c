#include "graph.h"

#include "base/shape.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Tensors ----

// Leaves the type 0 if Thimble lacks it, or the rank.
static thimble_status describe_tensor(const OrtTensorTypeAndShapeInfo *info, thimble_port *port,
                                      thimble_error *error) {
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    ASK(GetTensorElementType(info, &type));
    ASK(GetDimensionsCount(info, &rank));
    if (rank > THIMBLE_MAX_RANK || thimble_type_size((thimble_type)type) == 0) {
        return THIMBLE_OK;
    }
    port->type = (thimble_type)type;
    port->shape.rank = (int)rank;
    ASK(GetDimensions(info, port->shape.dims, rank));
    ASK(GetSymbolicDimensions(info, port->dim_names, rank));
    return THIMBLE_OK;
}

thimble_status view_tensor(const OrtValue *value, thimble_tensor *tensor, thimble_error *error) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    thimble_port port = {0};
    ASK(GetTensorTypeAndShape(value, &info));
    thimble_status status = describe_tensor(info, &port, error);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    TRY(status);
    if (port.type == 0) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "a tensor has a type that Thimble lacks, or more than %d axes",
                    THIMBLE_MAX_RANK);
    }
    *tensor = (thimble_tensor){port.type, port.shape, THIMBLE_HOST};
    ASK(GetTensorData(value, &tensor->data));
    return THIMBLE_OK;
}

size_t tensor_size(const thimble_tensor *tensor) {
    return (size_t)shape_elements(&tensor->shape) * thimble_type_size(tensor->type);
}

// ---- Values ----

static thimble_status describe_value(OfferedValue *value, thimble_error *error) {
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    ASK(ValueInfo_IsConstantInitializer(value->info, &value->is_constant));
    ASK(ValueInfo_IsRequiredGraphInput(value->info, &value->is_graph_input));
    ASK(ValueInfo_IsGraphOutput(value->info, &value->is_graph_output));
    if (from_ort(ort->GetValueInfoTypeInfo(value->info, &type), NULL) != THIMBLE_OK || !type) {
        return THIMBLE_OK;
    }
    ASK(GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR) {
        return THIMBLE_OK;
    }
    ASK(CastTypeInfoToTensorInfo(type, &tensor));
    thimble_shape *shape = &value->port.shape;
    TRY(describe_tensor(tensor, &value->port, error));
    if (shape->rank == 0 && !is_scalar(tensor)) {
        shape->rank = THIMBLE_UNKNOWN;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = shape->dims[axis] < 0 ? THIMBLE_UNKNOWN : shape->dims[axis];
    }
    return THIMBLE_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const OfferedValue *)a)->port.name, ((const OfferedValue *)b)->port.name);
}

OfferedValue *find_value(const OfferedGraph *graph, const char *name) {
    const OfferedValue key = {{name}};
    return bsearch(&key, graph->values, graph->value_count, sizeof key, compare_names);
}

// What one node reads, and then what it writes.
typedef struct Mentions {
    size_t input_count;
    size_t count;
    const OrtValueInfo **items;
} Mentions;

static thimble_status read_mentions(Pile *pile, const OrtNode *node, Mentions *mentions,
                                    thimble_error *error) {
    size_t inputs = 0;
    size_t implicit = 0;
    size_t outputs = 0;
    ASK(Node_GetNumInputs(node, &inputs));
    ASK(Node_GetNumImplicitInputs(node, &implicit));
    ASK(Node_GetNumOutputs(node, &outputs));
    *mentions = (Mentions){inputs + implicit, inputs + implicit + outputs};
    TAKE(pile, mentions->items, mentions->count);
    ASK(Node_GetInputs(node, mentions->items, inputs));
    ASK(Node_GetImplicitInputs(node, mentions->items + inputs, implicit));
    ASK(Node_GetOutputs(node, mentions->items + mentions->input_count, outputs));
    return THIMBLE_OK;
}

static thimble_status collect_values(OfferedGraph *graph, const Mentions *mentions,
                                     thimble_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        count += mentions[i].count;
    }
    TAKE(&graph->pile, graph->values, count);
    OfferedValue *values = graph->values;
    count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        for (size_t k = 0; k < mentions[i].count; k++) {
            if (mentions[i].items[k]) {
                values[count].info = mentions[i].items[k];
                ASK(GetValueInfoName(values[count].info, &values[count].port.name));
                count++;
            }
        }
    }
    qsort(values, count, sizeof *values, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || compare_names(&values[i], &values[i + 1]) != 0) {
            values[graph->value_count] = values[i];
            TRY(describe_value(&values[graph->value_count++], error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status link_values(OfferedGraph *graph, OfferedNode *node, const Mentions *mentions,
                                  thimble_error *error) {
    OfferedValue **values = NULL;
    TAKE(&graph->pile, values, mentions->count);
    node->inputs = (Values){mentions->input_count, values};
    node->outputs =
        (Values){mentions->count - mentions->input_count, values + mentions->input_count};
    for (size_t i = 0; i < mentions->count; i++) {
        const char *name = NULL;
        if (!mentions->items[i]) {
            continue;
        }
        ASK(GetValueInfoName(mentions->items[i], &name));
        values[i] = find_value(graph, name);
        if (i >= mentions->input_count) {
            values[i]->producer = node;
        }
        if (values[i]->port.type == 0) {
            node->obstacle = "it has an input or output of a type or rank that Thimble lacks";
        }
    }
    return THIMBLE_OK;
}

// ---- Nodes ----

static thimble_status copy_tensor(Pile *pile, const OrtValue *value, thimble_attribute *attribute,
                                  thimble_error *error) {
    thimble_tensor *tensor = NULL;
    uint8_t *copy = NULL;
    TAKE(pile, tensor, 1);
    TRY(view_tensor(value, tensor, error));
    size_t size = tensor_size(tensor);
    TAKE(pile, copy, size);
    tensor->data = size ? memcpy(copy, tensor->data, size) : copy;
    attribute->tensor = tensor;
    return THIMBLE_OK;
}

// Each is ended by a zero.
static thimble_status split_strings(Pile *pile, const char *text, size_t size,
                                    thimble_attribute *attribute, thimble_error *error) {
    const char **strings = NULL;
    TAKE(pile, strings, size);
    for (size_t offset = 0; offset < size; offset += strlen(text + offset) + 1) {
        strings[attribute->count++] = text + offset;
    }
    attribute->strings = strings;
    return THIMBLE_OK;
}

static thimble_status read_attribute(Pile *pile, const OrtOpAttr *original,
                                     thimble_attribute *attribute, thimble_error *error) {
    static const thimble_attribute_type TYPES[] = {
        [ORT_OP_ATTR_FLOAT] = THIMBLE_ATTRIBUTE_FLOAT,
        [ORT_OP_ATTR_INT] = THIMBLE_ATTRIBUTE_INT,
        [ORT_OP_ATTR_STRING] = THIMBLE_ATTRIBUTE_STRING,
        [ORT_OP_ATTR_TENSOR] = THIMBLE_ATTRIBUTE_TENSOR,
        [ORT_OP_ATTR_FLOATS] = THIMBLE_ATTRIBUTE_FLOATS,
        [ORT_OP_ATTR_INTS] = THIMBLE_ATTRIBUTE_INTS,
        [ORT_OP_ATTR_STRINGS] = THIMBLE_ATTRIBUTE_STRINGS,
    };
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    ASK(OpAttr_GetName(original, &attribute->name));
    ASK(OpAttr_GetType(original, &type));
    if ((size_t)type >= COUNT_OF(TYPES) || !TYPES[type]) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "an attribute has an unknown type");
    }
    attribute->type = TYPES[type];
    if (type == ORT_OP_ATTR_TENSOR) {
        OrtValue *value = NULL;
        ASK(OpAttr_GetTensorAttributeAsOrtValue(original, &value));
        thimble_status status = copy_tensor(pile, value, attribute, error);
        ort->ReleaseValue(value);
        return status;
    }
    // With no room, the call fails and gives the size.
    size_t size = 0;
    from_ort(ort->ReadOpAttr(original, type, NULL, 0, &size), NULL);
    int64_t *data = NULL;
    TAKE(pile, data, size / sizeof *data + 1);
    ASK(ReadOpAttr(original, type, data, size, &size));
    if (type == ORT_OP_ATTR_STRINGS) {
        return split_strings(pile, (const char *)data, size, attribute, error);
    }
    // The type says which of these counts.
    attribute->integers = data;
    attribute->reals = (const float *)data;
    attribute->string = (const char *)data;
    attribute->integer = *data;
    memcpy(&attribute->real, data, sizeof attribute->real);
    attribute->count = (int)(size / (type == ORT_OP_ATTR_FLOATS ? sizeof(float) : sizeof *data));
    return THIMBLE_OK;
}

static thimble_status read_attributes(Pile *pile, OfferedNode *node, thimble_error *error) {
    const OrtOpAttr **originals = NULL;
    ASK(Node_GetNumAttributes(node->original, &node->attribute_count));
    TAKE(pile, originals, node->attribute_count);
    TAKE(pile, node->attributes, node->attribute_count);
    ASK(Node_GetAttributes(node->original, originals, node->attribute_count));
    for (size_t i = 0; i < node->attribute_count; i++) {
        TRY(read_attribute(pile, originals[i], &node->attributes[i], error));
    }
    return THIMBLE_OK;
}

// ONNX Runtime keeps them in a hash table, and the cache goes by their order.
static int compare_attributes(const void *a, const void *b) {
    return strcmp(((const thimble_attribute *)a)->name, ((const thimble_attribute *)b)->name);
}

static thimble_status describe_node(OfferedGraph *graph, OfferedNode *node, thimble_error *error) {
    const char *name = NULL;
    size_t subgraphs = 0;
    ASK(Node_GetName(node->original, &name));
    ASK(Node_GetOperatorType(node->original, &node->operator_name));
    ASK(Node_GetDomain(node->original, &node->domain));
    ASK(Node_GetNumSubgraphs(node->original, &subgraphs));
    name = name[0] ? name : node->operator_name;
    size_t capacity = strlen(name) + sizeof " #18446744073709551615";
    TAKE(&graph->pile, node->name, capacity);
    snprintf(node->name, capacity, "%s #%zu", name, (size_t)(node - graph->nodes));

    if (subgraphs > 0) {
        node->obstacle = "its bodies are offered one by one";
    } else if (read_attributes(&graph->pile, node, NULL) != THIMBLE_OK) {
        node->obstacle = "it has an attribute that cannot be read";
    } else {
        qsort(node->attributes, node->attribute_count, sizeof *node->attributes,
              compare_attributes);
    }
    return THIMBLE_OK;
}

static thimble_status read_opset(const OrtGraph *original, OfferedGraph *graph,
                                 thimble_error *error) {
    size_t count = 0;
    const char **domains = NULL;
    int64_t *versions = NULL;
    ASK(Graph_GetNumOperatorSets(original, &count));
    TAKE(&graph->pile, domains, count);
    TAKE(&graph->pile, versions, count);
    ASK(Graph_GetOperatorSets(original, domains, versions, count));
    for (size_t i = 0; i < count; i++) {
        if (!domains[i][0] || (!graph->opset && strcmp(domains[i], "ai.onnx") == 0)) {
            graph->opset = versions[i];
        }
    }
    return THIMBLE_OK;
}

thimble_status graph_read(const OrtGraph *original, OfferedGraph *graph, thimble_error *error) {
    *graph = (OfferedGraph){0};
    const OrtNode *parent = NULL;
    ASK(Graph_GetParentNode(original, &parent));
    graph->is_nested = parent != NULL;
    TRY(read_opset(original, graph, error));

    const OrtNode **nodes = NULL;
    Mentions *mentions = NULL;
    ASK(Graph_GetNumNodes(original, &graph->node_count));
    TAKE(&graph->pile, nodes, graph->node_count);
    TAKE(&graph->pile, mentions, graph->node_count);
    TAKE(&graph->pile, graph->nodes, graph->node_count);
    ASK(Graph_GetNodes(original, nodes, graph->node_count));
    for (size_t i = 0; i < graph->node_count; i++) {
        graph->nodes[i].original = nodes[i];
        TRY(describe_node(graph, &graph->nodes[i], error));
        TRY(read_mentions(&graph->pile, nodes[i], &mentions[i], error));
    }
    TRY(collect_values(graph, mentions, error));
    for (size_t i = 0; i < graph->node_count; i++) {
        TRY(link_values(graph, &graph->nodes[i], &mentions[i], error));
    }
    return THIMBLE_OK;
}
