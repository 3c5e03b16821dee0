// The way out through the epilogue straight from a warp's registers.
//
// Each thread is left with two neighbouring columns of every eight. The right operand's
// columns are therefore shuffled on their way in, so that these add up to runs of RUN neighbours.
// Given: RUN (2, 4 or 8), COLUMNS, COLUMNS_ARE_WHOLE, STORE_LANES, start_sums and store_sums; and
// EARLY_VALUES, the number of values for each sum that the first reads for the second.
#ifndef THIMBLE_FRAGMENTS_CUH
#define THIMBLE_FRAGMENTS_CUH

#include "lanes.cuh"
#include "scalar.cuh"

// The column that a line of the right operand's tile holds.
DEVICE int column_of_line(unsigned line) {
    const unsigned within = line % (4 * RUN);
    return line - within + within % 8 / 2 * RUN + within / 8 * 2 + within % 2;
}

// A thread's sums of one row are numbered from left to right. `half` picks one of its two rows.
DEVICE Total &sum_at(Total (*sums)[4], int half, int number) {
    return sums[number / 2][half * 2 + number % 2];
}

DEVICE int column_of_sum(int number) {
    return number / RUN * (4 * RUN) + pair_of_lane() * RUN + number % RUN;
}

// For one row of a thread: a place for each sum, and then each of the early values.
template <int SPAN>
using Early = float[(SPAN / 4 + STORE_LANES - 1) / STORE_LANES][STORE_LANES * (1 + EARLY_VALUES)];

// `spot` must exist. The warp has SPAN columns, from `first_column`.
template <int SPAN>
DEVICE void start_row(PARAMETERS, Spot spot, int first_column, Total (*sums)[4], int half,
                      Early<SPAN> early) {
#pragma unroll
    for (int first = 0; first < SPAN / 4; first += STORE_LANES) {
        const int column = first_column + column_of_sum(first);
        const unsigned source = COLUMNS_ARE_WHOLE ? column : smaller(column, COLUMNS - 1);
        float *lanes = early[first / STORE_LANES];
        start_sums(ARGUMENTS, spot, source / STORE_LANES, lanes);
#pragma unroll
        for (int lane = 0; lane < STORE_LANES; lane++) {
            sum_at(sums, half, first + lane) = (Total)lanes[lane];
        }
    }
}

template <int SPAN>
DEVICE void store_row(PARAMETERS, Spot spot, int first_column, Total (*sums)[4], int half,
                      Early<SPAN> early) {
#pragma unroll
    for (int first = 0; first < SPAN / 4; first += STORE_LANES) {
        const int column = first_column + column_of_sum(first);
        float *lanes = early[first / STORE_LANES];
#pragma unroll
        for (int lane = 0; lane < STORE_LANES; lane++) {
            lanes[lane] = (float)sum_at(sums, half, first + lane);
        }
        if (COLUMNS_ARE_WHOLE || column < COLUMNS) {
            store_sums(ARGUMENTS, spot, (unsigned)column / STORE_LANES, lanes);
        }
    }
}

#endif
