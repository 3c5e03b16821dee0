#include "files/resample.h"

#include <math.h>
#include <stdlib.h>

static PictureTaps make_taps(double centre, double radius, int source_size, float *weights) {
    int first = (int)fmax(0, centre - radius + 0.5);
    int count = (int)fmin(source_size, centre + radius + 0.5) - first;
    float sum = 0;
    for (int i = 0; i < count; i++) {
        weights[i] = (float)fmax(0, 1 - fabs(first + i + 0.5 - centre) / radius);
        sum += weights[i];
    }
    for (int i = 0; i < count; i++) {
        weights[i] /= sum;
    }
    return (PictureTaps){first, count, weights};
}

bool resampler_init(Resampler *resampler, int source_size, double start, double length, int size) {
    double step = length / size;
    double radius = fmax(step, 1);
    size_t most_taps = 2 * (size_t)ceil(radius) + 1;
    resampler->size = size;
    resampler->taps = calloc((size_t)size, sizeof(PictureTaps));
    resampler->weights = calloc((size_t)size * most_taps, sizeof(float));
    if (!resampler->taps || !resampler->weights) {
        return false;
    }
    for (int i = 0; i < size; i++) {
        float *weights = resampler->weights + (size_t)i * most_taps;
        resampler->taps[i] = make_taps(start + (i + 0.5) * step, radius, source_size, weights);
    }
    return true;
}

void resampler_release(Resampler *resampler) {
    free(resampler->taps);
    free(resampler->weights);
    *resampler = (Resampler){0};
}
