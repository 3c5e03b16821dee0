// Loading and destroying an engine.
#include "runtime/engine.h"

#include "base/options.h"
#include "format/plan_check.h"
#include "format/plan_encoding.h"
#include "runtime/memory/budget.h"
#include "runtime/plugins.h"

#include <stdio.h>

// What shares one block with the plan.
typedef struct EngineParts {
    thimble_engine *engine;
    EngineState *state;
    Plan plan;
    uint64_t *repeat_masks;
    InfoArrays info;
} EngineParts;

static bool carve_parts(const EngineHeader *header, const uint8_t *plan_bytes, Carver *carver,
                        EngineParts *parts) {
    parts->engine = CARVE(carver, thimble_engine, 1);
    parts->state = CARVE(carver, EngineState, 1);
    size_t size = header->sections[SECTION_PLAN].size;
    if (!plan_decode(plan_bytes, size, header->version, carver, &parts->plan)) {
        return false;
    }
    parts->repeat_masks = CARVE(carver, uint64_t, parts->plan.size_count);
    parts->info = info_carve(&parts->plan, carver);
    return !carver->block || carver->used <= carver->capacity;
}

static thimble_status decode_and_check(const Source *source, const EngineHeader *header,
                                       const uint8_t *plan_bytes, Account *account, Block *block,
                                       EngineParts *parts, thimble_error *error) {
    Carver counter = {0};
    if (!carve_parts(header, plan_bytes, &counter, parts)) {
        return engine_is_damaged(source, "its plan is malformed", error);
    }
    TRY(block_allocate(account, block, counter.used, error));
    Carver carver = {.block = block->memory, .capacity = block->bytes};
    if (!carve_parts(header, plan_bytes, &carver, parts)) {
        return engine_is_damaged(source, "it changed while it was being read", error);
    }
    thimble_error fault;
    if (plan_check(&parts->plan, header, parts->repeat_masks, &fault) != THIMBLE_OK) {
        return engine_is_damaged(source, fault.message, error);
    }
    return THIMBLE_OK;
}

// Makes an engine that has its plan and nothing else. On success the source is the engine's.
static thimble_status read_plan(const Source *source, const thimble_engine_options *options,
                                thimble_engine **result, thimble_error *error) {
    Account account;
    EngineHeader header;
    Mapping mapping;
    TRY(CHECK_OPTIONS(options, error));
    TRY(account_open(&account, &options->allocator, options->pool, error));
    TRY(engine_header_read(source, &header, error));
    TRY(engine_section_map(source, &header, SECTION_PLAN, &mapping, error));
    Block block = {0};
    EngineParts parts;
    thimble_status status =
        decode_and_check(source, &header, mapping.bytes, &account, &block, &parts, error);
    mapping_close(&mapping);
    if (status != THIMBLE_OK) {
        block_release(&account, &block);
        return status;
    }

    thimble_engine *engine = parts.engine;
    bool is_cuda = parts.plan.device == THIMBLE_DEVICE_CUDA;
    *engine = (thimble_engine){.source = *source,
                               .header = header,
                               .plan = parts.plan,
                               .repeat_masks = parts.repeat_masks,
                               .info = info_from_plan(&parts.plan, &parts.info),
                               .logger = options->logger,
                               .plan_only = options->plan_only,
                               .backend = is_cuda ? &CUDA_BACKEND : &CPU_BACKEND,
                               .state = parts.state,
                               .own_block = block};
    snprintf(engine->name, sizeof engine->name, "%s", source->name);
    engine->source.name = engine->name;
    *engine->state =
        (EngineState){.account = account,
                      .file_time = source->modified,
                      .weights = {.location = engine->backend->location, .is_mapped = !is_cuda},
                      .code = {.location = engine->backend->location, .is_mapped = true}};
    monitor_init(&engine->state->lock);
    monitor_init(&engine->state->prediction_lock);
    *result = engine;
    return THIMBLE_OK;
}

static thimble_status prepare_for_target(thimble_engine *engine, thimble_error *error) {
    const Plan *plan = &engine->plan;
    engine->programs = &plan->programs[(size_t)engine->target * plan->profile_count];
    for (uint32_t profile = 0; profile < plan->profile_count; profile++) {
        uint32_t buffers = engine->programs[profile].buffer_count;
        engine->max_buffers = (uint32_t)larger_of(engine->max_buffers, buffers);
    }
    Carver counter = {0};
    geometry_carve(engine, &counter);
    engine_plugins_carve(engine, &counter);
    plugin_instances_carve(engine, &counter);
    Block *block = &engine->target_block;
    TRY(block_allocate(&engine->state->account, block, counter.used, error));
    Carver carver = {.block = block->memory, .capacity = block->bytes};
    engine->state->prediction = geometry_carve(engine, &carver);
    engine->plugins = engine_plugins_carve(engine, &carver);
    engine->plugin_originals = plugin_instances_carve(engine, &carver);
    return THIMBLE_OK;
}

