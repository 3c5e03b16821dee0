// Bringing an engine's weights and code in, letting them go while it is idle, and taking them back.
#include "base/options.h"
#include "runtime/context.h"

#include <stdlib.h>

void engine_log_step(const thimble_engine *engine, const char *step, thimble_memory_use before) {
    if (!engine->logger.write) {
        return;
    }
    thimble_memory_use now = account_use(&engine->state->account);
    int64_t host = now.host - before.host;
    int64_t device = now.device - before.device;
    int64_t mapped = now.mapped - before.mapped;
    log_message(&engine->logger, THIMBLE_LOG_VERBOSE,
                "%s: host %c%s, device %c%s, mapped %c%s; now %s in all", step,
                host < 0 ? '-' : '+', size_text(llabs(host)).text, device < 0 ? '-' : '+',
                size_text(llabs(device)).text, mapped < 0 ? '-' : '+',
                size_text(llabs(mapped)).text, size_text(now.host + now.device + now.mapped).text);
}

static BlockResize weights_resize(const thimble_engine *engine) {
    return (BlockResize){&engine->state->account, &engine->state->weights,
                         engine->header.sections[SECTION_WEIGHTS].size, "weights"};
}

static BlockResize code_resize(const thimble_engine *engine) {
    return (BlockResize){&engine->state->account, &engine->state->code, engine->code_bytes, "code"};
}

thimble_status engine_check_room(const thimble_engine *engine, thimble_error *error) {
    Block backend_block = {0};
    BlockResize resizes[] = {
        weights_resize(engine),
        code_resize(engine),
        {&engine->state->account, &backend_block, engine->backend->engine_bytes(engine), ""},
    };
    return blocks_check_room(resizes, COUNT_OF(resizes), error);
}

void engine_unload_weights_and_code(const thimble_engine *engine) {
    EngineState *state = engine->state;
    engine->backend->unload(engine);
    block_release(&state->account, &state->weights);
    block_release(&state->account, &state->code);
    state->weights_address = NULL;
    state->is_resident = false;
}

thimble_status engine_load_weights_and_code(const thimble_engine *engine, thimble_error *error) {
    EngineState *state = engine->state;
    thimble_memory_use before = account_use(&state->account);
    BlockResize resizes[] = {weights_resize(engine), code_resize(engine)};
    thimble_status status = blocks_resize(resizes, COUNT_OF(resizes), error);
    if (status == THIMBLE_OK) {
        status = engine->backend->load(engine, error);
    }
    if (status != THIMBLE_OK) {
        engine_unload_weights_and_code(engine);
        return status;
    }
    state->is_resident = true;
    engine_log_step(engine, "loaded weights and code", before);
    return THIMBLE_OK;
}

thimble_status engine_enter(const thimble_engine *engine, Residency residency,
                            thimble_error *error) {
    EngineState *state = engine->state;
    thimble_status status = THIMBLE_OK;
    monitor_lock(&state->lock);
    if (!state->is_resident && residency == RESIDENCY_RESTORED) {
        status = engine_load_weights_and_code(engine, error);
    } else if (!state->is_resident && residency == RESIDENCY_REQUIRED) {
        status = FAIL(error, THIMBLE_ERROR_ARGUMENT,
                      "the engine has released its device memory, and cannot take it back while "
                      "the stream is capturing. Run once before the capture");
    }
    state->visitors += status == THIMBLE_OK;
    monitor_unlock(&state->lock);
    return status;
}

void engine_leave(const thimble_engine *engine) {
    monitor_lock(&engine->state->lock);
    engine->state->visitors--;
    monitor_unlock(&engine->state->lock);
}

static thimble_status release_while_locked(const thimble_engine *engine, thimble_error *error) {
    EngineState *state = engine->state;
    if (state->visitors > 0) {
        return FAIL(error, THIMBLE_ERROR_BUSY,
                    "the engine cannot release its device memory while another thread is using "
                    "one of its contexts");
    }
    TRY(gpu_enter(&engine->gpu, error));
    thimble_memory_use before = account_use(&state->account);
    for (thimble_context *context = state->contexts; context; context = context->next) {
        context_release_working_memory(context);
    }
    engine_unload_weights_and_code(engine);
    engine_log_step(engine, "released the device", before);
    gpu_leave(&engine->gpu);
    return THIMBLE_OK;
}

thimble_status thimble_engine_release_device(const thimble_engine *engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    if (!gpu_is_attached(&engine->gpu)) {
        return THIMBLE_OK;
    }
    monitor_lock(&engine->state->lock);
    thimble_status status = release_while_locked(engine, error);
    monitor_unlock(&engine->state->lock);
    return status;
}
