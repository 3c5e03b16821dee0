// Resizing along one axis with a triangle filter, which widens when it shrinks so that every pixel
// counts. This is the "bilinear" of Pillow and torchvision, on which most models are trained.
#ifndef THIMBLE_CLI_FILES_RESAMPLE_H
#define THIMBLE_CLI_FILES_RESAMPLE_H

#include <stdbool.h>

// The source pixels that make one target pixel.
typedef struct PictureTaps {
    int first;
    int count;
    const float *weights;
} PictureTaps;

// A zeroed Resampler is empty.
typedef struct Resampler {
    int size;
    PictureTaps *taps; // for each target pixel
    float *weights;
} Resampler;

// Maps `length` source pixels from `start` onto `size` target pixels. Returns false if out of
// memory.
bool resampler_init(Resampler *resampler, int source_size, double start, double length, int size);
void resampler_release(Resampler *resampler);

#endif
