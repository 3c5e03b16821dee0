// Where a sample of ALGORITHM_REGIONS lies on one axis.
#ifndef THIMBLE_FORMAT_REGIONS_H
#define THIMBLE_FORMAT_REGIONS_H

#include "format/algorithm.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct RegionSpan {
    float first;
    float step;
    float count;
    float weight; // of each sample
} RegionSpan;

typedef struct RegionSample {
    bool is_near; // or else it counts as 0
    int64_t pixels[2];
    float weights[2];
} RegionSample;

// Up to a pixel outside the image, a sample is that of the edge.
static inline RegionSample region_sample(const RegionSpan *span, int64_t number, int64_t size,
                                         RegionPooling pooling) {
    float at = span->first + (float)number * span->step;
    if (!(at >= -1 && at <= (float)size && size > 0)) {
        return (RegionSample){false};
    }
    int64_t low = at <= 0 ? 0 : at >= (float)(size - 1) ? size - 1 : (int64_t)at;
    float share = at > 0 && low < size - 1 ? at - (float)low : 0;
    if (share == 0 && pooling == REGIONS_SUM) { // a weight of 0 would make NaN of an infinity
        return (RegionSample){true, {low, low}, {span->weight / 2, span->weight / 2}};
    }
    return (RegionSample){
        true, {low, low + (low < size - 1)}, {(1 - share) * span->weight, share * span->weight}};
}

#endif
