// Connects the CUDA parts to engines and contexts.
#include "runtime/cuda/check_slots.h"
#include "runtime/cuda/run.h"
#include "runtime/cuda/target.h"
#include "runtime/cuda/upload.h"

// The runner itself takes the start of the block.
static CudaRunner carve_runner(const thimble_engine *engine, Carver *carver) {
    (void)CARVE(carver, CudaRunner, 1);
    CudaRunner runner = {.replay = replay_carve(engine, carver)};
    runner.staging = staging_carve(engine, carver);
    return runner;
}

static size_t context_bytes(const thimble_engine *engine, int threads) {
    (void)threads;
    Carver counter = {0};
    carve_runner(engine, &counter);
    return counter.used;
}

static thimble_status start(thimble_context *context, thimble_error *error) {
    const thimble_engine *engine = context->engine;
    CudaRunner *runner = context->backend_state;
    Carver carver = {.block = context->backend_state, .capacity = context_bytes(engine, 1)};
    *runner = carve_runner(engine, &carver);

    // It waits for the default stream, where a caller without streams has filled its inputs.
    CudaStream stream = NULL;
    TRY(cuda_check(engine->gpu.driver, engine->gpu.driver->cuStreamCreate(&stream, 0),
                   "create a stream", error));
    runner->stream = stream;
    TRY(map_check_slots(context, error));
    return staging_start(&runner->staging, engine, error);
}

static void stop(thimble_context *context) {
    CudaRunner *runner = context->backend_state;
    staging_stop(&runner->staging, context->engine->gpu.driver);
    unmap_check_slots(context);
    if (runner->stream) {
        context->engine->gpu.driver->cuStreamDestroy_v2(runner->stream);
    }
}

static void forget(thimble_context *context) {
    CudaRunner *runner = context->backend_state;
    replay_forget(&runner->replay, context->engine->gpu.driver);
}

const Backend CUDA_BACKEND = {
    .location = THIMBLE_DEVICE,
    .choose_target = cuda_choose_code,
    .engine_bytes = cuda_engine_bytes,
    .context_bytes = context_bytes,
    .load = cuda_upload_engine,
    .unload = cuda_unload_modules,
    .start = start,
    .stop = stop,
    .forget = forget,
    .run = cuda_run,
    .time_runs = cuda_time_runs,
    .time_steps = cuda_time_steps,
};
