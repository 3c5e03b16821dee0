// gemm.cu's arithmetic on Xavier's tensor cores for bytes. Only the instructions know how their
// sums lie in the lanes, so those leave through shared memory.
#include "gemm_layout.cuh"

static_assert(IS_IN_PARTS && !RIGHT_RUNS_ACROSS && !COPIES_AHEAD, "what this file can do");

// The instruction takes only signed bytes. Flipping the top bit of an unsigned one subtracts 128,
// for which the epilogue corrects.
constexpr unsigned FLIPPED_BITS = LEFT_IS_SIGNED ? 0 : 0x80808080;

DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < WARP_CHUNKS; turn++) {
        const int chunk = place.part * WARP_CHUNKS + turn;
        unsigned columns[WARP_N / 16][2];
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            load_right_square(columns[n],
                              stage + Left::BYTES + Right::place(place.column + 16 * n, chunk));
        }
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            unsigned rows[2];
            load_left_square(rows, stage + Left::place(place.row + m * STRIP_STRIDE, chunk));
            rows[0] ^= FLIPPED_BITS;
            rows[1] ^= FLIPPED_BITS;
#pragma unroll
            for (int n = 0; n < WARP_N / 16; n++) {
                multiply_squares(sums[m] + 2 * n, rows, columns[n]);
            }
        }
    }
}

DEVICE void share_strip(Total (*sums)[4], int part, int row, int column) {
    const int corner = (part * TILE_M + row) * SUMS_STRIDE + column;
#pragma unroll
    for (int n = 0; n < WARP_N / 16; n++) {
        store_square(shared_address(shared_memory()) + 4 * (corner + 16 * n), sums + 2 * n,
                     SUMS_STRIDE);
    }
}
