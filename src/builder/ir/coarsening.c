#include "builder/ir/coarsening.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

void coarsen(Coarsening coarsening, float *values, size_t count) {
    // Multiples of the golden ratio fall evenly between 1 and 2.
    double stretch = 1 + fmod(0.6180339887498949 * ((unsigned)coarsening.seed + 1.0), 1);
    double splitter = ldexp(1, DBL_MANT_DIG - coarsening.bits) + 1;
    for (size_t i = 0; i < count && coarsening.bits > 0; i++) {
        float magnitude = fabsf(values[i]);
        bool is_whole = magnitude < 0x1p24F && magnitude == floorf(magnitude);
        if (!is_whole && magnitude < FLT_MAX / 2) {
            // Veltkamp's splitting. The product is stored, so that it is not fused with a sum.
            double value = values[i] * stretch;
            volatile double spread = value * splitter;
            values[i] = (float)((spread - (spread - value)) / stretch);
        }
    }
}