static thimble_status make_runnable(thimble_engine *engine, const thimble_engine_options *options,
                                    thimble_error *error) {
    Account *account = &engine->state->account;
    TRY(engine_check_room(engine, error));
    TRY(engine_section_scan(&engine->source, &engine->header, SECTION_STREAM, error));
    thimble_memory_use before = account_use(account);
    TRY(block_allocate(account, &engine->backend_block, engine->backend->engine_bytes(engine),
                       error));
    engine_log_step(engine, "prepared the back end", before);

    if (engine->backend->location == THIMBLE_DEVICE) {
        TRY(gpu_attach(&engine->gpu, options->gpu, &engine->logger, error));
        if (options->exclusive_gpu) {
            gpu_give_back_stacks(&engine->gpu, &engine->logger);
        }
    }
    TRY(gpu_enter(&engine->gpu, error));
    thimble_status status = engine_load_weights_and_code(engine, error);
    if (status == THIMBLE_OK) {
        status = plugin_instances_create(engine, ANY_PROFILE, &engine->plugin_originals, error);
    }
    gpu_leave(&engine->gpu);
    return status;
}

static thimble_status finish_loading(thimble_engine *engine, const thimble_engine_options *options,
                                     thimble_error *error) {
    TRY(engine->backend->choose_target(engine, options, error));
    TRY(prepare_for_target(engine, error));
    budget_allow_for_tables(engine);
    engine_log_step(engine, "read the plan", (thimble_memory_use){0});
    if (!engine->plan_only) {
        TRY(engine_find_plugins(engine, options, error));
        TRY(make_runnable(engine, options, error));
    }
    if (engine->plan_only || (!gpu_is_attached(&engine->gpu) && !engine_runs_from_file(engine))) {
        source_close(&engine->source);
    }
    return THIMBLE_OK;
}

// Takes over the source.
static thimble_status load(Source *source, const thimble_engine_options *options,
                           thimble_engine **result, thimble_error *error) {
    static const thimble_engine_options defaults;
    options = options ? options : &defaults;
    thimble_engine *engine = NULL;
    thimble_status status = read_plan(source, options, &engine, error);
    if (status != THIMBLE_OK) {
        source_close(source);
        return status;
    }
    status = finish_loading(engine, options, error);
    if (status != THIMBLE_OK) {
        thimble_engine_destroy(engine);
        return status;
    }
    *result = engine;
    return THIMBLE_OK;
}

thimble_status thimble_engine_load(const char *path, const thimble_engine_options *options,
                                   thimble_engine **engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    CHECK_NOT_NULL(path, error);
    Source source;
    TRY(source_open(&source, path, error));
    return load(&source, options, engine, error);
}

thimble_status thimble_engine_load_descriptor(int descriptor, const thimble_engine_options *options,
                                              thimble_engine **engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    Source source;
    TRY(source_open_descriptor(&source, descriptor, error));
    return load(&source, options, engine, error);
}

thimble_status thimble_engine_load_bytes(const void *bytes, size_t size,
                                         const thimble_engine_options *options,
                                         thimble_engine **engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    if (!bytes && size > 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the engine's bytes are NULL");
    }
    Source source = source_from_bytes(bytes, size);
    return load(&source, options, engine, error);
}

void thimble_engine_destroy(thimble_engine *engine) {
    if (!engine) {
        return;
    }
    EngineState *state = engine->state;
    if (state->is_resident || engine->plugin_originals.count > 0) {
        bool has_entered = gpu_enter_to_clean_up(&engine->gpu);
        plugin_instances_destroy(engine, &engine->plugin_originals);
        if (state->is_resident) {
            engine_unload_weights_and_code(engine);
        }
        gpu_leave_if(&engine->gpu, has_entered);
    }
    gpu_detach(&engine->gpu);
    source_close(&engine->source);
    monitor_destroy(&state->lock);
    monitor_destroy(&state->prediction_lock);
    block_release(&state->account, &engine->backend_block);
    block_release(&state->account, &engine->target_block);
    block_release(&state->account, &engine->own_block);
}

thimble_memory_use thimble_engine_memory_use(const thimble_engine *engine) {
    return account_use(&engine->state->account);
}
