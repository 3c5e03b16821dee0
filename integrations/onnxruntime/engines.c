#include "engines.h"

#include "base/values.h"
#include "group.h"
#include "runner.h"

#include <inttypes.h>

typedef struct GroupRequest {
    const OrtGraph *graph;
    int64_t budget;
    bool plan_only;
} GroupRequest;

static thimble_status load_cached(const Engines *engines, thimble_builder *builder,
                                  const GroupRequest *request, thimble_engine **engine,
                                  thimble_error *error) {
    const ProviderSettings *settings = engines->settings;
    thimble_build_options options = settings->build;
    options.device = engines->device;
    options.budget = request->budget;
    const thimble_engine_options loading = {.gpu = options.gpu,
                                            .plan_only = request->plan_only,
                                            .logger = settings->logger,
                                            .pool = engines->pool};
    return thimble_builder_load(builder, &options, &loading, engine, error);
}

static thimble_status build_group(const Engines *engines, NodeGroup *group,
                                  const GroupRequest *request, thimble_engine **engine,
                                  thimble_error *error) {
    const ProviderSettings *settings = engines->settings;
    thimble_builder *builder = NULL;
    const thimble_builder_options options = {settings->logger};
    TRY(group_create_builder(group, &options, &builder, error));
    thimble_status status = profiles_apply_with_bounds(&settings->profiles, group, builder, error);
    if (status == THIMBLE_OK) {
        status = load_cached(engines, builder, request, engine, error);
    }
    thimble_builder_destroy(builder);
    bool may_lack_bound = status == THIMBLE_ERROR_ARGUMENT && request->budget != 0;
    if (may_lack_bound || status == THIMBLE_ERROR_NEEDS_SHAPE) {
        error_append(error, ". Here, a range is given with trt_profile_min_shapes, _opt_shapes and "
                            "_max_shapes, which may name any tensor of the model");
    }
    return status;
}

static thimble_status build(Engines *engines, const GroupRequest *request, thimble_engine **engine,
                            thimble_error *error) {
    OfferedGraph graph;
    NodeGroup group = {0};
    thimble_status status = graph_read(request->graph, &graph, error);
    if (status == THIMBLE_OK) {
        status = group_collect(&graph, 0, &group, error);
    }
    if (status == THIMBLE_OK) {
        status = build_group(engines, &group, request, engine, error);
    }
    pile_release(&group.pile);
    pile_release(&graph.pile);
    TRY(status);
    engines->device = thimble_engine_get_info(*engine)->device;
    return THIMBLE_OK;
}

// Finds the smallest budget of each group, and what the session's leaves beyond them all.
static thimble_status find_needs(Engines *engines, const OrtGraph **graphs, size_t count,
                                 int64_t *needs, int64_t *spare, thimble_error *error) {
    int64_t budget = engines->settings->build.budget;
    *spare = budget - engines->spent;
    if (count == 1 && engines->spent == 0) {
        return THIMBLE_OK; // it gets all
    }
    for (size_t i = 0; i < count; i++) {
        thimble_engine *plan = NULL;
        TRY(build(engines, &(GroupRequest){graphs[i], THIMBLE_BUDGET_MIN, true}, &plan, error));
        needs[i] = thimble_engine_get_info(plan)->budget;
        *spare -= needs[i];
        thimble_engine_destroy(plan);
    }
    if (*spare < 0) {
        return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                    "a budget of %s cannot be met; the model's parts need %" PRId64
                    " bytes together. Raise the budget, or use smaller shapes",
                    size_text(budget).text, budget - *spare);
    }
    return THIMBLE_OK;
}

// Takes over the engine. `total` is its memory at the largest shapes, or THIMBLE_UNKNOWN.
static thimble_status start_runner(Engines *engines, thimble_engine *engine, const OrtNode *fused,
                                   OrtNodeComputeInfo **runner, int64_t *total,
                                   thimble_error *error) {
    const ProviderSettings *settings = engines->settings;
    thimble_memory memory = {0};
    const thimble_usage usage = {.threads = settings->build.threads};
    thimble_status status = thimble_engine_predict(engine, &usage, &memory, NULL, error);
    *total = memory.total;
    if (status == THIMBLE_OK && !engines->arena) {
        bool is_on_gpu = engines->device == THIMBLE_DEVICE_CUDA;
        const thimble_arena_options sharing = {is_on_gpu ? THIMBLE_DEVICE : THIMBLE_HOST,
                                               settings->build.gpu, .pool = engines->pool};
        status = thimble_arena_create(&sharing, &engines->arena, error);
    }
    if (status != THIMBLE_OK) {
        thimble_engine_destroy(engine);
        return status;
    }
    const thimble_context_options options = {settings->build.threads, .arena = engines->arena};
    return runner_create(engine, &options, fused, runner, error);
}

static thimble_status compile_all(Engines *engines, Pile *pile, const OrtGraph **graphs,
                                  const OrtNode **fused, size_t count, OrtNodeComputeInfo **runners,
                                  thimble_error *error) {
    const ProviderSettings *settings = engines->settings;
    bool shares_budget = settings->build.budget > 0;
    int64_t *needs = NULL;
    int64_t spare = 0;
    TAKE(pile, needs, count);
    const thimble_pool_options capping = {.device_cap = settings->choices.device_cap};
    if (capping.device_cap && !engines->pool) {
        TRY(thimble_pool_create(&capping, &engines->pool, error));
    }
    if (shares_budget) {
        TRY(find_needs(engines, graphs, count, needs, &spare, error));
    }
    // Each gets an even share of what is spare, and passes on what it does not use.
    for (size_t i = 0; i < count; i++) {
        int64_t share = needs[i] + spare / (int64_t)(count - i);
        const GroupRequest request = {graphs[i], shares_budget ? share : settings->build.budget};
        thimble_engine *engine = NULL;
        int64_t total = 0;
        size_t nodes = 0;
        ASK(Graph_GetNumNodes(graphs[i], &nodes));
        TRY(build(engines, &request, &engine, error));
        TRY(start_runner(engines, engine, fused[i], &runners[i], &total, error));
        if (shares_budget) {
            engines->spent += total;
            spare -= total - needs[i];
        }
        log_message(&settings->logger, THIMBLE_LOG_INFO, "an engine for %zu nodes on the %s: %s",
                    nodes, engines->device == THIMBLE_DEVICE_CPU ? "CPU" : "GPU",
                    size_text(total).text);
    }
    return THIMBLE_OK;
}

thimble_status engines_compile(Engines *engines, const OrtGraph **graphs, const OrtNode **fused,
                               size_t count, OrtNodeComputeInfo **runners, thimble_error *error) {
    for (size_t i = 0; i < count; i++) {
        runners[i] = NULL;
    }
    Pile pile = {0};
    thimble_status status = compile_all(engines, &pile, graphs, fused, count, runners, error);
    pile_release(&pile);
    for (size_t i = 0; status != THIMBLE_OK && i < count; i++) {
        runner_destroy(runners[i]);
        runners[i] = NULL;
    }
    return status;
}
