#include "builder/probe/probe.h"

static void destroy_engine(void *engine) {
    thimble_engine_destroy(engine);
}

static void destroy_context(void *context) {
    thimble_context_destroy(context);
}

thimble_context *open_probe(const Build *build, Graph *graph, const EngineRequest *request) {
    Work *work = graph->work;
    thimble_error *error = work_error(work);
    EngineRequest temporary = *request;
    temporary.path = work_format(work, "%s/thimble-probe.engine", temporary_directory().text);
    Draft draft = draft_engine(graph, &temporary);
    int descriptor = -1;
    work_check(work, engine_writer_seal(draft.writer, &draft.plan, &descriptor, error));

    thimble_engine *engine = NULL;
    thimble_engine_options options = {.gpu = build->options->gpu};
    options.plugins = onnx_plugins(build->model, &options.plugin_count);
    work_check(work, thimble_engine_load_descriptor(descriptor, &options, &engine, error));
    work_defer(work, destroy_engine, engine);
    thimble_context *context = NULL;
    work_check(work, thimble_context_create(engine, NULL, &context, error));
    work_defer(work, destroy_context, context);
    return context;
}

void add_probe_output(Tensor *tensor) {
    Graph *graph = tensor->graph;
    Tensor *output = graph_output(graph, work_format(graph->work, "probe %d", tensor->id), tensor);
    if (value_type_of(tensor->type) == VALUE_FLOAT) {
        output->type = THIMBLE_FLOAT32;
        output->stored_type = THIMBLE_FLOAT32;
    }
}
