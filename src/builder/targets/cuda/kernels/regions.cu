// Pooling over regions. A thread takes one channel of one bin, so a warp reads neighbours.
//
// Args has: THREADS; IS_SUM; TAPS, which is 1 or 2 on each axis
//   int results(), height(), width(), channels(), rows(), columns()
//   const float *image(), *row_spans(), *column_spans(); const long long *pictures()
//   float *pooled()
#ifndef THIMBLE_REGIONS_CU
#define THIMBLE_REGIONS_CU

#include "body.cuh"

template <class Args> struct RegionSample {
    bool is_near;
    int pixels[2];
    float weights[2];

    // As region_sample in format/regions.h.
    METHOD RegionSample(const float *span, int number, int size) {
        const float at = __fadd_rn(span[0], (float)number * span[1]);
        is_near = at >= -1 && at <= (float)size && size > 0;
        const float inside = fminf(fmaxf(at, 0), (float)(size - 1));
        pixels[0] = (int)inside;
        const float share = inside - (float)pixels[0];
        const bool is_one_pixel = Args::IS_SUM && share == 0;
        pixels[1] = pixels[0] + (!is_one_pixel && pixels[0] < size - 1);
        weights[0] = (is_one_pixel ? 0.5F : 1 - share) * span[3];
        weights[1] = (is_one_pixel ? 0.5F : share) * span[3];
    }
};

template <class Args> DEVICE void run_regions(const Args &args, unsigned block, char * /*shared*/) {
    const int result = block * Args::THREADS + threadIdx.x;
    if (result >= args.results()) {
        return;
    }
    const int bin = result / args.channels();
    const int region = bin / args.columns() / args.rows();
    const float *rows = args.row_spans() + 4LL * (bin / args.columns());
    const float *columns =
        args.column_spans() + 4LL * (region * args.columns() + bin % args.columns());
    const float *channel = args.image() + result % args.channels() +
                           args.pictures()[region] * args.height() * args.width() * args.channels();
    const int row_count = (int)rows[2];
    const int column_count = (int)columns[2];
    float total = Args::IS_SUM || row_count == 0 || column_count == 0 ? 0 : -infinity();
    for (int row = 0; row < row_count; row++) {
        const RegionSample<Args> y(rows, row, args.height());
        for (int column = 0; column < column_count; column++) {
            const RegionSample<Args> x(columns, column, args.width());
#pragma unroll
            for (int tap = 0; tap < Args::TAPS * Args::TAPS; tap++) {
                const int at =
                    (y.pixels[tap / 2] * args.width() + x.pixels[tap % 2]) * args.channels();
                const float term = y.is_near && x.is_near
                                       ? y.weights[tap / 2] * x.weights[tap % 2] * channel[at]
                                       : 0;
                total = Args::IS_SUM ? total + term : max_or_nan(total, term);
            }
        }
    }
    args.pooled()[result] = total;
}

#endif
