// gemm.cu's arithmetic where each thread reads its own lines from shared memory: float32, pairs of
// halves, fours of bytes, and Volta's tensor cores. The sums lie in the lanes as lanes.cuh says.
#include "gemm_layout.cuh"

static_assert(!RIGHT_RUNS_ACROSS && !COPIES_AHEAD, "chunks run along the depth, through registers");

DEVICE uint4 left_words(unsigned stage, int first_row, unsigned line, int chunk) {
    return shared_chunk(stage + first_row * Left::LINE_BYTES + Left::place(line, chunk));
}

DEVICE uint4 right_words(unsigned stage, int first_column, unsigned line, int chunk) {
    const unsigned right = stage + Left::BYTES;
    return shared_chunk(right + first_column * Right::LINE_BYTES + Right::place(line, chunk));
}

#ifdef USES_QUADS

// One instruction makes 16 x 16 sums, from one row and one column of each lane.
DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned row_line = lane % 4 + lane / 16 * 4 + (lane & 8);
    const unsigned column_line = lane % 8 + lane / 16 * 8;
#pragma unroll
    for (int turn = 0; turn < WARP_CHUNKS; turn++) {
        const int chunk = place.part * WARP_CHUNKS + turn;
        uint4 columns[WARP_N / 16];
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            columns[n] = right_words(stage, place.column + 16 * n, column_line, chunk);
        }
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            const uint4 row = left_words(stage, place.row + m * STRIP_STRIDE, row_line, chunk);
#pragma unroll
            for (int n = 0; n < WARP_N / 16; n++) {
                multiply_quads(sums[m] + 2 * n, row.x, row.y, columns[n].x, columns[n].y);
                multiply_quads(sums[m] + 2 * n, row.z, row.w, columns[n].z, columns[n].w);
            }
        }
    }
}

#else

DEVICE void add_product(float &sum, unsigned left, unsigned right) {
    sum += __uint_as_float(left) * __uint_as_float(right);
}

DEVICE void add_product(unsigned &two_sums, unsigned left, unsigned right) {
    two_sums = multiply_add_halves(left, right, two_sums);
}

#ifdef USES_BYTE_DOTS
DEVICE void add_product(int &sum, unsigned left, unsigned right) {
    sum = multiply_add_bytes<LEFT_IS_SIGNED>(left, right, sum);
}
#endif

template <class Sum>
DEVICE void add_products(Sum (*sums)[WARP_N / 8][4], Place place, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < WARP_CHUNKS; turn++) {
        const int chunk = place.part * WARP_CHUNKS + turn;
        uint4 columns[WARP_N / 4];
#pragma unroll
        for (int n = 0; n < WARP_N / 4; n++) {
            columns[n] =
                right_words(stage, place.column + n / 2 * 8, pair_of_lane() * 2 + n % 2, chunk);
        }
#pragma unroll
        for (int m = 0; m < 2 * STRIPS; m++) {
            const int first_row = place.row + m / 2 * STRIP_STRIDE + m % 2 * 8;
            const uint4 row = left_words(stage, first_row, row_of_lane(), chunk);
#pragma unroll
            for (int word = 0; word < 4; word++) {
#pragma unroll
                for (int n = 0; n < WARP_N / 4; n++) {
                    add_product(sums[m / 2][n / 2][m % 2 * 2 + n % 2], word_in(row, word),
                                word_in(columns[n], word));
                }
            }
        }
    }
}

#ifdef USES_HALF_PAIRS

// A word at a time, since this is rare and must take few registers.
DEVICE void add_products_in_float32(Sums sums, Place place, unsigned stage) {
#pragma unroll 1
    for (int turn = 0; turn < 4 * WARP_CHUNKS; turn++) {
        const int chunk = place.part * WARP_CHUNKS + turn / 4;
#pragma unroll
        for (int m = 0; m < 2 * STRIPS; m++) {
            const int first_row = place.row + m / 2 * STRIP_STRIDE + m % 2 * 8;
            const unsigned row =
                word_in(left_words(stage, first_row, row_of_lane(), chunk), turn % 4);
#pragma unroll
            for (int n = 0; n < WARP_N / 4; n++) {
                const unsigned column = word_in(
                    right_words(stage, place.column + n / 2 * 8, pair_of_lane() * 2 + n % 2, chunk),
                    turn % 4);
                sums[m / 2][n / 2][m % 2 * 2 + n % 2] +=
                    half_in(row, 0) * half_in(column, 0) + half_in(row, 1) * half_in(column, 1);
            }
        }
    }
}

// Halves are twice as fast but round at every step, so they sum only one stage's few terms. If that
// overflows, the stage is done again.
DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
    unsigned pairs[STRIPS][WARP_N / 8][4] = {};
    add_products(pairs, place, stage);
    unsigned zero_if_finite = 0;
#pragma unroll
    for (int i = 0; i < STRIPS * WARP_N / 2; i++) {
        const unsigned pair = pairs[i / (WARP_N / 2)][i % (WARP_N / 2) / 4][i % 4];
        zero_if_finite = multiply_add_halves(pair, 0, zero_if_finite);
    }
    if (zero_if_finite != 0) {
        add_products_in_float32(sums, place, stage);
        return;
    }
#pragma unroll
    for (int m = 0; m < STRIPS; m++) {
#pragma unroll
        for (int i = 0; i < WARP_N / 2; i++) {
            const unsigned pair = pairs[m][i / 4][i % 4];
            sums[m][i / 4][i % 4] += half_in(pair, 0) + half_in(pair, 1);
        }
    }
}

#else

DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
    add_products(sums, place, stage);
}

#endif

#endif
