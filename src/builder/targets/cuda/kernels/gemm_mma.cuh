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
    typedef GemmFetch<Args> Fetch;
    enum : int {
        STRIPS = Layout::STRIPS,
        WARP_N = Layout::WARP_N,
        SLICES = Layout::WARP_CHUNKS / 2, // of a step, each as deep as one instruction

        // Copies are spread between the products, unless they are needed within the step.
        PORTIONS = Args::STAGES > 2 && SLICES > 1 ? SLICES - 1 : 1
    };

    struct Slice {
        unsigned left[STRIPS][4];
        unsigned right[WARP_N / 16][4];
    };

    DEVICE Slice read_slice(WarpPlace place, unsigned stage, int number) {
        const unsigned right = stage + Left::BYTES;
        const int chunk = place.part * Layout::WARP_CHUNKS + 2 * number;
        Slice slice;
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            const int row = place.row + m * Layout::STRIP_STRIDE;
            load_matrices(slice.left[m], stage + Left::going_down(row, chunk));
        }
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            const int column = place.column + n * 16;
            if (Args::RIGHT_RUNS_ACROSS) {
                load_matrices_transposed(slice.right[n],
                                         right + Right::going_down(chunk * 8, column / 8));
            } else {
                load_matrices(slice.right[n], right + Right::going_along(column, chunk));
            }
        }
        return slice;
    }

    // To and fro, so that each instruction shares an operand with the one before.
    DEVICE void multiply_slice(Sums sums, const Slice &slice) {
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
#pragma unroll
            for (int i = 0; i < WARP_N / 8; i++) {
                const int n = m % 2 ? WARP_N / 8 - 1 - i : i;
                add_matrix_product<Args::LEFT_IS_SIGNED>(sums[m][n], slice.left[m],
                                                         slice.right[n / 2] + n % 2 * 2);
            }
        }
    }

    DEVICE void multiply_stage(Sums sums, WarpPlace place, unsigned stage) {
#pragma unroll
        for (int number = 0; number < SLICES; number++) {
            multiply_slice(sums, read_slice(place, stage, number));
        }
    }

    // Each slice is read while the one before is multiplied, so a step's barrier comes before its
    // last products, which fill the wait.
    DEVICE void run_reading_ahead(const Args &args, Sums sums, Tile tile, WarpPlace place,
                                  typename Fetch::Ring ring, typename Fetch::HeldRight &codes) {
        block_barrier();
        Slice next = read_slice(place, ring.full, 0);
#pragma unroll 1
        for (int step = 0; step < args.depth_tiles(); step++, ring.turn()) {
#pragma unroll
            for (int number = 0; number < SLICES; number++) {
                const Slice slice = next;
                if (number + 1 < SLICES) {
                    next = read_slice(place, ring.full, number + 1);
                }
                if (number < PORTIONS) {
                    Fetch::template copy_ahead<PORTIONS>(args, tile, step, ring, number);
                }
                if (number + 1 == SLICES) {
                    Fetch::receive_stage(args, tile, step + 1, ring.next, codes);
                    block_barrier();
                    const bool is_last = step + 1 == args.depth_tiles();
                    next = read_slice(place, is_last ? ring.full : ring.next, 0);
                }
                multiply_slice(sums, slice);
            }
        }
    }

    DEVICE void run_steps(const Args &args, Sums sums, Tile tile, WarpPlace place,
                          typename Fetch::Ring ring, typename Fetch::HeldRight &codes) {
        // With this many sums, a second slice would not fit in the registers.
        if (STRIPS * WARP_N / 2 < 128) {
            run_reading_ahead(args, sums, tile, place, ring, codes);
            return;
        }
#pragma unroll 1
        for (int step = 0; step < args.depth_tiles(); step++, ring.turn()) {
            block_barrier();
            Fetch::copy_ahead(args, tile, step, ring);
            multiply_stage(sums, place, ring.full);
            Fetch::receive_stage(args, tile, step + 1, ring.next, codes);
        }
    }
};

#endif

#endif
