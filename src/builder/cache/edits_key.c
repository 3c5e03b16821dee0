#include "builder/cache/edits_key.h"

#include "builder/onnx/model.h"

static void add_number(Sha256 *hash, int64_t number) {
    sha256_add(hash, &number, sizeof number);
}

static void add_array(Sha256 *hash, const void *items, size_t bytes) {
    add_number(hash, (int64_t)bytes);
    if (bytes > 0) {
        sha256_add(hash, items, bytes);
    }
}

#define ADD_LIST(hash, list)                                                                       \
    add_array(hash, (list).items, (size_t)(list).count * sizeof *(list).items)

static void add_names(Sha256 *hash, NameList names) {
    add_number(hash, names.count);
    for (int i = 0; i < names.count; i++) {
        sha256_add_string(hash, names.items[i]);
    }
}

static void add_tensor(Sha256 *hash, const OnnxTensor *tensor) {
    sha256_add_string(hash, tensor->name);
    add_number(hash, tensor->type);
    ADD_LIST(hash, tensor->dims);
    add_number(hash, tensor->is_given);
    add_number(hash, (int64_t)tensor->offset);
    if (tensor->is_given) {
        add_array(hash, tensor->source->bytes, (size_t)tensor->source->size);
    }
}

static void add_values(Sha256 *hash, ValueList values) {
    add_number(hash, values.count);
    for (int i = 0; i < values.count; i++) {
        const OnnxValue *value = &values.items[i];
        sha256_add_string(hash, value->name);
        add_number(hash, value->type);
        add_number(hash, value->has_shape);
        ADD_LIST(hash, value->dims);
        add_names(hash, value->dim_names);
    }
}

static void add_graph(Sha256 *hash, const OnnxGraph *graph);

static void add_attribute(Sha256 *hash, const OnnxAttribute *attribute) {
    sha256_add_string(hash, attribute->name);
    add_number(hash, attribute->type);
    sha256_add(hash, &attribute->real, sizeof attribute->real);
    add_number(hash, attribute->integer);
    sha256_add_string(hash, attribute->string);
    ADD_LIST(hash, attribute->reals);
    ADD_LIST(hash, attribute->integers);
    add_names(hash, attribute->strings);
    if (attribute->tensor) {
        add_tensor(hash, attribute->tensor);
    }
    if (attribute->graph) {
        add_graph(hash, attribute->graph);
    }
}

static void add_graph(Sha256 *hash, const OnnxGraph *graph) {
    add_values(hash, graph->inputs);
    add_values(hash, graph->outputs);
    add_number(hash, graph->initializers.count);
    for (int i = 0; i < graph->initializers.count; i++) {
        add_tensor(hash, graph->initializers.items[i]);
    }
    add_number(hash, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const OnnxNode *node = graph->nodes.items[i];
        sha256_add_string(hash, node->name);
        sha256_add_string(hash, node->op_type);
        sha256_add_string(hash, node->domain);
        add_number(hash, node->opset);
        add_number(hash, node->plugin != NULL);
        add_number(hash, node->precision);
        add_names(hash, node->inputs);
        add_names(hash, node->outputs);
        add_number(hash, node->attributes.count);
        for (int k = 0; k < node->attributes.count; k++) {
            add_attribute(hash, &node->attributes.items[k]);
        }
    }
}

void hash_edits(Sha256 *hash, const OnnxModel *model) {
    if (model->is_edited) {
        add_number(hash, model->opset);
        add_number(hash, onnx_precision(model)); // which the nodes that were dropped have a say in
        add_graph(hash, &model->graph);
        for (int i = 0; i < model->ranges.count; i++) {
            sha256_add_string(hash, model->ranges.items[i].tensor);
            sha256_add(hash, &model->ranges.items[i].magnitude, sizeof(float));
        }
    }
}
