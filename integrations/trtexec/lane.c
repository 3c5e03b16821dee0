#include "lane.h"

#include "base/notice.h"
#include "base/system.h"
#include "console.h"

static const Settings *settings_of(const Lane *lane) {
    return lane->bound.session->settings;
}

static const thimble_gpu *gpu_of(const Lane *lane) {
    return lane->bound.session->gpu;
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
    void *stream = lane->streams[stage];
    if (stage > first_stage(lane)) {
        TRY(thimble_stream_wait_event(gpu_of(lane), stream, flight->ends[stage - 1], error));
    }
    TRY(thimble_event_record(gpu_of(lane), flight->starts[stage], stream, error));
    if (stage == STAGE_INPUT) {
        TRY(queue_input_copies(&lane->bound, stream, error));
    } else if (stage == STAGE_COMPUTE) {
        TRY(run_timed(lane, &flight->query, error));
    } else {
        TRY(queue_output_copies(&lane->bound, stream, error));
    }
    return thimble_event_record(gpu_of(lane), flight->ends[stage], stream, error);
}

// An interval is a float, so each is measured from the event before, where it is small and precise.
static thimble_status advance(const Lane *lane, void **from, void *to, double *time,
                              thimble_error *error) {
    double elapsed = 0;
    TRY(thimble_event_elapsed(gpu_of(lane), *from, to, &elapsed, error));
    *time += elapsed;
    *from = to;
    return THIMBLE_OK;
}

static thimble_status land(Lane *lane, Flight *flight, thimble_error *error) {
    if (!flight->is_queued) {
        return THIMBLE_OK;
    }
    flight->is_queued = false;
    TRY(thimble_event_synchronize(gpu_of(lane), flight->ends[last_stage(lane)], error));
    Query *query = &flight->query;
    void *previous = lane->origin->event;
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
    int flags = THIMBLE_EVENT_TIMED | (settings_of(lane)->spins ? 0 : THIMBLE_EVENT_BLOCKING);
    for (int stage = 0; stage < DEVICE_STAGES; stage++) {
        TRY(thimble_stream_create(gpu_of(lane), &lane->streams[stage], error));
        for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
            TRY(thimble_event_create(gpu_of(lane), flags, &lane->flights[i].starts[stage], error));
            TRY(thimble_event_create(gpu_of(lane), flags, &lane->flights[i].ends[stage], error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status wait_for_kernels(const Lane *lane, thimble_error *error) {
    TRY(thimble_stream_synchronize(gpu_of(lane), lane->streams[STAGE_COMPUTE], error));
    return thimble_context_wait(lane->bound.context, error);
}

// ---- Either ----

static thimble_status run_untimed(const Lane *lane, thimble_error *error) {
    void *stream = lane->streams[STAGE_COMPUTE];
    TRY(gpu_of(lane) ? queue_input_copies(&lane->bound, stream, error) : THIMBLE_OK);
    TRY(thimble_context_run(lane->bound.context, stream, error));
    return gpu_of(lane) ? wait_for_kernels(lane, error) : THIMBLE_OK;
}

thimble_status lane_open(Lane *lane, const Session *session, const TimeOrigin *origin,
                         thimble_error *error) {
    *lane = (Lane){.origin = origin};
    TRY(bound_context_open(&lane->bound, session, error));
    TRY(session->gpu ? create_streams_and_events(lane, error) : THIMBLE_OK);
    // The first run allocates, and on a GPU the second makes the graph. Neither is a query.
    thimble_status status = run_untimed(lane, error);
    if (status == THIMBLE_ERROR_INDEX && zero_random_integers(&lane->bound)) {
        give_notice(&CONSOLE_LOGGER, "integer inputs are all 0, since random ones fail: %s",
                    error->message);
        status = run_untimed(lane, error);
    }
    return status == THIMBLE_OK && session->gpu ? run_untimed(lane, error) : status;
}

thimble_status lane_step(Lane *lane, thimble_error *error) {
    return gpu_of(lane) ? step_on_gpu(lane, error) : step_on_cpu(lane, error);
}

thimble_status lane_finish(Lane *lane, thimble_error *error) {
    if (!gpu_of(lane)) {
        return THIMBLE_OK;
    }
    for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
        TRY(land(lane, &lane->flights[i], error));
    }
    TRY(queue_output_copies(&lane->bound, lane->streams[STAGE_COMPUTE], error));
    return wait_for_kernels(lane, error);
}

void lane_close(Lane *lane) {
    for (int stage = 0; stage < DEVICE_STAGES && lane->streams[stage]; stage++) {
        thimble_stream_synchronize(gpu_of(lane), lane->streams[stage], NULL);
        thimble_stream_destroy(gpu_of(lane), lane->streams[stage]);
        for (int i = 0; i < QUERIES_IN_FLIGHT; i++) {
            thimble_event_destroy(gpu_of(lane), lane->flights[i].starts[stage]);
            thimble_event_destroy(gpu_of(lane), lane->flights[i].ends[stage]);
        }
    }
    bound_context_close(&lane->bound);
    trace_release(&lane->trace);
}
