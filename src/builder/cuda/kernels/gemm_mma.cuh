// gemm.cu's arithmetic on the tensor cores of Turing and later GPUs, a warp at a time.
#include "gemm_fetch.cuh"

DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
    const unsigned right = stage + Left::BYTES;
#pragma unroll
    for (int turn = 0; turn < WARP_CHUNKS; turn += 2) {
        const int chunk = place.part * WARP_CHUNKS + turn;
        unsigned left_words[STRIPS][4];
        unsigned right_words[WARP_N / 16][4];
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            load_matrices(left_words[m],
                          stage + Left::going_down(place.row + m * STRIP_STRIDE, chunk));
        }
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            const int column = place.column + n * 16;
            if (RIGHT_RUNS_ACROSS) {
                load_matrices_transposed(right_words[n],
                                         right + Right::going_down(chunk * 8, column / 8));
            } else {
                load_matrices(right_words[n], right + Right::going_along(column, chunk));
            }
        }
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
#pragma unroll
            for (int n = 0; n < WARP_N / 8; n++) {
                add_matrix_product(sums[m][n], left_words[m], right_words[n / 2] + n % 2 * 2);
            }
        }
    }
}

#if COPIES_AHEAD

DEVICE void run_step(PARAMETERS, Sums sums, Tile tile, Place place, int step, Stages stages) {
    block_barrier();
    copy_stage(ARGUMENTS, tile, step + STAGES - 1, stages.empty);
    multiply_stage(sums, place, stages.full);
    receive_stage(ARGUMENTS, step + 1, stages.next);
}

#endif
