#include "builder/model/copies.h"

#include "base/element.h"
#include "format/plugin_step.h"

#include <string.h>

static const char *copy_text(Work *work, const char *text) {
    return text && text[0] ? work_format(work, "%s", text) : "";
}

static void check_shape(Work *work, const char *name, const thimble_shape *shape, int least) {
    bool is_valid = shape->rank >= least && shape->rank <= MAX_RANK;
    for (int axis = 0; is_valid && axis < shape->rank; axis++) {
        is_valid = shape->dims[axis] >= least && shape->dims[axis] <= MAX_DIMENSION;
    }
    if (!is_valid) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the shape of \"%s\" must have at most %d axes, each from 0 to %d%s", name,
                  MAX_RANK, MAX_DIMENSION, least < 0 ? " or unknown" : "");
    }
}

OnnxValue copy_declaration(Work *work, const char *name, const thimble_port *port) {
    check_shape(work, name, &port->shape, THIMBLE_UNKNOWN);
    OnnxValue value = {name, .is_tensor = true, .type = port->type,
                       .has_shape = port->shape.rank != THIMBLE_UNKNOWN};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        LIST_PUSH(work, value.dims, port->shape.dims[axis]);
        LIST_PUSH(work, value.dim_names, real_dim_name(copy_text(work, port->dim_names[axis])));
    }
    return value;
}

const OnnxTensor *copy_tensor(Work *work, const char *name, const thimble_tensor *tensor,
                              bool borrows_data) {
    if (!tensor || !onnx_type_is_supported(tensor->type)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "\"%s\" needs a value, of one of Thimble's types",
                  name);
    }
    check_shape(work, name, &tensor->shape, 0);
    OnnxTensor *copy = WORK_NEW(work, OnnxTensor, 1);
    *copy = (OnnxTensor){name, tensor->type, .is_given = true};
    size_t bytes = type_size(tensor->type);
    bool overflows = false;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        LIST_PUSH(work, copy->dims, tensor->shape.dims[axis]);
        overflows |= __builtin_mul_overflow(bytes, (size_t)tensor->shape.dims[axis], &bytes);
    }
    if (overflows || bytes > PTRDIFF_MAX || tensor->location != THIMBLE_HOST ||
        (bytes && !tensor->data)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the value of \"%s\" must be in host memory", name);
    }
    copy->element_count = (int64_t)(bytes / type_size(tensor->type));
    const void *data = bytes ? tensor->data : "";
    Source *source = WORK_NEW(work, Source, 1);
    *source = source_from_bytes(borrows_data ? data : memcpy(work_borrow(work, bytes), data, bytes),
                                bytes);
    copy->source = source;
    return copy;
}

static void check_list(Work *work, const OnnxNode *node, const char *list, int count,
                       const void *items) {
    if (count < 0 || (count > 0 && !items)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "a %s node has %d of \"%s\", but no list of them",
                  node->op_type, count, list);
    }
}

static NameList copy_texts(Work *work, const OnnxNode *node, const char *list, int count,
                           const char *const *texts) {
    check_list(work, node, list, count, (const void *)texts);
    NameList copies = {0};
    for (int i = 0; i < count; i++) {
        LIST_PUSH(work, copies, copy_text(work, texts[i]));
    }
    return copies;
}

static OnnxAttribute copy_attribute(Work *work, const OnnxNode *node,
                                    const thimble_attribute *given) {
    OnnxAttribute copy = {copy_text(work, given->name), "", (AttributeType)given->type,
                          .string = ""};
    switch (given->type) {
    case THIMBLE_ATTRIBUTE_FLOAT:
        copy.real = given->real;
        return copy;
    case THIMBLE_ATTRIBUTE_INT:
        copy.integer = given->integer;
        return copy;
    case THIMBLE_ATTRIBUTE_STRING:
        copy.string = copy_text(work, given->string);
        return copy;
    case THIMBLE_ATTRIBUTE_TENSOR:
        copy.tensor = copy_tensor(work, node->name, given->tensor, false);
        return copy;
    case THIMBLE_ATTRIBUTE_GRAPH:
        check_list(work, node, copy.name, 1, given->graph);
        copy.graph = given->graph->source;
        return copy;
    case THIMBLE_ATTRIBUTE_FLOATS:
        check_list(work, node, copy.name, given->count, given->reals);
        for (int i = 0; i < given->count; i++) {
            LIST_PUSH(work, copy.reals, given->reals[i]);
        }
        return copy;
    case THIMBLE_ATTRIBUTE_INTS:
        check_list(work, node, copy.name, given->count, given->integers);
        for (int i = 0; i < given->count; i++) {
            LIST_PUSH(work, copy.integers, given->integers[i]);
        }
        return copy;
    case THIMBLE_ATTRIBUTE_STRINGS:
        copy.strings = copy_texts(work, node, copy.name, given->count, given->strings);
        return copy;
    }
    work_fail(work, THIMBLE_ERROR_ARGUMENT, "the attribute \"%s\" of node \"%s\" has no valid type",
              copy.name, node->name);
}

