// The magnitudes that a tensor takes over all samples, and the range that they call for.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_HISTOGRAM_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_HISTOGRAM_H

#include <thimble/builder.h>

enum {
    HISTOGRAM_BINS = 4096
};

// A zeroed one is empty. Zeros are not counted, since every scale keeps them exact. The bins widen
// by powers of two, so one pass is enough and the order of the samples does not matter.
typedef struct Histogram {
    double bin_width;
    float largest;
    bool has_specials; // infinities or NaNs
    uint64_t counts[HISTOGRAM_BINS];
} Histogram;

void histogram_add(Histogram *histogram, const float *values, size_t count);
// The magnitude at which to clip, when there are `levels` steps up to it.
double histogram_range(const Histogram *histogram, thimble_calibration_method method, int levels);
// The energy of the rounding and clipping errors over that of the values.
double histogram_noise(const Histogram *histogram, double range, int levels);

#endif
