// The way out through the epilogue straight from a warp's registers. The warp has SPAN columns.
//
// Each thread is left with two neighbouring columns of every eight. The right operand's
// columns are therefore shuffled on their way in, so that these add up to runs of RUN neighbours.
//
// Args has RUN (2, 4 or 8), and an epilogue:
//   IS_INT8             the sums are integers
//   TILE_N              a block's columns
//   int columns()
//   COLUMNS_ARE_WHOLE   TILE_N divides them
//   STORE_LANES         the columns that are stored at once; `column` below counts such vectors
//   EARLY_VALUES        how many values for each sum start_sums reads for store_sums
//   void start_sums(Spot spot, int column, float *sums)
//   void store_sums(Spot spot, int column, const float *sums)
#ifndef THIMBLE_FRAGMENTS_CUH
#define THIMBLE_FRAGMENTS_CUH

#include "lanes.cuh"

template <class Args, class Lanes, int SPAN> struct Fragments {
    typedef Accumulator<Args> Total;
    enum : int {
        RUN = Args::RUN,
        STORE_LANES = Args::STORE_LANES
    };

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
        return number / RUN * (4 * RUN) + Lanes::pair() * RUN + number % RUN;
    }

    // For one row of a thread: a place for each sum, and then each of the early values.
    typedef float Early[(SPAN / 4 + STORE_LANES - 1) / STORE_LANES]
                       [STORE_LANES * (1 + Args::EARLY_VALUES)];

    // `spot` must exist.
    DEVICE void start_row(const Args &args, Spot spot, int first_column, Total (*sums)[4], int half,
                          Early early) {
#pragma unroll
        for (int first = 0; first < SPAN / 4; first += STORE_LANES) {
            const int column = first_column + column_of_sum(first);
            const unsigned source =
                Args::COLUMNS_ARE_WHOLE ? column : smaller(column, args.columns() - 1);
            float *lanes = early[first / STORE_LANES];
            args.start_sums(spot, source / STORE_LANES, lanes);
#pragma unroll
            for (int lane = 0; lane < STORE_LANES; lane++) {
                sum_at(sums, half, first + lane) = (Total)lanes[lane];
            }
        }
    }

    DEVICE void store_row(const Args &args, Spot spot, int first_column, Total (*sums)[4], int half,
                          Early early) {
#pragma unroll
        for (int first = 0; first < SPAN / 4; first += STORE_LANES) {
            const int column = first_column + column_of_sum(first);
            float *lanes = early[first / STORE_LANES];
#pragma unroll
            for (int lane = 0; lane < STORE_LANES; lane++) {
                lanes[lane] = (float)sum_at(sums, half, first + lane);
            }
            if (Args::COLUMNS_ARE_WHOLE || column < args.columns()) {
                args.store_sums(spot, (unsigned)column / STORE_LANES, lanes);
            }
        }
    }
};

#endif
