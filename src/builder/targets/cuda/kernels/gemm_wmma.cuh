// gemm.cu's arithmetic on Xavier's tensor cores for INT8. Only the instructions know how their
// sums lie in the lanes, so those leave through shared memory.
#ifndef THIMBLE_GEMM_WMMA_CUH
#define THIMBLE_GEMM_WMMA_CUH

#include "gemm_layout.cuh"

template <class Args> struct Multiplier<Args, Arithmetic::WMMA> {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;
    enum : int {
        WARP_N = Layout::WARP_N
    };

    static_assert(Args::IS_IN_PARTS && !Args::RIGHT_RUNS_ACROSS && !Args::COPIES_AHEAD,
                  "what this file can do");

    DEVICE void multiply_stage(typename Layout::Sums sums, WarpPlace place, unsigned stage) {
        // The instruction takes only signed bytes. Flipping the top bit of an unsigned one
        // subtracts 128, for which the epilogue corrects.
        constexpr unsigned FLIPPED_BITS = Args::LEFT_IS_SIGNED ? 0 : 0x80808080;
#pragma unroll
        for (int turn = 0; turn < Layout::WARP_CHUNKS; turn++) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn;
            unsigned columns[WARP_N / 16][2];
#pragma unroll
            for (int n = 0; n < WARP_N / 16; n++) {
                load_right_square(columns[n],
                                  stage + Left::BYTES + Right::place(place.column + 16 * n, chunk));
            }
#pragma unroll
            for (int m = 0; m < Layout::STRIPS; m++) {
                unsigned rows[2];
                load_left_square(rows,
                                 stage + Left::place(place.row + m * Layout::STRIP_STRIDE, chunk));
                rows[0] ^= FLIPPED_BITS;
                rows[1] ^= FLIPPED_BITS;
#pragma unroll
                for (int n = 0; n < WARP_N / 16; n++) {
                    multiply_squares(sums[m] + 2 * n, rows, columns[n]);
                }
            }
        }
    }

    // In place of SharedSums::share.
    DEVICE void share_strip(int (*sums)[4], char *shared, int part, int row, int column) {
        constexpr int STRIDE = Layout::Parts::STRIDE;
        const int corner = (part * Args::TILE_M + row) * STRIDE + column;
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            store_square(shared_address(shared) + 4 * (corner + 16 * n), sums + 2 * n, STRIDE);
        }
    }
};

#endif
