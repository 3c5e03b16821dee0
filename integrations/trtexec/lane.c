#include "lane.h"

#include "base/system.h"

enum {
    EVENT_BLOCKING_SYNC = 1
};

static const Settings *settings_of(const Lane *lane) {
    return lane->bound.session->settings;
}

static thimble_status check(const Lane *lane, CudaResult result, const char *action,
                            thimble_error *error) {
    return cuda_check(lane->origin->gpu.driver, result, action, error);
}

static double host_time(const Lane *lane) {
    return monotonic_milliseconds() - lane->origin->host_ms;
}

static thimble_status record(Lane *lane, const Query *query, thimble_error *error) {
    const Settings *settings = settings_of(lane);
    // A run without end is never reported, and must not fill the memory.
    if (query->start[STAGE_COMPUTE] < settings->warm_up_ms || settings->duration_seconds < 0) {
        lane->trace.warm_up_count++;
        return THIMBLE_OK;
    }
    return trace_add(&lane->trace, query, error);
}

static thimble_status run_timed(Lane *lane, Query *query, thimble_error *error) {
    query->start[STAGE_ENQUEUE] = host_time(lane);
    TRY(thimble_context_run(lane->bound.context, lane->streams[STAGE_COMPUTE], error));
    query->end[STAGE_ENQUEUE] = host_time(lane);
    return THIMBLE_OK;
}

// ---- The CPU ----

static thimble_status step_on_cpu(Lane *lane, thimble_error *error) {
    Query query;
    TRY(run_timed(lane, &query, error));
    double start = query.start[STAGE_ENQUEUE];
    double end = query.end[STAGE_ENQUEUE];
    query.start[STAGE_INPUT] = query.end[STAGE_INPUT] = query.start[STAGE_COMPUTE] = start;
    query.end[STAGE_COMPUTE] = query.start[STAGE_OUTPUT] = query.end[STAGE_OUTPUT] = end;
    return record(lane, &query, error);
}

// ---- A GPU ----

static Stage first_stage(const Lane *lane) {
    return settings_of(lane)->skips_transfers ? STAGE_COMPUTE : STAGE_INPUT;
}

static Stage last_stage(const Lane *lane) {
    return settings_of(lane)->skips_transfers ? STAGE_COMPUTE : STAGE_OUTPUT;
}

static thimble_status queue_stage(Lane *lane, Flight *flight, Stage stage, thimble_error *error) {
    const Gpu *gpu = &lane->origin->gpu;
    CudaStream stream = lane->streams[stage];
    if (stage > first_stage(lane)) {
        TRY(check(lane, gpu->driver->cuStreamWaitEvent(stream, flight->ends[stage - 1], 0),
                  "order a query's stages", error));
    }
    TRY(check(lane, gpu->driver->cuEventRecord(flight->starts[stage], stream), "record an event",
              error));
    if (stage == STAGE_INPUT) {
        TRY(queue_input_copies(&lane->bound, gpu, stream, error));
    } else if (stage == STAGE_COMPUTE) {
        TRY(run_timed(lane, &flight->query, error));
    } else {
        TRY(queue_output_copies(&lane->bound, gpu, stream, error));
    }
    return check(lane, gpu->driver->cuEventRecord(flight->ends[stage], stream), "record an event",
                 error);
}

// An interval is a float, so each is measured from the event before, where it is small and precise.
static thimble_status advance(const Lane *lane, CudaEvent *from, CudaEvent to, double *time,
                              thimble_error *error) {
    float elapsed = 0;
    TRY(check(lane, lane->origin->gpu.driver->cuEventElapsedTime(&elapsed, *from, to),
              "read a time", error));
    *time += elapsed;
    *from = to;
    return THIMBLE_OK;
}

static thimble_status land(Lane *lane, Flight *flight, thimble_error *error) {
    if (!flight->is_queued) {
        return THIMBLE_OK;
    }
    flight->is_queued = false;
    TRY(check(lane, lane->origin->gpu.driver->cuEventSynchronize(flight->ends[last_stage(lane)]),
              "finish a query", error));
    Query *query = &flight->query;
    CudaEvent previous = lane->origin->event;
    double time = 0;
    for (Stage stage = first_stage(lane); stage <= last_stage(lane); stage++) {
        TRY(advance(lane, &previous, flight->starts[stage], &time, error));
        query->start[stage] = time;
        TRY(advance(lane, &previous, flight->ends[stage], &time, error));
        query->end[stage] = time;
    }
    if (settings_of(lane)->skips_transfers) {
        query->start[STAGE_INPUT] = query->end[STAGE_INPUT] = query->start[STAGE_COMPUTE];
        query->start[STAGE_OUTPUT] = query->end[STAGE_OUTPUT] = query->end[STAGE_COMPUTE];
    }
    return record(lane, query, error);
}

