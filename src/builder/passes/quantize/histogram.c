#include "builder/passes/quantize/histogram.h"

#include <float.h>
#include <math.h>

static const double CLIPPED_SHARE = 1e-5; // the percentile is 99.999

static void widen_to(Histogram *histogram, float largest) {
    if (histogram->bin_width == 0) {
        histogram->bin_width = ldexp(1.0 / HISTOGRAM_BINS, ilogbf(largest));
    }
    while (largest >= histogram->bin_width * HISTOGRAM_BINS) {
        uint64_t *counts = histogram->counts;
        for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
            counts[bin] = bin < HISTOGRAM_BINS / 2 ? counts[2 * bin] + counts[2 * bin + 1] : 0;
        }
        histogram->bin_width *= 2;
    }
    histogram->largest = largest;
}

void histogram_add(Histogram *histogram, const float *values, size_t count) {
    float largest = 0;
    bool are_finite = true;
    for (size_t i = 0; i < count; i++) {
        float magnitude = fabsf(values[i]);
        largest = magnitude > largest ? magnitude : largest;
        are_finite &= magnitude <= FLT_MAX;
    }
    histogram->has_specials |= !are_finite;
    if (!are_finite || largest == 0) {
        return;
    }
    if (largest > histogram->largest) {
        widen_to(histogram, largest);
    }
    double bins_per_unit = 1 / histogram->bin_width;
    for (size_t i = 0; i < count; i++) {
        histogram->counts[(int)(fabsf(values[i]) * bins_per_unit)] += values[i] != 0;
    }
}

static double count_between(const Histogram *histogram, int begin, int end) {
    double count = 0;
    for (int bin = begin; bin < end; bin++) {
        count += (double)histogram->counts[bin];
    }
    return count;
}

static int bins_within_percentile(const Histogram *histogram) {
    double allowed = CLIPPED_SHARE * count_between(histogram, 0, HISTOGRAM_BINS);
    int end = HISTOGRAM_BINS;
    while (end > 1 && (double)histogram->counts[end - 1] <= allowed) {
        allowed -= (double)histogram->counts[--end];
    }
    return end;
}

// The Kullback-Leibler divergence between the values, with those from bin `end` on counted in the
// bin before it, and the same bins as `levels` steps can tell them apart.
static double divergence(const Histogram *histogram, int end, int levels) {
    double kept = count_between(histogram, 0, end);
    double clipped = count_between(histogram, end, HISTOGRAM_BINS);
    double sum = 0;
    for (int level = 0; level < levels && kept > 0; level++) {
        int first = level * end / levels;
        int next = (level + 1) * end / levels;
        int used = 0;
        for (int bin = first; bin < next; bin++) {
            used += histogram->counts[bin] > 0 || (bin == end - 1 && clipped > 0);
        }
        // Half a value keeps a step that holds only clipped ones from being infinitely wrong.
        double spread = fmax(count_between(histogram, first, next), 0.5) / fmax(used, 1) / kept;
        for (int bin = first; bin < next; bin++) {
            double count = (double)histogram->counts[bin] + (bin == end - 1 ? clipped : 0);
            double share = count / (kept + clipped);
            sum += share > 0 ? share * log(share / spread) : 0;
        }
    }
    return kept > 0 ? sum : INFINITY;
}

static int bins_of_least_divergence(const Histogram *histogram, int levels) {
    enum {
        STRIDE = 16
    };
    int all = (int)(histogram->largest / histogram->bin_width) + 1;
    int best = all;
    double least = INFINITY;
    // With one bin for each step there is nothing to lose, which would always look best.
    for (int end = all; end >= 2 * levels; end -= STRIDE) {
        double own = divergence(histogram, end, levels);
        best = own < least ? end : best;
        least = fmin(least, own);
    }
    return best;
}

double histogram_range(const Histogram *histogram, thimble_calibration_method method, int levels) {
    if (method == THIMBLE_CALIBRATION_MINMAX || histogram->largest == 0) {
        return histogram->largest;
    }
    int bins = method == THIMBLE_CALIBRATION_ENTROPY ? bins_of_least_divergence(histogram, levels)
                                                     : bins_within_percentile(histogram);
    return fmin(bins * histogram->bin_width, histogram->largest);
}

double histogram_noise(const Histogram *histogram, double range, int levels) {
    double step = range / levels;
    double signal = 0;
    double noise = 0;
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++) {
        double value = (bin + 0.5) * histogram->bin_width;
        double error = value - fmin(round(value / step) * step, range);
        signal += (double)histogram->counts[bin] * value * value;
        noise += (double)histogram->counts[bin] * error * error;
    }
    return signal > 0 ? noise / signal : 0;
}
