// Device time, measured between events.
#include "runtime/cuda/run.h"

#include <math.h>

enum {
    // Runs are queued in batches without waiting, so that the GPU never idles between them.
    RUNS_PER_BATCH = 64,
    MAX_EVENTS = 2 * RUNS_PER_BATCH,

    STEP_SAMPLES = 3,
    MAX_COPIES_OF_STEP = 64
};

// Long enough to dwarf the few microseconds that starting a graph and recording an event take.
static const double STEP_SAMPLE_MILLISECONDS = 0.4;

typedef struct Stopwatch {
    const CudaDriver *driver;
    CudaStream stream;
    const Job *job;
    int event_count;
    CudaEvent events[MAX_EVENTS];
} Stopwatch;

static thimble_status create_events(Stopwatch *watch, int count, thimble_error *error) {
    for (; watch->event_count < count; watch->event_count++) {
        CudaResult result = watch->driver->cuEventCreate(&watch->events[watch->event_count], 0);
        TRY(cuda_check(watch->driver, result, "create an event", error));
    }
    return THIMBLE_OK;
}

static void destroy_events(Stopwatch *watch) {
    for (int i = 0; i < watch->event_count; i++) {
        watch->driver->cuEventDestroy_v2(watch->events[i]);
    }
}

static thimble_status mark(const Stopwatch *watch, int event, thimble_error *error) {
    CudaResult result = watch->driver->cuEventRecord(watch->events[event], watch->stream);
    return cuda_check(watch->driver, result, "record an event", error);
}

// The time from an event to the next.
static thimble_status read_interval(const Stopwatch *watch, int event, double *milliseconds,
                                    thimble_error *error) {
    const CudaDriver *driver = watch->driver;
    CudaEvent start = watch->events[event];
    CudaEvent end = watch->events[event + 1];
    float elapsed = 0;
    TRY(cuda_check(driver, driver->cuEventSynchronize(end), "finish a timed run", error));
    TRY(cuda_check(driver, driver->cuEventElapsedTime(&elapsed, start, end), "read a time", error));
    *milliseconds = elapsed;
    return THIMBLE_OK;
}

// ---- Whole runs ----

static thimble_status time_batches(Stopwatch *watch, thimble_context *context,
                                   thimble_error *error) {
    Replay *replay = &((CudaRunner *)context->backend_state)->replay;
    const Job *job = watch->job;
    int batch_size = job->count < RUNS_PER_BATCH ? job->count : RUNS_PER_BATCH;
    TRY(create_events(watch, 2 * batch_size, error));

    // The graph is made on the second run, and the driver uploads it at its first launch.
    for (int i = 0; i < 2 && replay->chain_count == 0; i++) {
        TRY(replay_queue(replay, context, watch->stream, error));
    }
    for (int done = 0; done < job->count; done += batch_size) {
        batch_size = job->count - done < batch_size ? job->count - done : batch_size;
        // An untimed run keeps the GPU busy while the first timed one is queued.
        TRY(replay_queue(replay, context, watch->stream, error));
        for (int i = 0; i < batch_size; i++) {
            TRY(mark(watch, 2 * i, error));
            TRY(replay_queue(replay, context, watch->stream, error));
            TRY(mark(watch, 2 * i + 1, error));
        }
        for (int i = 0; i < batch_size; i++) {
            TRY(read_interval(watch, 2 * i, &job->milliseconds[done + i], error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status time_whole_runs(thimble_context *context, const Job *job, CudaStream stream,
                                      thimble_error *error) {
    Stopwatch watch = {.driver = context->engine->gpu.driver, .stream = stream, .job = job};
    thimble_status status = time_batches(&watch, context, error);
    destroy_events(&watch);
    return status;
}

thimble_status cuda_time_runs(thimble_context *context, const Job *job, thimble_error *error) {
    return cuda_run_around(context, job, time_whole_runs, error);
}

// ---- Single steps ----

// The time of one copy in a graph of several, which is what the kernel adds to a run's graph.
static thimble_status time_copies(const Stopwatch *watch, const Launch *launch, int copies,
                                  KernelChain *chain, double *milliseconds, thimble_error *error) {
    for (int i = 0; i < copies; i++) {
        TRY(chain_append(chain, launch, error));
    }
    TRY(chain_instantiate(chain, watch->driver, error));
    for (int i = 0; i <= STEP_SAMPLES; i++) {
        TRY(chain_launch(chain, watch->driver, watch->stream, error));
        TRY(mark(watch, i, error));
    }
    *milliseconds = INFINITY;
    for (int i = 0; i < STEP_SAMPLES; i++) {
        double sample = 0;
        TRY(read_interval(watch, i, &sample, error));
        *milliseconds = fmin(*milliseconds, sample / copies);
    }
    return THIMBLE_OK;
}

static thimble_status time_step(const Launch *launch, void *user, thimble_error *error) {
    const Stopwatch *watch = user;
    bool is_kernel = launch->step->kind == STEP_LAUNCH;
    if (is_kernel && launch_is_empty(launch)) {
        return THIMBLE_OK;
    }
    double milliseconds = 0;
    TRY(mark(watch, 0, error));
    TRY(queue_step(launch, watch->stream, error));
    TRY(mark(watch, 1, error));
    TRY(read_interval(watch, 0, &milliseconds, error));
    if (!is_kernel) {
        watch->job->milliseconds[launch->number] += milliseconds;
        return THIMBLE_OK;
    }

    double copies = ceil(STEP_SAMPLE_MILLISECONDS / fmax(milliseconds, 1e-6));
    KernelChain chain = {0};
    thimble_status status = time_copies(watch, launch, (int)fmin(copies, MAX_COPIES_OF_STEP),
                                        &chain, &milliseconds, error);
    chain_destroy(&chain, watch->driver);
    watch->job->milliseconds[launch->number] += milliseconds;
    return status;
}

static thimble_status time_each_step(thimble_context *context, const Job *job, CudaStream stream,
                                     thimble_error *error) {
    Stopwatch watch = {.driver = context->engine->gpu.driver, .stream = stream, .job = job};
    thimble_status status = create_events(&watch, STEP_SAMPLES + 1, error);
    if (status == THIMBLE_OK) {
        status = for_each_launch(context, time_step, &watch, error);
    }
    destroy_events(&watch);
    TRY(status);
    // Repeating a step that works in place spoils the outputs.
    return queue_plainly(context, stream, error);
}

thimble_status cuda_time_steps(thimble_context *context, const Job *job, thimble_error *error) {
    return cuda_run_around(context, job, time_each_step, error);
}
