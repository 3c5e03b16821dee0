// The public calls that make a builder and build with it.
// Each call does its work inside work_run, so that a failure is a status.
#include "builder/api/builder.h"

#include "base/options.h"
#include "builder/api/guard_build.h"
#include "builder/cache/engine_cache.h"
#include "builder/compile/compile.h"
#include "builder/compile/devices.h"
#include "builder/model/model_graph.h"
#include "builder/ports/state/pairing.h"
#include "builder/probe/reference.h"
#include "builder/support/folders.h"
#include "builder/targets/cuda/tuning/tuner.h"

// The arguments of one call, for the function that work_run is given.
typedef struct BuilderCall {
    thimble_builder *builder;
    const char *name; // of a file
    const void *value;
    size_t count;
    const ReferenceRun *run;
    thimble_cached_engine *cached;
    const thimble_engine_options *loading;
    thimble_engine **loaded;
    Graph *graph;
    Work *work;
    thimble_graph *source;
    const thimble_port *outputs;
} BuilderCall;

static void adopt_graph(void *argument) {
    BuilderCall *call = argument;
    Work *work = call->work;
    thimble_builder *builder = WORK_NEW(work, thimble_builder, 1);
    builder->work = work;
    builder->source = call->source;
    retain_graph(work, call->source);
    builder->model = onnx_prepare(work, call->source->state->model);

    int count = 0;
    const thimble_port *ports = onnx_inputs(builder->model, &count, &builder->required_count);
    builder->ports = WORK_NEW(work, thimble_port, (size_t)count);
    for (int i = 0; i < count; i++) {
        builder->ports[i] = ports[i];
    }
    builder->choices = open_choices(work, builder->ports, count, builder->required_count);
    call->builder = builder;
}

thimble_status thimble_builder_create_from_graph(thimble_graph *graph, thimble_builder **builder,
                                                 thimble_error *error) {
    CHECK_NOT_NULL(builder, error);
    *builder = NULL;
    if (!graph || graph->outer) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a builder needs a model's own graph");
    }
    BuilderCall call = {.source = graph, .work = work_create(work_logger(graph->state->work))};
    if (!call.work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(call.work, adopt_graph, &call, error);
    if (status != THIMBLE_OK) {
        work_destroy(call.work);
        return status;
    }
    *builder = call.builder;
    return THIMBLE_OK;
}

static thimble_status create(const char *path, const void *bytes, size_t size,
                             const thimble_builder_options *options, thimble_builder **builder,
                             thimble_error *error) {
    if (!builder || (!path && !bytes)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the model and the result must not be NULL");
    }
    *builder = NULL;
    thimble_graph *graph = NULL;
    TRY(path ? thimble_graph_read(path, options, &graph, error)
             : thimble_graph_read_bytes(bytes, size, NULL, options, &graph, error));
    thimble_status status = thimble_builder_create_from_graph(graph, builder, error);
    thimble_graph_destroy(graph);
    return status;
}

thimble_status thimble_builder_create(const char *model_path,
                                      const thimble_builder_options *options,
                                      thimble_builder **builder, thimble_error *error) {
    return create(model_path, NULL, 0, options, builder, error);
}

thimble_status thimble_builder_create_from_bytes(const void *bytes, size_t size,
                                                 const thimble_builder_options *options,
                                                 thimble_builder **builder, thimble_error *error) {
    return create(NULL, bytes, size, options, builder, error);
}

thimble_graph *thimble_builder_graph(const thimble_builder *builder) {
    return builder->source;
}

void thimble_builder_destroy(thimble_builder *builder) {
    if (builder) {
        work_destroy(builder->work);
    }
}

const thimble_port *thimble_builder_inputs(const thimble_builder *builder, int *count) {
    *count = builder->required_count;
    return builder->ports;
}

const thimble_port *thimble_builder_optional_inputs(const thimble_builder *builder, int *count) {
    *count = builder->choices.count - builder->required_count;
    return builder->ports + builder->required_count;
}

const thimble_port *thimble_builder_all_inputs(const thimble_builder *builder, int *count) {
    *count = builder->choices.count;
    return builder->ports;
}

const char *thimble_builder_input_to_pin(const thimble_builder *builder) {
    return builder->input_to_pin;
}

