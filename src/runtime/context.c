// Creating and destroying a context.
#include "runtime/context.h"

#include "base/options.h"
#include "runtime/memory/budget.h"
#include "runtime/plugins.h"
#include "runtime/seed.h"

enum {
    CACHE_LINE_BYTES = 64
};

static PlacementOrder *carve_orders(const thimble_engine *engine, Carver *carver) {
    PlacementOrder *orders = CARVE(carver, PlacementOrder, engine->plan.profile_count);
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        uint32_t *buffers = CARVE(carver, uint32_t, engine->programs[profile].buffer_count);
        if (orders) {
            orders[profile].buffers = buffers;
        }
    }
    return orders;
}

// The context itself takes the start of the block.
static thimble_context carve_context(const thimble_engine *engine, int threads, Carver *carver) {
    const Plan *plan = &engine->plan;
    thimble_context context = {.engine = engine, .io[THIMBLE_DEVICE].location = THIMBLE_DEVICE};
    (void)CARVE(carver, thimble_context, 1);
    context.bindings = CARVE(carver, Binding, port_count(plan));
    context.input_shapes = CARVE(carver, thimble_shape, plan->input_count);
    context.geometry = geometry_carve(engine, carver);
    context.own_inputs = CARVE(carver, OwnInput, plan->input_count);
    size_t growing_buffers = plan_grows(plan) ? engine->max_buffers : 0;
    context.own_outputs = CARVE(carver, OwnOutput, plan_grows(plan) ? plan->output_count : 0);
    context.wanted_bytes = CARVE(carver, uint64_t, growing_buffers);
    context.kept_bytes = CARVE(carver, uint64_t, growing_buffers);
    context.resizes = CARVE(carver, BlockResize, SHARED_BLOCK_COUNT + (size_t)plan->input_count);
    context.reserved_orders = carve_orders(engine, carver);
    context.addresses = CARVE(carver, void *, engine->max_buffers);
    context.results = CARVE(carver, thimble_tensor, plan->output_count);
    context.states = states_carve(plan, carver);
    context.plugin_instances = plugin_instances_carve(engine, carver);
    context.backend_state =
        carve_bytes(carver, engine->backend->context_bytes(engine, threads), CACHE_LINE_BYTES);
    return context;
}

size_t context_own_bytes(const thimble_engine *engine, int threads) {
    Carver counter = {0};
    carve_context(engine, threads, &counter);
    return counter.used;
}

static thimble_status check_shared_arena(const thimble_engine *engine, const thimble_arena *arena,
                                         thimble_error *error) {
    if (arena->block.location != engine->backend->location) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a CPU engine needs an arena on the host, and a CUDA engine one on the device");
    }
    if (arena->gpu.ordinal != engine->gpu.ordinal) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the arena is on GPU %d, but the engine is on GPU %d", arena->gpu.ordinal,
                    engine->gpu.ordinal);
    }
    if (arena->gpu.context != engine->gpu.context) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the arena and the engine were made in different CUDA contexts");
    }
    if (!arena->is_callers && arena->account->pool != engine->state->account.pool) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the arena and the engine must have the same pool, or both none");
    }
    return THIMBLE_OK;
}

static void join_engine_and_arena(thimble_context *context) {
    monitor_lock(&context->arena->turn);
    arena_add_tenant(context->arena, &context->tenant);
    monitor_unlock(&context->arena->turn);

    EngineState *state = context->engine->state;
    monitor_lock(&state->lock);
    context->next = state->contexts;
    state->contexts = context;
    monitor_unlock(&state->lock);
}

static void leave_engine_and_arena(thimble_context *context) {
    EngineState *state = context->engine->state;
    monitor_lock(&state->lock);
    thimble_context **link = &state->contexts;
    while (*link != context) {
        link = &(*link)->next;
    }
    *link = context->next;
    monitor_unlock(&state->lock);

    monitor_lock(&context->arena->turn);
    arena_remove_tenant(context->arena, &context->tenant);
    monitor_unlock(&context->arena->turn);
}

