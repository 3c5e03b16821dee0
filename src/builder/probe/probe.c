#include "builder/probe/probe.h"

static void destroy_engine(void *engine) {
    thimble_engine_destroy(engine);
}

static void destroy_context(void *context) {
    thimble_context_destroy(context);
}

thimble_context *open_probe(const Build *build, Graph *graph, const EngineRequest *request) {
    return open_probe_with(build, graph, request, NULL);
}

static const thimble_plugin *all_plugins(Work *work, const Build *build,
                                         const thimble_plugin *extra, int *count) {
    const thimble_plugin *own = onnx_plugins(build->model, count);
    thimble_plugin *all = WORK_NEW(work, thimble_plugin, (size_t)*count + 1);
    for (int i = 0; i < *count; i++) {
        all[i] = own[i];
    }
    if (extra) {
        all[(*count)++] = *extra;
    }
    return all;
}

thimble_context *open_probe_with(const Build *build, Graph *graph, const EngineRequest *request,
                                 const thimble_plugin *plugin) {
    Work *work = graph->work;
    thimble_error *error = work_error(work);
    EngineRequest temporary = *request;
    temporary.path = work_format(work, "%s/thimble-probe.engine", temporary_directory().text);
    Draft draft = draft_engine(graph, &temporary);
    int descriptor = -1;
    work_check(work, engine_writer_seal(draft.writer, &draft.plan, &descriptor, error));

    thimble_engine *engine = NULL;
    thimble_engine_options options = {.gpu = build->options->gpu};
    options.plugins = all_plugins(work, build, plugin, &options.plugin_count);
    work_check(work, thimble_engine_load_descriptor(descriptor, &options, &engine, error));
    work_defer(work, destroy_engine, engine);
    thimble_context *context = NULL;
    // An overflow is what a trace is to find.
    const thimble_context_options context_options = {.ignores_overflow = true};
    work_check(work, thimble_context_create(engine, &context_options, &context, error));
    work_defer(work, destroy_context, context);
    work_check(work, thimble_context_set_seed(context, 0, error)); // the interpreter's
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

Build calibration_build(Work *work, const Build *build) {
    thimble_build_options *options = WORK_NEW(work, thimble_build_options, 1);
    options->precision = THIMBLE_PRECISION_FP32;
    options->samples = build->options->samples;
    return (Build){.model = build->model, .choices = build->choices, .options = options};
}

static thimble_status run_sample(const Build *build, thimble_context *context, int sample,
                                 thimble_error *error) {
    const thimble_samples *samples = build->options->samples;
    int index = 0;
    for (int i = 0; i < build->choices->count; i++) {
        if (!build->choices->inputs[i].pinned) {
            thimble_tensor tensor = {0};
            TRY(samples->read(samples->user, sample, i, &tensor, error));
            TRY(thimble_context_set_input(context, index++, &tensor, error));
        }
    }
    return thimble_context_run(context, NULL, error);
}

void run_probe_on_sample(Work *work, const Build *build, thimble_context *context, int sample) {
    thimble_error cause = {0};
    thimble_status status = run_sample(build, context, sample, &cause);
    if (status != THIMBLE_OK) {
        work_fail(work, status, "calibration sample %d of %d: %s", sample + 1,
                  build->options->samples->count, cause.message);
    }
    work_report(work, "calibrating", sample + 1, build->options->samples->count);
}
