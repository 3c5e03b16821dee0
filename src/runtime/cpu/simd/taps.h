// Pooling along one axis.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_TAPS_H
#define THIMBLE_RUNTIME_CPU_SIMD_TAPS_H

#include "runtime/cpu/simd/functions.h"

enum {
    TAP_VECTORS = 4 // that are folded side by side, since each tap waits for the one before
};

INLINE Vector join_taps(bool is_sum, Vector a, Vector b) {
    return is_sum ? a + b : vector_max(a, b);
}

INLINE void fold_taps_as(bool is_sum, const float *from, ptrdiff_t step, int64_t taps, float *to,
                         int count) {
    const ptrdiff_t width = (ptrdiff_t)TAP_VECTORS * LANES;
    ptrdiff_t i = 0;
    for (; i + width <= count; i += width) {
        Vector totals[TAP_VECTORS];
        UNROLLED
        for (ptrdiff_t k = 0; k < TAP_VECTORS; k++) {
            totals[k] = vector_load(from + i + k * LANES);
        }
        for (int64_t tap = 1; tap < taps; tap++) {
            UNROLLED
            for (ptrdiff_t k = 0; k < TAP_VECTORS; k++) {
                Vector x = vector_load(from + tap * step + i + k * LANES);
                totals[k] = join_taps(is_sum, totals[k], x);
            }
        }
        UNROLLED
        for (ptrdiff_t k = 0; k < TAP_VECTORS; k++) {
            vector_store(to + i + k * LANES, totals[k]);
        }
    }
    for (; i < count; i += LANES) {
        int lanes = lanes_of(count - (int)i);
        Vector total = vector_load_first(from + i, lanes);
        for (int64_t tap = 1; tap < taps; tap++) {
            total = join_taps(is_sum, total, vector_load_first(from + tap * step + i, lanes));
        }
        vector_store_first(to + i, total, lanes);
    }
}

static void fold_taps(Operation op, const float *from, ptrdiff_t step, int64_t taps, float *to,
                      int count) {
    if (op == OP_REDUCE_SUM) {
        fold_taps_as(true, from, step, taps, to, count);
    } else {
        fold_taps_as(false, from, step, taps, to, count);
    }
}

#endif
