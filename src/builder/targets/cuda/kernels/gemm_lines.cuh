// gemm.cu's arithmetic where each thread reads its own lines from shared memory: float32, pairs of
// halves, fours of INT8, and Volta's tensor cores. The sums lie in the lanes as VoltaLanes says.
#ifndef THIMBLE_GEMM_LINES_CUH
#define THIMBLE_GEMM_LINES_CUH

#include "gemm_layout.cuh"

template <class Args> struct GemmLines {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;
    enum : int {
        WARP_N = Layout::WARP_N
    };

    static_assert(!Args::RIGHT_RUNS_ACROSS && !Args::COPIES_AHEAD,
                  "chunks run along the depth, through registers");

    DEVICE uint4 left_words(unsigned stage, int first_row, unsigned line, int chunk) {
        return shared_chunk(stage + first_row * Left::LINE_BYTES + Left::place(line, chunk));
    }

    DEVICE uint4 right_words(unsigned stage, int first_column, unsigned line, int chunk) {
        const unsigned right = stage + Left::BYTES;
        return shared_chunk(right + first_column * Right::LINE_BYTES + Right::place(line, chunk));
    }

    // A chunk of this thread's mth row, and of its nth column.
    DEVICE uint4 own_row(unsigned stage, WarpPlace place, int m, int chunk) {
        const int first_row = place.row + m / 2 * Layout::STRIP_STRIDE + m % 2 * 8;
        return left_words(stage, first_row, VoltaLanes::row(), chunk);
    }

    DEVICE uint4 own_column(unsigned stage, WarpPlace place, int n, int chunk) {
        return right_words(stage, place.column + n / 2 * 8, VoltaLanes::pair() * 2 + n % 2, chunk);
    }

    DEVICE void add_product(float &sum, unsigned left, unsigned right) {
        sum += __uint_as_float(left) * __uint_as_float(right);
    }

    DEVICE void add_product(unsigned &two_sums, unsigned left, unsigned right) {
        two_sums = multiply_add_halves(left, right, two_sums);
    }

    DEVICE void add_product(int &sum, unsigned left, unsigned right) {
        sum = multiply_add_bytes<Args::LEFT_IS_SIGNED>(left, right, sum);
    }

    // The type of the sums picks the instruction.
    template <class Total>
    DEVICE void multiply_stage(Total (*sums)[WARP_N / 8][4], WarpPlace place, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Layout::WARP_CHUNKS; turn++) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn;
            uint4 columns[WARP_N / 4];
#pragma unroll
            for (int n = 0; n < WARP_N / 4; n++) {
                columns[n] = own_column(stage, place, n, chunk);
            }
#pragma unroll
            for (int m = 0; m < 2 * Layout::STRIPS; m++) {
                const uint4 row = own_row(stage, place, m, chunk);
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
};

template <class Args> struct Multiplier<Args, Arithmetic::FLOAT32> : GemmLines<Args> {};
template <class Args> struct Multiplier<Args, Arithmetic::DP4A> : GemmLines<Args> {};

template <class Args> struct Multiplier<Args, Arithmetic::HALF2> {
    typedef GemmLayout<Args> Layout;
    typedef GemmLines<Args> Lines;
    typedef typename Layout::Sums Sums;
    enum : int {
        STRIPS = Layout::STRIPS,
        WARP_N = Layout::WARP_N
    };

    // A word at a time, since this is rare and must take few registers.
    DEVICE void multiply_in_float32(Sums sums, WarpPlace place, unsigned stage) {
#pragma unroll 1
        for (int turn = 0; turn < 4 * Layout::WARP_CHUNKS; turn++) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn / 4;
#pragma unroll
            for (int m = 0; m < 2 * STRIPS; m++) {
                const unsigned row = word_in(Lines::own_row(stage, place, m, chunk), turn % 4);
#pragma unroll
                for (int n = 0; n < WARP_N / 4; n++) {
                    const unsigned column =
                        word_in(Lines::own_column(stage, place, n, chunk), turn % 4);
                    sums[m / 2][n / 2][m % 2 * 2 + n % 2] +=
                        half_in(row, 0) * half_in(column, 0) + half_in(row, 1) * half_in(column, 1);
                }
            }
        }
    }

    // Halves are twice as fast but round at every step, so they sum only one stage's few terms. If
    // that overflows, the stage is done again.
    DEVICE void multiply_stage(Sums sums, WarpPlace place, unsigned stage) {
        unsigned pairs[STRIPS][WARP_N / 8][4] = {};
        Lines::multiply_stage(pairs, place, stage);
        if (!add_pairs_if_finite<STRIPS, WARP_N / 8>(sums, pairs)) {
            multiply_in_float32(sums, place, stage);
        }
    }
};

template <class Args> struct Multiplier<Args, Arithmetic::VOLTA> {
    typedef GemmLayout<Args> Layout;
    typedef GemmLines<Args> Lines;
    enum : int {
        WARP_N = Layout::WARP_N
    };

    // One instruction makes 16 x 16 sums, from one row and one column of each lane.
    DEVICE void multiply_stage(typename Layout::Sums sums, WarpPlace place, unsigned stage) {
        const unsigned lane = threadIdx.x % 32;
        const unsigned row_line = lane % 4 + lane / 16 * 4 + (lane & 8);
        const unsigned column_line = lane % 8 + lane / 16 * 8;
#pragma unroll
        for (int turn = 0; turn < Layout::WARP_CHUNKS; turn++) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn;
            uint4 columns[WARP_N / 16];
#pragma unroll
            for (int n = 0; n < WARP_N / 16; n++) {
                columns[n] = Lines::right_words(stage, place.column + 16 * n, column_line, chunk);
            }
#pragma unroll
            for (int m = 0; m < Layout::STRIPS; m++) {
                const uint4 row =
                    Lines::left_words(stage, place.row + m * Layout::STRIP_STRIDE, row_line, chunk);
#pragma unroll
                for (int n = 0; n < WARP_N / 16; n++) {
                    multiply_quads(sums[m] + 2 * n, row.x, row.y, columns[n].x, columns[n].y);
                    multiply_quads(sums[m] + 2 * n, row.z, row.w, columns[n].z, columns[n].w);
                }
            }
        }
    }
};

#endif