static thimble_status step_on_gpu(Lane *lane, thimble_error *error) {
    Flight *flight = &lane->flights[lane->next_flight];
    for (Stage stage = first_stage(lane); stage <= last_stage(lane); stage++) {
        TRY(queue_stage(lane, flight, stage, error));
    }
    flight->is_queued = true;
    if (!settings_of(lane)->exposes_transfers) {
        lane->next_flight = (lane->next_flight + 1) % QUERIES_IN_FLIGHT;
    }
    return land(lane, &lane->flights[lane->next_flight], error);
}

static thimble_status create_streams_and_events(Lane *lane, thimble_error *error) {
    const CudaDriver *driver = lane->origin->gpu.driver;
    unsigned flags = settings_of(lane)->spins ? 0 : EVENT_BLOCKING_SYNC;
    for (int stage = 0; stage < DEVICE_STAGES; stage++) {
        TRY(check(lane, driver->cuStreamCreate(&lane->streams[stage], CUDA_STREAM_NON_BLOCKING),
                  "create a stream", error));
        for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
            Flight *flight = &lane->flights[i];
            TRY(check(lane, driver->cuEventCreate(&flight->starts[stage], flags), "create an event",
                      error));
            TRY(check(lane, driver->cuEventCreate(&flight->ends[stage], flags), "create an event",
                      error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status wait_for_kernels(const Lane *lane, thimble_error *error) {
    return check(lane, lane->origin->gpu.driver->cuStreamSynchronize(lane->streams[STAGE_COMPUTE]),
                 "finish a run", error);
}

// ---- Either ----

thimble_status lane_open(Lane *lane, const Session *session, const Origin *origin,
                         thimble_error *error) {
    *lane = (Lane){.origin = origin};
    TRY(bound_context_open(&lane->bound, session, error));
    thimble_context *context = lane->bound.context;
    // The first run allocates, and on a GPU the second makes the graph. Neither is a query.
    if (!gpu_is_attached(&origin->gpu)) {
        return thimble_context_run(context, NULL, error);
    }
    TRY(create_streams_and_events(lane, error));
    CudaStream stream = lane->streams[STAGE_COMPUTE];
    TRY(queue_input_copies(&lane->bound, &origin->gpu, stream, error));
    TRY(thimble_context_run(context, stream, error));
    TRY(thimble_context_run(context, stream, error));
    return wait_for_kernels(lane, error);
}

thimble_status lane_step(Lane *lane, thimble_error *error) {
    return gpu_is_attached(&lane->origin->gpu) ? step_on_gpu(lane, error)
                                               : step_on_cpu(lane, error);
}

thimble_status lane_finish(Lane *lane, thimble_error *error) {
    const Gpu *gpu = &lane->origin->gpu;
    if (!gpu_is_attached(gpu)) {
        return THIMBLE_OK;
    }
    for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
        TRY(land(lane, &lane->flights[i], error));
    }
    TRY(queue_output_copies(&lane->bound, gpu, lane->streams[STAGE_COMPUTE], error));
    return wait_for_kernels(lane, error);
}

static void destroy_event(const Lane *lane, CudaEvent event) {
    if (event) {
        lane->origin->gpu.driver->cuEventDestroy_v2(event);
    }
}

void lane_close(Lane *lane) {
    for (int stage = 0; stage < DEVICE_STAGES; stage++) {
        if (lane->streams[stage]) {
            lane->origin->gpu.driver->cuStreamSynchronize(lane->streams[stage]);
            lane->origin->gpu.driver->cuStreamDestroy_v2(lane->streams[stage]);
        }
    }
    for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
        for (int stage = 0; stage < DEVICE_STAGES; stage++) {
            destroy_event(lane, lane->flights[i].starts[stage]);
            destroy_event(lane, lane->flights[i].ends[stage]);
        }
    }
    bound_context_close(&lane->bound);
    trace_release(&lane->trace);
}
