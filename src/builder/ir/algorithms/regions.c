#include "builder/ir/algorithms/regions.h"

#include "format/regions.h"

#include <math.h>

static double regions_steps(const Value *arguments) {
    double steps = 1;
    for (int i = REGIONS_HEIGHT; i <= REGIONS_COUNT; i++) {
        steps *= (double)arguments[i].integer;
    }
    return steps * (double)arguments[REGIONS_ROWS].integer *
           (double)arguments[REGIONS_COLUMNS].integer;
}

static float greater_or_nan(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

// `pixels` is one channel of one picture.
static float pool_bin(const float *pixels, const RegionSpan *rows, const RegionSpan *columns,
                      const Value *arguments) {
    RegionPooling pooling = (RegionPooling)arguments[REGIONS_POOLING].integer;
    int64_t width = arguments[REGIONS_WIDTH].integer;
    int64_t across = (int64_t)columns->count;
    int64_t samples = (int64_t)rows->count * across;
    float result = pooling == REGIONS_SUM || samples == 0 ? 0 : -INFINITY;
    for (int64_t i = 0; i < samples; i++) {
        RegionSample y =
            region_sample(rows, i / across, arguments[REGIONS_HEIGHT].integer, pooling);
        RegionSample x = region_sample(columns, i % across, width, pooling);
        for (int tap = 0; tap < (pooling == REGIONS_PIXEL_MAX ? 1 : 4); tap++) {
            int64_t pixel = y.pixels[tap / 2] * width + x.pixels[tap % 2];
            float term = y.is_near && x.is_near
                             ? y.weights[tap / 2] * x.weights[tap % 2] *
                                   pixels[pixel * arguments[REGIONS_CHANNELS].integer]
                             : 0;
            result = pooling == REGIONS_SUM ? result + term : greater_or_nan(result, term);
        }
    }
    return result;
}

static void interpret_regions(Work *work, const HostElements *inputs, const HostElements *outputs,
                              const Value *arguments) {
    (void)work;
    int64_t channels = arguments[REGIONS_CHANNELS].integer;
    int64_t rows = arguments[REGIONS_ROWS].integer;
    int64_t columns = arguments[REGIONS_COLUMNS].integer;
    int64_t area = arguments[REGIONS_HEIGHT].integer * arguments[REGIONS_WIDTH].integer;
    const RegionSpan *row_spans = inputs[REGIONS_ROW_SPANS].data;
    const RegionSpan *column_spans = inputs[REGIONS_COLUMN_SPANS].data;
    for (int64_t i = 0; i < arguments[REGIONS_COUNT].integer * rows * columns * channels; i++) {
        int64_t bin = i / channels;
        int64_t region = bin / (rows * columns);
        int64_t picture = ((const int64_t *)inputs[REGIONS_PICTURES].data)[region];
        const float *pixels = inputs[REGIONS_IMAGE].data;
        ((float *)outputs->data)[i] =
            pool_bin(pixels + picture * area * channels + i % channels, &row_spans[bin / columns],
                     &column_spans[region * columns + bin % columns], arguments);
    }
}

static const Algorithm REGIONS = {ALGORITHM_REGIONS, "region pooling", interpret_regions,
                                  regions_steps};

Tensor *graph_pool_regions(Tensor *const inputs[REGIONS_INPUTS], RegionPooling pooling) {
    Graph *graph = inputs[0]->graph;
    const Expr *const *image = inputs[REGIONS_IMAGE]->shape.dims;
    const Expr *const *rows = inputs[REGIONS_ROW_SPANS]->shape.dims;
    Shape shape = {4, {rows[0], rows[1], inputs[REGIONS_COLUMN_SPANS]->shape.dims[1], image[3]}};
    AlgorithmCall call = {&REGIONS,
                          REGIONS_INPUTS,
                          {inputs[0], inputs[1], inputs[2], inputs[3]},
                          1,
                          {graph_tensor(graph, THIMBLE_FLOAT32, &shape)},
                          REGIONS_ARGUMENTS,
                          {[REGIONS_HEIGHT] = image[1],
                           [REGIONS_WIDTH] = image[2],
                           [REGIONS_CHANNELS] = image[3],
                           [REGIONS_COUNT] = shape.dims[0],
                           [REGIONS_ROWS] = shape.dims[1],
                           [REGIONS_COLUMNS] = shape.dims[2],
                           [REGIONS_POOLING] = expr_integer(graph, pooling)}};
    graph_algorithm(&call);
    return call.outputs[0];
}