static thimble_status start_context(thimble_context *context, thimble_error *error) {
    const thimble_engine *engine = context->engine;
    if (context->arena == &context->own_arena) {
        TRY(arena_open(context->arena, &engine->state->account, &engine->gpu, error));
    }
    TRY(gpu_enter(&engine->gpu, error));
    thimble_status status = engine->backend->start(context, error);
    status = status == THIMBLE_OK ? states_open(context, error) : status;
    status = status == THIMBLE_OK ? plugin_instances_create(engine, context->geometry.only_profile,
                                                            &context->plugin_instances, error)
                                  : status;
    gpu_leave(&engine->gpu);
    return status;
}

static void stop_context(thimble_context *context) {
    const thimble_engine *engine = context->engine;
    bool has_entered = gpu_enter_to_clean_up(&engine->gpu);
    states_close(context);
    plugin_instances_destroy(engine, &context->plugin_instances);
    engine->backend->stop(context);
    gpu_leave_if(&engine->gpu, has_entered);
    if (context->arena == &context->own_arena) {
        arena_close(context->arena);
    }
    block_release(&engine->state->account, &context->own_block);
}

static thimble_status count_threads(const thimble_engine *engine, int requested, int profile,
                                    int *threads, thimble_error *error) {
    monitor_lock(&engine->state->prediction_lock);
    thimble_status status = choose_threads(engine, requested, profile, threads, error);
    monitor_unlock(&engine->state->prediction_lock);
    if (status == THIMBLE_OK && *threads < requested && engine->plan.device == THIMBLE_DEVICE_CPU) {
        log_message(&engine->logger, THIMBLE_LOG_INFO,
                    "the engine's budget has room for %d of the %d threads asked for", *threads,
                    requested);
    }
    return status;
}

thimble_status thimble_context_create(const thimble_engine *engine,
                                      const thimble_context_options *options,
                                      thimble_context **created, thimble_error *error) {
    static const thimble_context_options defaults;
    options = options ? options : &defaults;
    CHECK_NOT_NULL(created, error);
    *created = NULL;
    CHECK_NOT_NULL(engine, error);
    if (engine->plan_only) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine was loaded with plan_only, so it cannot run. Load it without");
    }
    int threads = 0;
    int profile = 0;
    TRY(CHECK_OPTIONS(options, error));
    TRY(profile_from_options(&engine->plan, options->has_profile, options->profile, &profile,
                             error));
    TRY(count_threads(engine, options->threads, profile, &threads, error));
    if (options->arena) {
        TRY(check_shared_arena(engine, options->arena, error));
    }

    Account *account = &engine->state->account;
    thimble_memory_use before = account_use(account);
    Block block = {0};
    TRY(block_allocate(account, &block, context_own_bytes(engine, threads), error));
    Carver carver = {.block = block.memory, .capacity = block.bytes};
    thimble_context *context = block.memory;
    *context = carve_context(engine, threads, &carver);
    context->own_block = block;
    context->ignores_overflow = options->ignores_overflow;
    context->io[THIMBLE_HOST].is_managed = engine->info.shares_buffers;
    for (uint32_t i = 0; i < engine->plan.input_count; i++) {
        context->own_inputs[i].block.is_managed = engine->info.shares_buffers;
    }
    geometry_set_threads(&context->geometry, engine, threads);
    context->geometry.only_profile = profile;
    context->arena = options->arena ? options->arena : &context->own_arena;

    thimble_status status = start_context(context, error);
    if (status != THIMBLE_OK) {
        stop_context(context);
        return status;
    }
    seed_unpredictably(context);
    join_engine_and_arena(context);
    engine_log_step(engine, "created a context", before);
    *created = context;
    return THIMBLE_OK;
}

void thimble_context_destroy(thimble_context *context) {
    if (context) {
        thimble_context_trim(context);
        leave_engine_and_arena(context);
        stop_context(context);
    }
}
