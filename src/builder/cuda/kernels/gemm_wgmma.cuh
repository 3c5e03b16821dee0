// gemm.cu's arithmetic on Hopper's tensor cores, which read shared memory for four warps at once.
#include "gemm_fetch.cuh"

static_assert(WARPS_M % 4 == 0 && DEPTH_CHUNKS % 8 == 0 && !RIGHT_RUNS_ACROSS,
              "what wgmma can read");

DEVICE void add_panel_product(Total (*sums)[4], unsigned left, unsigned right) {
#ifdef LEFT_IS_SIGNED
    multiply_byte_panels<WARP_N, LEFT_IS_SIGNED>(sums, left, right);
#else
    multiply_panels<WARP_N>(sums, left, right);
#endif
}

// Only starts the products, which then run while the next stage is being asked for.
DEVICE void multiply_stage(Sums sums, Place place, unsigned stage) {
    const unsigned left = stage + place.row / 64 * 64 * Left::LINE_BYTES;
    const unsigned right = stage + Left::BYTES + place.column * Right::LINE_BYTES;
    begin_products();
#pragma unroll
    for (int turn = 0; turn < WARP_CHUNKS; turn += 2) {
        const int chunk = place.part * WARP_CHUNKS + turn;
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            add_panel_product(sums[m], left + Left::place(m * STRIP_STRIDE, chunk),
                              right + Right::place(0, chunk));
        }
    }
    commit_products();
}

DEVICE void pin_sums(Sums sums) {
#pragma unroll
    for (int i = 0; i < STRIPS * WARP_N / 2; i++) {
        pin_sum(sums[i / (WARP_N / 2)][i / 4 % (WARP_N / 8)][i % 4]);
    }
}

DEVICE void run_step(PARAMETERS, Sums sums, Tile tile, Place place, int step, Stages stages) {
    publish_copies();
    block_barrier();
    pin_sums(sums);
    multiply_stage(sums, place, stages.full);
    copy_stage(ARGUMENTS, tile, step + STAGES - 1, stages.empty);
    receive_stage(ARGUMENTS, step + 1, stages.next);
    wait_for_products<0>();
    pin_sums(sums);
}
