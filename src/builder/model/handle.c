// Opening a graph, and the questions that need no work.
#include "base/options.h"
#include "builder/model/model_graph.h"
#include "builder/onnx/operators.h"

#include <string.h>

typedef struct Opening {
    const char *path;
    const void *bytes;
    size_t size;
    int opset;             // of an empty graph, which has neither of the above
    thimble_graph *source; // of a derived graph, which has none of them
    const thimble_builder_options *options;
    Work *work;
    thimble_graph *graph;
} Opening;

static OnnxModel *open_model(const Opening *opening) {
    Work *work = opening->work;
    OnnxModel *model = opening->path && !opening->bytes
                           ? onnx_open_file(work, opening->path)
                           : onnx_open_bytes(work, opening->bytes, opening->size, opening->path);
    adopt_plugins(model, opening->options->plugins, opening->options->plugin_count);
    if (opening->path || opening->bytes) {
        onnx_read(model);
    } else {
        model->opset = opening->opset;
        LIST_PUSH(work, model->opsets, ((thimble_opset){"", model->opset}));
    }
    return model;
}

static OnnxModel *derive_model(Work *work, thimble_graph *source) {
    retain_graph(work, source);
    OnnxModel *model = WORK_NEW(work, OnnxModel, 1);
    *model = *source->state->model;
    model->reader.work = work;
    model->graph = (OnnxGraph){0};
    memset(&model->ranges, 0, sizeof model->ranges);
    return model;
}

static void open_graph(void *argument) {
    Opening *opening = argument;
    Work *work = opening->work;
    OnnxModel *model = opening->source ? derive_model(work, opening->source) : open_model(opening);
    ModelState *state = WORK_NEW(work, ModelState, 1);
    state->work = work;
    state->model = model;
    state->original = opening->source ? opening->source->source : NULL;
    atomic_init(&state->owners, 1);
    thimble_graph *graph = WORK_NEW(work, thimble_graph, 1);
    *graph = (thimble_graph){state, &model->graph};

    begin_structure_ration(model);
    ValueList inputs = inputs_without_initializers(work, &model->graph);
    for (int i = 0; i < inputs.count; i++) {
        LIST_PUSH(work, graph->inputs, declared_port(&inputs.items[i]));
    }
    for (int i = 0; i < model->graph.outputs.count; i++) {
        LIST_PUSH(work, graph->outputs, declared_port(&model->graph.outputs.items[i]));
    }
    end_structure_ration(model);
    opening->graph = graph;
}

static thimble_status create(Opening opening, thimble_graph **graph, thimble_error *error) {
    static const thimble_builder_options defaults;
    *graph = NULL;
    TRY(CHECK_OPTIONS(opening.options, error));
    opening.options = opening.options ? opening.options : &defaults;
    opening.work = work_create(&opening.options->logger);
    if (!opening.work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(opening.work, open_graph, &opening, error);
    if (status != THIMBLE_OK) {
        work_destroy(opening.work);
        return status;
    }
    *graph = opening.graph;
    return THIMBLE_OK;
}

thimble_status thimble_graph_create(int opset, const thimble_builder_options *options,
                                    thimble_graph **graph, thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    if (opset < 0) {
        *graph = NULL;
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "there is no opset %d", opset);
    }
    return create((Opening){.opset = opset ? opset : NEWEST_OPSET, .options = options}, graph,
                  error);
}

thimble_status thimble_graph_read(const char *model_path, const thimble_builder_options *options,
                                  thimble_graph **graph, thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    CHECK_NOT_NULL(model_path, error);
    return create((Opening){model_path, .options = options}, graph, error);
}

thimble_status thimble_graph_read_bytes(const void *bytes, size_t size, const char *model_path,
                                        const thimble_builder_options *options,
                                        thimble_graph **graph, thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    CHECK_NOT_NULL(bytes, error);
    return create((Opening){model_path, bytes, size, .options = options}, graph, error);
}

