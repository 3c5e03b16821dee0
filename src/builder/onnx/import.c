// Reading a model, and what can be said about it before it is lowered.
#include "base/element.h"
#include "builder/onnx/model.h"

#include <inttypes.h>
#include <string.h>

thimble_port declared_port(const OnnxValue *value) {
    bool has_shape = value->has_shape && value->dims.count <= MAX_RANK;
    thimble_port port = {value->name, (thimble_type)value->type};
    port.shape.rank = has_shape ? value->dims.count : THIMBLE_UNKNOWN;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool exists = axis < port.shape.rank;
        port.shape.dims[axis] = exists ? value->dims.items[axis] : 0;
        port.dim_names[axis] = exists ? value->dim_names.items[axis] : "";
    }
    return port;
}

thimble_port input_port(Work *work, const OnnxValue *input) {
    if (!input->is_tensor) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "input \"%s\" is not a tensor, nor an optional one; export the model with an "
                  "input for each tensor",
                  input->name);
    }
    if (!onnx_type_is_supported(input->type)) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "input \"%s\" has the type %s, which is not supported", input->name,
                  onnx_type_name(input->type));
    }
    if (input->dims.count > MAX_RANK) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED, "input \"%s\" has rank %d; the limit is %d",
                  input->name, input->dims.count, MAX_RANK);
    }
    thimble_port port = declared_port(input);
    for (int axis = 0; axis < port.shape.rank; axis++) {
        if (port.shape.dims[axis] > MAX_DIMENSION) {
            work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                      "input \"%s\" has a dimension of %" PRId64 "; the limit is %d", input->name,
                      port.shape.dims[axis], MAX_DIMENSION);
        }
    }
    return port;
}

static OnnxModel *open_model(Work *work, const Source *source, const char *path) {
    OnnxModel *model = WORK_NEW(work, OnnxModel, 1);
    model->reader.work = work;
    model->reader.source = source;
    LIST_PUSH(work, model->sources, source);
    model->path = path;
    model->external_files = (Table){work};
    model->functions_by_name = (Table){work};
    return model;
}

OnnxModel *onnx_open_file(Work *work, const char *path) {
    const Source *source = open_source(work, path);
    return open_model(work, source, source->name);
}

OnnxModel *onnx_open_bytes(Work *work, const void *bytes, size_t size, const char *path) {
    Source *source = WORK_NEW(work, Source, 1);
    *source = source_from_bytes(bytes, size);
    source->name = bytes ? source->name : "the graph";
    return open_model(work, source, path ? work_format(work, "%s", path) : NULL);
}

void begin_structure_ration(OnnxModel *model) {
    const size_t most = (size_t)MAX_STRUCTURE_MIB << 20;
    Work *work = model->reader.work;
    const char *refusal = work_format(work,
                                      "the names and attributes in %s are beyond the limit of %d "
                                      "MiB; store long lists as tensors",
                                      model->reader.source->name, MAX_STRUCTURE_MIB);
    work_ration(work, most - model->structure_bytes, refusal);
    model->structure_bytes -= work_allocated(work);
}

void end_structure_ration(OnnxModel *model) {
    model->structure_bytes += work_allocated(model->reader.work);
    work_ration(model->reader.work, 0, NULL);
}

void onnx_read(OnnxModel *model) {
    Work *work = model->reader.work;
    refuse_foreign_file(work, model->reader.source);
    begin_structure_ration(model);
    parse_model(model);
    for (int i = 0; i < model->functions.count; i++) {
        sort_graph(work, &model->functions.items[i]->body);
    }
    end_structure_ration(model);
}

const OnnxModel *onnx_prepare(Work *work, const OnnxModel *original) {
    if (original->graph.outputs.count == 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the graph has no outputs; add one first");
    }
    OnnxModel *model = WORK_NEW(work, OnnxModel, 1);
    *model = *original;
    model->reader.work = work;
    begin_structure_ration(model);
    sort_graph(work, &model->graph);
    require_supported_operators(model);
    check_node_count(model);
    collect_ports(model);
    end_structure_ration(model);
    return model;
}

const thimble_port *onnx_inputs(const OnnxModel *model, int *count, int *required_count) {
    *required_count = model->required_count;
    *count = model->ports.count;
    return model->ports.items;
}

NameList onnx_output_names(Work *work, const OnnxModel *model) {
    NameList names = {0};
    for (int i = 0; i < model->graph.outputs.count; i++) {
        LIST_PUSH(work, names, model->graph.outputs.items[i].name);
    }
    return names;
}

const Source *const *onnx_sources(const OnnxModel *model, int *count) {
    *count = model->sources.count;
    return model->sources.items;
}

const struct thimble_plugin *onnx_plugins(const OnnxModel *model, int *count) {
    *count = model->plugin_count;
    return model->plugins;
}

thimble_precision onnx_precision(const OnnxModel *model) {
    double half = model->half_weights;
    if (model->bfloat_weights > half + model->other_weights) {
        return THIMBLE_PRECISION_BF16;
    }
    double other = model->other_weights + model->bfloat_weights;
    bool has_weights = half + other > 0;
    for (int i = 0; !has_weights && i < model->ports.count; i++) {
        thimble_type type = model->ports.items[i].type;
        if (type == THIMBLE_FLOAT16) {
            half++;
        } else if (type_is_float(type)) {
            other++;
        }
    }
    return half > other ? THIMBLE_PRECISION_FP16 : THIMBLE_PRECISION_FP32;
}

static void collect_precisions(Table *precisions, const OnnxGraph *graph) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const OnnxNode *node = graph->nodes.items[i];
        if (node->precision == THIMBLE_PRECISION_FP32 ||
            (node->precision == THIMBLE_PRECISION_FP16 &&
             !table_find(precisions, node->name, strlen(node->name)))) {
            table_put(precisions, node->name, strlen(node->name), (void *)&node->precision);
        }
        for (int k = 0; k < node->attributes.count; k++) {
            if (node->attributes.items[k].graph) {
                collect_precisions(precisions, node->attributes.items[k].graph);
            }
        }
    }
}

Table onnx_node_precisions(Work *work, const OnnxModel *model) {
    Table precisions = {work};
    collect_precisions(&precisions, &model->graph);
    return precisions;
}
