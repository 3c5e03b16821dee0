// Pooling over regions. A task is one row of a region's bins, and each sample is a few runs of
// channels.
#include "format/regions.h"
#include "runtime/cpu/algorithms/algorithms.h"
#include "runtime/cpu/simd/inline.h"

#include <math.h>

enum {
    GROUP = 16,      // channels that the compiler makes vectors of
    USUAL_CYCLES = 8 // for one result
};

typedef struct Sample {
    const float *pixels[4];
    float weights[4];
} Sample;

INLINE float greater_or_nan(float a, float b) {
    return (a > b) | (a != a) ? a : b;
}

INLINE float joined(float total, const Sample *sample, int64_t channel, RegionPooling pooling) {
    const float *const *pixels = sample->pixels;
    const float *weights = sample->weights;
    if (pooling == REGIONS_PIXEL_MAX) {
        return greater_or_nan(total, pixels[0][channel]);
    }
    float a = weights[0] * pixels[0][channel];
    float b = weights[1] * pixels[1][channel];
    float c = weights[2] * pixels[2][channel];
    float d = weights[3] * pixels[3][channel];
    return pooling == REGIONS_SUM
               ? total + ((a + b) + (c + d))
               : greater_or_nan(total, greater_or_nan(greater_or_nan(a, b), greater_or_nan(c, d)));
}

INLINE void join_sample(float *restrict totals, Sample sample, int64_t channels,
                        RegionPooling pooling) {
    int64_t first = 0;
    for (; first + GROUP <= channels; first += GROUP) {
        for (int lane = 0; lane < GROUP; lane++) {
            totals[first + lane] = joined(totals[first + lane], &sample, first + lane, pooling);
        }
    }
    for (; first < channels; first++) {
        totals[first] = joined(totals[first], &sample, first, pooling);
    }
}

INLINE void pool_bin(const Value *arguments, const float *picture, const RegionSpan *rows,
                     const RegionSpan *columns, float *totals, RegionPooling pooling) {
    int64_t width = arguments[REGIONS_WIDTH].integer;
    int64_t channels = arguments[REGIONS_CHANNELS].integer;
    bool has_zero = rows->count == 0 || columns->count == 0;
    for (int64_t channel = 0; channel < channels; channel++) {
        totals[channel] = pooling == REGIONS_SUM ? 0 : -INFINITY;
    }
    for (int64_t row = 0; row < (int64_t)rows->count; row++) {
        RegionSample y = region_sample(rows, row, arguments[REGIONS_HEIGHT].integer, pooling);
        for (int64_t column = 0; column < (int64_t)columns->count; column++) {
            RegionSample x = region_sample(columns, column, width, pooling);
            if (!y.is_near || !x.is_near) {
                has_zero = true;
                continue;
            }
            Sample sample;
            for (int tap = 0; tap < 4; tap++) {
                sample.pixels[tap] =
                    picture + (y.pixels[tap / 2] * width + x.pixels[tap % 2]) * channels;
                sample.weights[tap] = y.weights[tap / 2] * x.weights[tap % 2];
            }
            join_sample(totals, sample, channels, pooling);
        }
    }
    for (int64_t channel = 0; has_zero && pooling != REGIONS_SUM && channel < channels; channel++) {
        totals[channel] = greater_or_nan(totals[channel], 0);
    }
}

static void region_tasks(const void *job, Tasks *tasks) {
    const AlgorithmRun *run = job;
    const Value *arguments = run->arguments;
    int64_t channels = arguments[REGIONS_CHANNELS].integer;
    int64_t columns = arguments[REGIONS_COLUMNS].integer;
    int64_t area = arguments[REGIONS_HEIGHT].integer * arguments[REGIONS_WIDTH].integer;
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t region = task / arguments[REGIONS_ROWS].integer;
        int64_t number = ((const int64_t *)run->inputs[REGIONS_PICTURES].data)[region];
        const float *picture =
            (const float *)run->inputs[REGIONS_IMAGE].data + number * area * channels;
        const RegionSpan *rows = (const RegionSpan *)run->inputs[REGIONS_ROW_SPANS].data + task;
        const RegionSpan *spans =
            (const RegionSpan *)run->inputs[REGIONS_COLUMN_SPANS].data + region * columns;
        for (int64_t column = 0; column < columns; column++) {
            float *totals = (float *)run->outputs->data + (task * columns + column) * channels;
            if (arguments[REGIONS_POOLING].integer == REGIONS_SUM) {
                pool_bin(arguments, picture, rows, spans + column, totals, REGIONS_SUM);
            } else if (arguments[REGIONS_POOLING].integer == REGIONS_PIXEL_MAX) {
                pool_bin(arguments, picture, rows, spans + column, totals, REGIONS_PIXEL_MAX);
            } else {
                pool_bin(arguments, picture, rows, spans + column, totals, REGIONS_WEIGHTED_MAX);
            }
        }
    }
}

void run_regions(const AlgorithmRun *run) {
    const Value *arguments = run->arguments;
    int64_t rows = arguments[REGIONS_COUNT].integer * arguments[REGIONS_ROWS].integer;
    double results = (double)rows * (double)arguments[REGIONS_COLUMNS].integer *
                     (double)arguments[REGIONS_CHANNELS].integer;
    pool_run(run->pool, pool_threads_for(run->pool, USUAL_CYCLES * results), rows, region_tasks,
             run);
}
