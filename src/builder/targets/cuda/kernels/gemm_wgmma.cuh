// gemm.cu's arithmetic on Hopper's tensor cores, which read shared memory for four warps at once.
#ifndef THIMBLE_GEMM_WGMMA_CUH
#define THIMBLE_GEMM_WGMMA_CUH

#include "gemm_fetch.cuh"

#ifdef HAS_WGMMA

template <class Args> struct Multiplier<Args, Arithmetic::WGMMA> {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;
    typedef typename Layout::Sums Sums;
    typedef GemmFetch<Args> Fetch;
    enum : int {
        STRIPS = Layout::STRIPS,
        WARP_N = Layout::WARP_N
    };

    static_assert(Args::WARPS_M % 4 == 0 && Layout::DEPTH_CHUNKS % 8 == 0 &&
                      !Args::RIGHT_RUNS_ACROSS,
                  "what wgmma can read");

    DEVICE void add_panel_product(float (*sums)[4], unsigned left, unsigned right) {
        multiply_panels<WARP_N>(sums, left, right);
    }

    DEVICE void add_panel_product(int (*sums)[4], unsigned left, unsigned right) {
        multiply_int8_panels<WARP_N, Args::LEFT_IS_SIGNED>(sums, left, right);
    }

    // Only starts the products, which then run while the next stage is being asked for.
    DEVICE void multiply_stage(Sums sums, WarpPlace place, unsigned stage) {
        const unsigned left = stage + place.row / 64 * 64 * Left::LINE_BYTES;
        const unsigned right = stage + Left::BYTES + place.column * Right::LINE_BYTES;
        begin_products();
#pragma unroll
        for (int turn = 0; turn < Layout::WARP_CHUNKS; turn += 2) {
            const int chunk = place.part * Layout::WARP_CHUNKS + turn;
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                add_panel_product(sums[m], left + Left::place(m * Layout::STRIP_STRIDE, chunk),
                                  right + Right::place(0, chunk));
            }
        }
        commit_products();
    }

    DEVICE void fence_sums(Sums sums) {
#pragma unroll
        for (int i = 0; i < STRIPS * WARP_N / 2; i++) {
            fence_sum(sums[i / (WARP_N / 2)][i / 4 % (WARP_N / 8)][i % 4]);
        }
    }

    DEVICE void run_steps(const Args &args, Sums sums, Tile tile, WarpPlace place,
                          typename Fetch::Ring ring, typename Fetch::HeldRight &codes) {
#pragma unroll 1
        for (int step = 0; step < args.depth_tiles(); step++, ring.turn()) {
            publish_copies();
            block_barrier();
            fence_sums(sums);
            multiply_stage(sums, place, ring.full);
            Fetch::copy_ahead(args, tile, step, ring);
            Fetch::receive_stage(args, tile, step + 1, ring.next, codes);
            wait_for_products<0>();
            fence_sums(sums);
        }
    }
};

#endif

#endif
