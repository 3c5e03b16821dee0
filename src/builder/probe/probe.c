#include "builder/probe/probe.h"

#include "builder/probe/gpu_plugins.h"
#include "format/plugin_step.h"

typedef LIST(thimble_plugin) PluginList;

static void destroy_engine(void *engine) {
    thimble_engine_destroy(engine);
}

static void destroy_context(void *context) {
    thimble_context_destroy(context);
}

static void add_plugin(Work *work, PluginList *plugins, const thimble_plugin *plugin) {
    if (plugin && !plugins_find(plugins->items, plugins->count, plugin_full_name(plugin).text)) {
        LIST_PUSH(work, *plugins, *plugin);
    }
}

thimble_context *open_probe(const Build *build, Graph *graph, const EngineRequest *request) {
    Work *work = graph->work;
    thimble_error *error = work_error(work);
    PluginList plugins = {0};
    if (build->gpus.count == 0) {
        bridge_gpu_plugins(graph, build->options->gpu);
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const OpaqueCall *call = graph->nodes.items[i]->opaque;
        add_plugin(work, &plugins, call ? call->plugin : NULL);
    }
    EngineRequest temporary = *request;
    temporary.path = work_format(work, "%s/thimble-probe.engine", temporary_directory().text);
    Draft draft = draft_engine(graph, &temporary);
    int descriptor = -1;
    work_check(work, engine_writer_seal(draft.writer, &draft.plan, &descriptor, error));

    thimble_engine *engine = NULL;
    thimble_engine_options options = {
        .gpu = build->options->gpu, .plugin_count = plugins.count, .plugins = plugins.items};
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
    options->gpu = build->options->gpu;
    options->samples = build->options->samples;
    return (Build){.model = build->model, .choices = build->choices, .options = options};
}

static thimble_status run_sample(const Build *build, thimble_context *context, int sample,
                                 thimble_error *error) {
    const thimble_samples *samples = build->options->samples;
    int index = 0;
    for (int i = 0; i < build->choices->count; i++) {
        if (input_is_given(&build->choices->inputs[i])) {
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