thimble_status thimble_graph_derive(thimble_graph *source, thimble_graph **graph,
                                    thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    *graph = NULL;
    CHECK_NOT_NULL(source, error);
    const thimble_builder_options options = {*work_logger(source->state->work)};
    return create((Opening){.source = source, .options = &options}, graph, error);
}

static void release(void *argument) {
    ModelState *state = argument;
    if (--state->owners == 0) {
        release_inference(state);
        work_destroy(state->work);
    }
}

void retain_graph(Work *work, thimble_graph *graph) {
    graph->state->owners++;
    work_defer(work, release, graph->state);
}

void thimble_graph_destroy(thimble_graph *graph) {
    if (graph && !graph->outer) {
        release(graph->state);
    }
}

// ---- Questions ----

static void keep_metadata(void *argument) {
    ModelState *state = argument;
    state->metadata = state->metadata ? state->metadata : parse_metadata(state->model);
}

thimble_status thimble_graph_metadata(thimble_graph *graph, const thimble_metadata **metadata,
                                      thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    CHECK_NOT_NULL(metadata, error);
    thimble_status status = work_run(graph->state->work, keep_metadata, graph->state, error);
    *metadata = graph->state->metadata;
    return status;
}

const char *const *thimble_graph_external_files(const thimble_graph *graph, int *count) {
    *count = graph->state->model->external_paths.count;
    return graph->state->model->external_paths.items;
}

const thimble_port *thimble_graph_inputs(const thimble_graph *graph, int *count) {
    *count = graph->inputs.count;
    return graph->inputs.items;
}

const thimble_port *thimble_graph_outputs(const thimble_graph *graph, int *count) {
    *count = graph->outputs.count;
    return graph->outputs.items;
}

int thimble_graph_node_count(const thimble_graph *graph) {
    return graph->source->nodes.count;
}

bool thimble_graph_node(const thimble_graph *graph, int index, thimble_node *node) {
    if (index < 0 || index >= graph->source->nodes.count) {
        return false;
    }
    const OnnxNode *own = graph->source->nodes.items[index];
    *node = (thimble_node){.op_type = own->op_type,
                           .input_count = own->inputs.count,
                           .inputs = own->inputs.items,
                           .output_count = own->outputs.count,
                           .outputs = own->outputs.items,
                           .name = own->name,
                           .domain = own->domain,
                           .opset = own->opset,
                           .precision = own->precision};
    return true;
}

typedef struct CaptureQuery {
    Work *work;
    const OnnxNode *node;
    NameList captures;
} CaptureQuery;

static void find_captures(void *argument) {
    CaptureQuery *query = argument;
    const OnnxNode without_inputs = {.attributes = query->node->attributes};
    sort_subgraphs(query->work, &without_inputs, &query->captures);
}

thimble_status thimble_graph_captures(thimble_graph *graph, int index, const char *const **names,
                                      int *count, thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    CHECK_NOT_NULL(names, error);
    CHECK_NOT_NULL(count, error);
    if (index < 0 || index >= graph->source->nodes.count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the graph has no node %d", index);
    }
    CaptureQuery query = {graph->state->work, graph->source->nodes.items[index]};
    TRY(work_run(query.work, find_captures, &query, error));
    *names = query.captures.items;
    *count = query.captures.count;
    return THIMBLE_OK;
}

bool thimble_graph_constant(const thimble_graph *graph, int index, thimble_port *port) {
    if (index < 0 || index >= graph->source->initializers.count) {
        return false;
    }
    const OnnxTensor *constant = graph->source->initializers.items[index];
    int rank = constant->dims.count <= MAX_RANK ? constant->dims.count : THIMBLE_UNKNOWN;
    *port = (thimble_port){constant->name, (thimble_type)constant->type, {rank}};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        port->shape.dims[axis] = axis < rank ? constant->dims.items[axis] : 0;
        port->dim_names[axis] = "";
    }
    return true;
}
