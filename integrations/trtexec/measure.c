#include "measure.h"

#include "base/system.h"
#include "console.h"
#include "lane.h"
#include "layers.h"
#include "outputs.h"
#include "pause.h"
#include "summary.h"

#include <stdlib.h>

// A lane with a thread of its own.
typedef struct LaneWorker {
    const Settings *settings;
    Lane *lane;
    Thread thread;
    thimble_status status;
    thimble_error error;
} LaneWorker;

typedef struct Measurement {
    const Session *session;
    TimeOrigin origin;
    Lane *lanes;
    LaneWorker *workers;
    Trace trace;
} Measurement;

// The duration and the iterations are both minimums.
static bool has_run_enough(const Settings *settings, const Trace *trace) {
    if (trace->count == 0 || trace->count < (size_t)settings->iterations) {
        return false;
    }
    double first = trace->queries[0].start[STAGE_INPUT];
    double last = trace->queries[trace->count - 1].end[STAGE_OUTPUT];
    return last - first >= 1000 * settings->duration_seconds;
}

static thimble_status step_lanes(const Settings *settings, Lane *lanes, int count,
                                 thimble_error *error) {
    for (bool is_done = false; !is_done;) {
        is_done = true;
        for (int i = 0; i < count; i++) {
            TRY(lane_step(&lanes[i], error));
            is_done &= has_run_enough(settings, &lanes[i].trace);
        }
        if (!is_done && settings->idle_ms > 0) {
            pause_for(settings->idle_ms);
        }
    }
    for (int i = 0; i < count; i++) {
        TRY(lane_finish(&lanes[i], error));
    }
    return THIMBLE_OK;
}

static void drive(void *argument) {
    LaneWorker *worker = argument;
    worker->status = step_lanes(worker->settings, worker->lane, 1, &worker->error);
}

static thimble_status drive_on_threads(const Measurement *measurement, thimble_error *error) {
    int count = measurement->session->settings->streams;
    int started = 0;
    thimble_status status = THIMBLE_OK;
    for (; started < count; started++) {
        LaneWorker *worker = &measurement->workers[started];
        *worker = (LaneWorker){measurement->session->settings, &measurement->lanes[started]};
        if (!thread_start(&worker->thread, drive, worker)) {
            status = FAIL(error, THIMBLE_ERROR_MEMORY, "cannot start %d threads", count);
            break;
        }
    }
    for (int i = 0; i < started; i++) {
        LaneWorker *worker = &measurement->workers[i];
        thread_join(&worker->thread);
        if (worker->status != THIMBLE_OK) {
            status = worker->status;
            *error = worker->error;
        }
    }
    return status;
}

static thimble_status start_clocks(TimeOrigin *origin, const thimble_gpu *gpu, void *stream,
                                   thimble_error *error) {
    if (gpu) {
        TRY(thimble_event_create(gpu, THIMBLE_EVENT_TIMED, &origin->event, error));
        TRY(thimble_event_record(gpu, origin->event, stream, error));
        TRY(thimble_event_synchronize(gpu, origin->event, error));
    }
    origin->host_ms = monotonic_milliseconds();
    return THIMBLE_OK;
}

static thimble_status run_lanes(Measurement *measurement, thimble_error *error) {
    const Settings *settings = measurement->session->settings;
    Lane *lanes = measurement->lanes;
    for (int i = 0; i < settings->streams; i++) {
        TRY(lane_open(&lanes[i], measurement->session, &measurement->origin, error));
    }
    print_bindings(&lanes->bound);
    say("Starting inference");
    pause_for(settings->sleep_ms);
    TRY(start_clocks(&measurement->origin, measurement->session->gpu, lanes->streams[STAGE_COMPUTE],
                     error));
    TRY(settings->uses_threads ? drive_on_threads(measurement, error)
                               : step_lanes(settings, lanes, settings->streams, error));
    for (int i = 0; i < settings->streams; i++) {
        TRY(trace_merge(&measurement->trace, &lanes[i].trace, error));
        trace_release(&lanes[i].trace);
    }
    return THIMBLE_OK;
}

static thimble_status run_and_report(Measurement *measurement, thimble_error *error) {
    const BoundContext *first = &measurement->lanes->bound;
    TRY(run_lanes(measurement, error));
    TRY(report_times(measurement->session->settings, &measurement->trace, error));
    TRY(report_outputs(first, error));
    return report_layer_times(measurement->session, first->context, error);
}

thimble_status measure_and_report(const Session *session, thimble_error *error) {
    int count = session->settings->streams;
    Measurement measurement = {session, .lanes = calloc((size_t)count, sizeof(Lane)),
                               .workers = calloc((size_t)count, sizeof(LaneWorker))};
    thimble_status status = measurement.lanes && measurement.workers
                                ? run_and_report(&measurement, error)
                                : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    for (int i = 0; measurement.lanes && i < count; i++) {
        lane_close(&measurement.lanes[i]);
    }
    thimble_event_destroy(session->gpu, measurement.origin.event);
    trace_release(&measurement.trace);
    free(measurement.lanes);
    free(measurement.workers);
    return status;
}