OnnxNode *copy_operator(Work *work, const thimble_node *node) {
    OnnxNode *copy = WORK_NEW(work, OnnxNode, 1);
    *copy = (OnnxNode){copy_text(work, node->name),
                       copy_text(work, node->op_type),
                       real_domain(copy_text(work, node->domain)),
                       "",
                       .opset = node->opset,
                       .plugin = node->plugin};
    work_check(work, plugins_check(node->plugin, node->plugin != NULL, work_error(work)));
    if (!copy->op_type[0] || node->opset < 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "a node needs an operator, and an opset from 0 on");
    }
    return copy;
}

OnnxNode *copy_node(Work *work, const thimble_node *node) {
    OnnxNode *copy = copy_operator(work, node);
    copy->inputs = copy_texts(work, copy, "inputs", node->input_count, node->inputs);
    copy->outputs = copy_texts(work, copy, "outputs", node->output_count, node->outputs);
    name_after_output(copy);
    copy->precision = node->precision;
    check_list(work, copy, "attributes", node->attribute_count, node->attributes);
    for (int i = 0; i < node->attribute_count; i++) {
        LIST_PUSH(work, copy->attributes, copy_attribute(work, copy, &node->attributes[i]));
    }
    return copy;
}

// A subgraph goes on using its own names for what it captures, and gives them their meaning first.
static void bind_captures(Work *work, OnnxGraph *graph, const char **values) {
    OnnxNodeList nodes = {0};
    for (int i = 0; i < graph->captures.count; i++) {
        if (strcmp(graph->captures.items[i], values[i]) != 0) {
            OnnxNode *alias = WORK_NEW(work, OnnxNode, 1);
            *alias = (OnnxNode){graph->captures.items[i], "Identity", "", ""};
            LIST_PUSH(work, alias->inputs, values[i]);
            LIST_PUSH(work, alias->outputs, graph->captures.items[i]);
            LIST_PUSH(work, nodes, alias);
        }
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        LIST_PUSH(work, nodes, graph->nodes.items[i]);
    }
    graph->nodes = nodes;
    graph->captures = (NameList){0};
}

OnnxNode *copy_node_as(Work *work, const OnnxNode *original, const thimble_node *as) {
    OnnxNode *copy = WORK_NEW(work, OnnxNode, 1);
    *copy = *original;
    copy->inputs = (NameList){0};
    NameList captures = {0};
    *copy = *sort_subgraphs(work, copy, &captures);
    if (as->input_count != original->inputs.count + captures.count) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "node \"%s\" reads %d tensors, and not %d",
                  original->name, original->inputs.count + captures.count, as->input_count);
    }
    copy->name = copy_text(work, as->name);
    copy->inputs = copy_texts(work, original, "inputs", as->input_count, as->inputs);
    copy->inputs.count = original->inputs.count;
    copy->outputs = copy_texts(work, original, "outputs", as->output_count, as->outputs);
    copy->precision = as->precision;
    name_after_output(copy);
    int next = copy->inputs.count;
    for (int i = 0; i < copy->attributes.count; i++) {
        OnnxGraph *inner = copy->attributes.items[i].graph;
        int count = inner ? inner->captures.count : 0;
        if (count > 0) {
            bind_captures(work, inner, copy->inputs.items + next);
        }
        next += count;
    }
    return copy;
}