const char *thimble_builder_failed_node(const thimble_builder *builder) {
    return builder->failed_node;
}

// ---- Building ----

// While kernels are chosen, the graph's origin is the name of a result and not of a node.
static void keep_failed_node(void *argument) {
    const BuilderCall *call = argument;
    const char *name = call->graph->origin;
    for (int i = 0; i < call->graph->nodes.count; i++) {
        const Node *node = call->graph->nodes.items[i];
        if (node->outputs[0]->name == call->graph->origin && node->origins.count > 0) {
            name = node->origins.items[0];
        }
    }
    call->builder->failed_node = work_format(call->builder->work, "%s", name);
}

// Gives `function` a Work of its own, so that the builder can be used again after any failure.
static thimble_status use_model(void (*function)(void *), BuilderCall *call, thimble_error *error) {
    thimble_builder *builder = call->builder;
    builder->input_to_pin = NULL;
    builder->failed_node = NULL;
    static const thimble_build_options defaults;
    const thimble_build_options *options = call->value ? call->value : &defaults;
    TRY(CHECK_OPTIONS(options, error));
    call->value = options;
    call->work = work_create(work_logger(builder->work));
    if (!call->work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    work_set_progress(call->work, options->progress);
    thimble_status status = work_run(call->work, function, call, error);
    if (status != THIMBLE_OK && call->graph) {
        // The name belongs to the model, so it outlives this build.
        builder->input_to_pin =
            status == THIMBLE_ERROR_NEEDS_PIN ? call->graph->input_to_pin : NULL;
        if (call->graph->origin) {
            work_run(builder->work, keep_failed_node, call, NULL);
        }
    }
    work_destroy(call->work);
    return status;
}

static thimble_port port_of_output(Work *work, const Tensor *output) {
    thimble_port port = {work_format(work, "%s", output->name), output->type, {output->shape.rank}};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        const char *name = output->dim_names[axis];
        port.dim_names[axis] = name ? work_format(work, "%s", name) : "";
    }
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const Expr *size = output->shape.dims[axis];
        port.shape.dims[axis] =
            expr_is_constant(size) && !output->varying_rank ? size->max : THIMBLE_UNKNOWN;
    }
    return port;
}

static void keep_outputs(void *argument) {
    BuilderCall *call = argument;
    const TensorList *outputs = &call->graph->outputs;
    thimble_port *ports = WORK_NEW(call->builder->work, thimble_port, (size_t)outputs->count);
    for (int i = 0; i < outputs->count; i++) {
        ports[i] = port_of_output(call->builder->work, outputs->items[i]);
    }
    call->outputs = ports;
    call->count = (size_t)outputs->count;
}

static void check(void *argument) {
    BuilderCall *call = argument;
    const thimble_builder *builder = call->builder;
    call->graph = graph_create(call->work);
    const InputChoices *choices =
        settle_states(call->graph, builder->model, &builder->choices, false);
    import_graph(&(Build){builder->model, choices, call->value}, call->graph);
    profile_ranges(call->graph, choices);
    work_check(call->work, work_run(builder->work, keep_outputs, call, work_error(call->work)));
}

thimble_status thimble_builder_check(thimble_builder *builder, const thimble_port **outputs,
                                     int *output_count, thimble_error *error) {
    if (!builder) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the builder must not be NULL");
    }
    BuilderCall call = {builder};
    thimble_status status = use_model(check, &call, error);
    if (outputs) {
        *outputs = call.outputs;
    }
    if (output_count) {
        *output_count = (int)call.count;
    }
    return status;
}

static void build_engine(void *argument, const thimble_build_options *options, const char *path) {
    BuilderCall *call = argument;
    call->graph = graph_create(call->work);
    compile_model(call->graph, call->builder->model, &call->builder->choices, options, path);
}

static void tune_and_build(void *argument, const thimble_build_options *options, const char *path) {
    BuilderCall *call = argument;
    if (options->tune) {
        build_tuned(call->work, options, path, build_engine, call);
    } else {
        build_engine(call, options, path);
    }
    trim_cache(call->work, options, NULL);
}

static void build(void *argument) {
    BuilderCall *call = argument;
    guard_build(call->work, call->builder->model, call->value, call->name);
    tune_and_build(call, call->value, call->name);
}

