// Sums, extremes and variances along one direction of a strip.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_FOLD_H
#define THIMBLE_RUNTIME_CPU_SIMD_FOLD_H

#include "runtime/cpu/simd/functions.h"

enum {
    CHAINS = 4 // independent sums, to cover an addition's latency
};

// `count` vectors that are `step` floats apart. The last `partial_count` have only `lanes` floats.
typedef struct Series {
    const float *start;
    ptrdiff_t step;
    int count;
    int partial_count;
    int lanes;
} Series;

// A variance uses both; the rest use `total`.
typedef struct Fold {
    Vector total;
    Vector squares;
} Fold;

INLINE Vector vector_extreme(Operation op, Vector a, Vector b) {
    return op == OP_REDUCE_MIN ? vector_min(a, b) : vector_max(a, b);
}

INLINE Fold fold_in(Operation op, Fold fold, Vector x, Vector mean) {
    if (op == OP_REDUCE_VARIANCE) {
        Vector distance = x - mean;
        return (Fold){fold.total + distance, vector_multiply_add(distance, distance, fold.squares)};
    }
    fold.total = op == OP_REDUCE_SUM ? fold.total + x : vector_extreme(op, fold.total, x);
    return fold;
}

INLINE float fold_identity(Operation op) {
    if (op == OP_REDUCE_MIN) {
        return INFINITY;
    }
    return op == OP_REDUCE_MAX ? -INFINITY : 0;
}

// Folds lane by lane. `mean` matters only to a variance.
INLINE Fold fold_series(Operation op, Series series, Vector mean) {
    static const float LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    float identity = fold_identity(op);
    Fold chains[CHAINS];
    UNROLLED
    for (int k = 0; k < CHAINS; k++) {
        chains[k] = (Fold){vector_of(identity), vector_of(0)};
    }
    int i = 0;
    for (; i + CHAINS <= series.count - series.partial_count; i += CHAINS) {
        UNROLLED
        for (int k = 0; k < CHAINS; k++) {
            Vector x = vector_load(series.start + (i + k) * series.step);
            chains[k] = fold_in(op, chains[k], x, mean);
            // This pass finds its elements in the cache, so it has time to fetch the next ones.
            if (op == OP_REDUCE_VARIANCE && k * LANES % CPU_PANEL == 0) {
                __builtin_prefetch(float_at(series.start, (series.count + i + k) * series.step), 0,
                                   2);
            }
        }
    }
    for (; i < series.count - series.partial_count; i++) {
        chains[0] = fold_in(op, chains[0], vector_load(series.start + i * series.step), mean);
    }
    Mask is_used = vector_less(vector_load(LANE_NUMBERS), vector_of((float)series.lanes));
    Vector neutral = op == OP_REDUCE_VARIANCE ? mean : vector_of(identity);
    for (; i < series.count; i++) {
        Vector x = vector_load_first(series.start + i * series.step, series.lanes);
        chains[1] = fold_in(op, chains[1], vector_select(is_used, x, neutral), mean);
    }
    UNROLLED
    for (int k = 1; k < CHAINS; k++) {
        Operation joining = op == OP_REDUCE_VARIANCE ? OP_REDUCE_SUM : op;
        chains[0] = fold_in(joining, chains[0], chains[k].total, mean);
        chains[0].squares += chains[k].squares;
    }
    return chains[0];
}

// Zipping a vector with itself brings its two halves into line.
INLINE float extreme_lane(Operation op, Vector x) {
    UNROLLED
    for (int width = 1; width < LANES; width *= 2) {
        Vector low;
        Vector high;
        vector_zip(x, x, &low, &high);
        x = vector_extreme(op, low, high);
    }
    float lanes[LANES];
    vector_store(lanes, x);
    return lanes[0];
}

static void fold_each_row(Operation op, const View *x, Extent extent, const Partials *partials) {
    int tail = extent.columns % LANES;
    Series series = {.step = LANES,
                     .count = (extent.columns + LANES - 1) / LANES,
                     .partial_count = tail > 0,
                     .lanes = tail};
    Vector zero = vector_of(0);
    for (int row = 0; row < extent.rows; row++) {
        series.start = (const float *)x->data + row * x->row_step;
        float *value = &partials->value[row];
        if (op == OP_REDUCE_MIN) {
            *value = extreme_lane(OP_REDUCE_MIN, fold_series(OP_REDUCE_MIN, series, zero).total);
        } else if (op == OP_REDUCE_MAX) {
            *value = extreme_lane(OP_REDUCE_MAX, fold_series(OP_REDUCE_MAX, series, zero).total);
        } else {
            *value = vector_sum(fold_series(OP_REDUCE_SUM, series, zero).total);
        }
        if (op == OP_REDUCE_VARIANCE) {
            *value /= (float)extent.columns;
            Fold fold = fold_series(OP_REDUCE_VARIANCE, series, vector_of(*value));
            partials->distances[row] = vector_sum(fold.total);
            partials->squares[row] = vector_sum(fold.squares);
        }
    }
}

static void fold_each_column(Operation op, const View *x, Extent extent, const Partials *partials) {
    Vector zero = vector_of(0);
    for (int column = 0; column < extent.columns; column += LANES) {
        int lanes = lanes_of(extent.columns - column);
        Series series = {.start = (const float *)x->data + column,
                         .step = x->row_step,
                         .count = extent.rows,
                         .partial_count = lanes < LANES ? extent.rows : 0,
                         .lanes = lanes};
        Vector value;
        if (op == OP_REDUCE_MIN) {
            value = fold_series(OP_REDUCE_MIN, series, zero).total;
        } else if (op == OP_REDUCE_MAX) {
            value = fold_series(OP_REDUCE_MAX, series, zero).total;
        } else {
            value = fold_series(OP_REDUCE_SUM, series, zero).total;
        }
        if (op == OP_REDUCE_VARIANCE) {
            value /= vector_of((float)extent.rows);
            Fold fold = fold_series(OP_REDUCE_VARIANCE, series, value);
            vector_store_first(partials->distances + column, fold.total, lanes);
            vector_store_first(partials->squares + column, fold.squares, lanes);
        }
        vector_store_first(partials->value + column, value, lanes);
    }
}

#endif
