// gemm.cu's arithmetic on the tensor cores of Turing and later GPUs, a warp at a time.
#ifndef THIMBLE_GEMM_MMA_CUH
#define THIMBLE_GEMM_MMA_CUH

#include "gemm_fetch.cuh"

#if __CUDA_ARCH__ >= 750

template <class Args> struct Multiplier<Args, Arithmetic::MMA> {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;
    typedef typename Layout::Sums Sums;
    enum : int {
        STRIPS = Layout::STRIPS,
        WARP_N = Layout::WARP_N
    };

    DEVICE void multiply_stage(Sums sums, WarpPlace place, unsigned stage) {
        const unsigned right = stage + Left::BYTES;
#pragma unroll
        for (int turn = 0; turn < Layout::WARP_CHUNKS; turn += 2) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn;
            unsigned left_words[STRIPS][4];
            unsigned right_words[WARP_N / 16][4];
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                const int row = place.row + m * Layout::STRIP_STRIDE;
                load_matrices(left_words[m], stage + Left::going_down(row, chunk));
            }
#pragma unroll
            for (int n = 0; n < WARP_N / 16; n++) {
                const int column = place.column + n * 16;
                if (Args::RIGHT_RUNS_ACROSS) {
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
                    add_matrix_product<Args::LEFT_IS_SIGNED>(sums[m][n], left_words[m],
                                                             right_words[n / 2] + n % 2 * 2);
                }
            }
        }
    }

    DEVICE void run_step(const Args &args, Sums sums, Tile tile, WarpPlace place, int step,
                         Stages stages, typename GemmFetch<Args>::HeldRight &codes) {
        block_barrier();
        GemmFetch<Args>::copy_stage(args, tile, step + Args::STAGES - 1, stages.empty);
        multiply_stage(sums, place, stages.full);
        GemmFetch<Args>::receive_stage(args, tile, step + 1, stages.next, codes);
    }
};

#endif

#endif