static void open_cached(void *argument) {
    BuilderCall *call = argument;
    guard_build(call->work, call->builder->model, call->value, NULL);
    const CacheRequest request = {call->builder->model,
                                  &call->builder->choices,
                                  call->value,
                                  tune_and_build,
                                  call,
                                  call->loading,
                                  call->loaded};
    find_or_build(call->work, &request, call->cached);
}

static thimble_status use_cache(BuilderCall call, thimble_error *error) {
    if (!call.builder || !call.cached) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the builder and the result must not be NULL");
    }
    *call.cached = (thimble_cached_engine){0};
    thimble_status status = use_model(open_cached, &call, error);
    if (status != THIMBLE_OK || call.loaded) {
        thimble_cached_engine_release(call.cached, false);
    }
    return status;
}

thimble_status thimble_builder_load(thimble_builder *builder, const thimble_build_options *options,
                                    const thimble_engine_options *loading, thimble_engine **engine,
                                    thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    thimble_cached_engine file;
    return use_cache((BuilderCall){builder, .value = options, .cached = &file, .loading = loading,
                                   .loaded = engine},
                     error);
}

thimble_status thimble_builder_open_cached(thimble_builder *builder,
                                           const thimble_build_options *options,
                                           thimble_cached_engine *engine, thimble_error *error) {
    return use_cache((BuilderCall){builder, .value = options, .cached = engine}, error);
}

thimble_status thimble_builder_build_cached(thimble_builder *builder,
                                            const thimble_build_options *options,
                                            thimble_cached_engine *engine, thimble_error *error) {
    TRY(thimble_builder_open_cached(builder, options, engine, error));
    cached_engine_close(engine);
    return THIMBLE_OK;
}

thimble_status thimble_builder_build(thimble_builder *builder, const thimble_build_options *options,
                                     const char *engine_path, thimble_error *error) {
    if (!builder || !engine_path) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the builder and the path must not be NULL");
    }
    return use_model(build, &(BuilderCall){builder, engine_path, options}, error);
}

// ---- Checking results ----

static thimble_status check_run(const thimble_builder *builder, const ReferenceRun *run,
                                thimble_error *error) {
    if (!builder || !run->visit || (!run->inputs && builder->required_count > 0)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the builder, the inputs and the visitor must not be NULL");
    }
    return THIMBLE_OK;
}

static void interpret(void *argument) {
    BuilderCall *call = argument;
    call->graph = graph_create(call->work);
    interpret_model(call->graph, call->builder->model,
                    without_optional_inputs(call->work, &call->builder->choices), call->run);
}

thimble_status thimble_builder_interpret(thimble_builder *builder, const thimble_tensor *inputs,
                                         thimble_layer_visitor visit, void *user,
                                         thimble_error *error) {
    const ReferenceRun run = {inputs, visit, user};
    TRY(check_run(builder, &run, error));
    return use_model(interpret, &(BuilderCall){builder, .run = &run}, error);
}

thimble_status thimble_builder_interpret_rounded(thimble_builder *builder,
                                                 const thimble_tensor *inputs, int bits, int seed,
                                                 thimble_layer_visitor visit, void *user,
                                                 thimble_error *error) {
    const ReferenceRun run = {inputs, visit, user, {bits, seed}};
    TRY(check_run(builder, &run, error));
    if (bits < 2 || bits > 21) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "floats can be rounded to between 2 and 21 bits, not %d", bits);
    }
    return use_model(interpret, &(BuilderCall){builder, .run = &run}, error);
}

static void trace(void *argument) {
    BuilderCall *call = argument;
    const thimble_builder *builder = call->builder;
    call->graph = graph_create(call->work);
    guard_build(call->work, builder->model, call->value, NULL);
    compile_and_trace_model(call->graph, builder->model,
                            without_optional_inputs(call->work, &builder->choices), call->value,
                            call->run);
}

thimble_status thimble_builder_trace(thimble_builder *builder, const thimble_build_options *options,
                                     const thimble_tensor *inputs, thimble_layer_visitor visit,
                                     void *user, thimble_error *error) {
    const ReferenceRun run = {inputs, visit, user};
    TRY(check_run(builder, &run, error));
    return use_model(trace, &(BuilderCall){builder, .value = options, .run = &run}, error);
}
