#include "inference/timing.h"

#include "base/system.h"
#include "inference/statistics.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_RUNS = 5,
    MAX_BATCH = 256,
    BATCH_MS = 50,
    SAMPLE_CAPACITY = 16384,
    STEP_REPETITIONS = 7
};

// Every `spacing`th time. A fast model runs millions of times, and keeping them all would show in
// the memory that is being measured.
typedef struct Samples {
    int64_t seen;
    int64_t spacing;
    size_t count;
    double kept[SAMPLE_CAPACITY];
} Samples;

static void add_sample(Samples *samples, double milliseconds) {
    if (samples->count == SAMPLE_CAPACITY) {
        samples->count /= 2;
        samples->spacing *= 2;
        for (size_t i = 0; i < samples->count; i++) {
            samples->kept[i] = samples->kept[2 * i];
        }
    }
    if (samples->seen++ % samples->spacing == 0) {
        samples->kept[samples->count++] = milliseconds;
    }
}

static thimble_status collect(thimble_context *context, double seconds, Samples *samples,
                              thimble_error *error) {
    double batch[MAX_BATCH];
    // Not counted: a GPU engine makes its graph on the second run.
    TRY(thimble_context_time_runs(context, 1, batch, error));

    int count = 1;
    double end = monotonic_milliseconds() + 1000 * seconds;
    while (samples->seen < LEAST_RUNS || monotonic_milliseconds() < end) {
        TRY(thimble_context_time_runs(context, count, batch, error));
        for (int i = 0; i < count; i++) {
            add_sample(samples, batch[i]);
        }
        // Batches keep a GPU busy, so that it does not wait for the next launch.
        count = (int)fmin(MAX_BATCH, 1 + BATCH_MS / fmax(batch[count - 1], 1e-6));
    }
    return THIMBLE_OK;
}

thimble_status time_runs(thimble_context *context, double seconds, Timing *timing,
                         thimble_error *error) {
    Samples *samples = calloc(1, sizeof *samples);
    if (!samples) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    samples->spacing = 1;
    thimble_status status = collect(context, seconds, samples, error);
    if (status == THIMBLE_OK) {
        sort_times(samples->kept, samples->count);
        *timing = (Timing){
            .runs = samples->seen,
            .min_ms = samples->kept[0],
            .median_ms = percentile_of(samples->kept, samples->count, 50),
            .p99_ms = percentile_of(samples->kept, samples->count, 99),
        };
    }
    free(samples);
    return status;
}

thimble_status time_with_copies(thimble_context *context, double seconds, double *milliseconds,
                                thimble_error *error) {
    double times[MAX_BATCH];
    size_t count = 0;
    double end = monotonic_milliseconds() + 1000 * seconds;
    while (count < LEAST_RUNS || (count < MAX_BATCH && monotonic_milliseconds() < end)) {
        TRY(thimble_context_reset_states(context, error));
        double start = monotonic_milliseconds();
        TRY(thimble_context_run(context, NULL, error));
        times[count++] = monotonic_milliseconds() - start;
    }
    sort_times(times, count);
    *milliseconds = percentile_of(times, count, 50);
    return THIMBLE_OK;
}

thimble_status time_steps(thimble_context *context, int step_count, double *milliseconds,
                          thimble_error *error) {
    double(*times)[STEP_REPETITIONS] = calloc((size_t)step_count + 1, sizeof *times);
    if (!times) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = THIMBLE_OK;
    for (int repetition = 0; repetition < STEP_REPETITIONS && status == THIMBLE_OK; repetition++) {
        status = thimble_context_time_steps(context, step_count, milliseconds, error);
        for (int step = 0; step < step_count; step++) {
            times[step][repetition] = milliseconds[step];
        }
    }
    for (int step = 0; step < step_count; step++) {
        sort_times(times[step], STEP_REPETITIONS);
        milliseconds[step] = percentile_of(times[step], STEP_REPETITIONS, 50);
    }
    free(times);
    return status;
}
