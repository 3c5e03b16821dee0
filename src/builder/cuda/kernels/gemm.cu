// A matrix product. A convolution is the same, with left_chunk finding each tap's input. Tiles of
// both operands pass through shared memory ahead of their use. Warps divide a tile in all three
// directions; dividing its depth keeps small products busy.
//
// Given: what the included files need; STAGES; DEPTH_TILES, for each block; and one of USES_FLOATS,
// USES_HALF_PAIRS, USES_QUADS, USES_MMA and USES_WGMMA, which picks the arithmetic.
#include "gemm_fetch.cuh"

#if defined(USES_WGMMA)
#include "gemm_wgmma.cuh"
#elif defined(USES_MMA)
#include "gemm_mma.cuh"
#else
#include "gemm_lines.cuh"
#endif

// A thread has two rows in each of its warp's strips.
DEVICE int own_row(Tile tile, Place place, int number) {
    return tile.row + place.row + number / 2 * STRIP_STRIDE + number % 2 * 8 + row_of_lane();
}

DEVICE void start_rows(PARAMETERS, Sums sums, Tile tile, Place place) {
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const Spot spot = {tile.batch, nearest_row(ARGUMENTS, own_row(tile, place, i)), 0};
        start_row<WARP_N>(ARGUMENTS, spot, tile.column + place.column, sums[i / 2], i % 2);
    }
}

DEVICE void store_rows(PARAMETERS, Sums sums, Tile tile, Place place) {
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const Spot spot = {tile.batch, own_row(tile, place, i), 0};
        if (row_exists(ARGUMENTS, spot.row)) {
            store_row<WARP_N>(ARGUMENTS, spot, tile.column + place.column, sums[i / 2], i % 2);
        }
    }
}

// Loops stay rolled: a short launch spends much of its time waiting for its own code.
#if COPIES_AHEAD

DEVICE void fill_stages(PARAMETERS, Tile tile, unsigned stages) {
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++) {
        copy_stage(ARGUMENTS, tile, step, stages + step * STAGE_BYTES);
    }
}

DEVICE void run_steps(PARAMETERS, Sums sums, Tile tile, Place place, unsigned stages) {
    unsigned full = stages;
    unsigned empty = stages + (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
    for (int step = 0; step < DEPTH_TILES; step++) {
        wait_for_copies<STAGES - 2>();
        run_step(ARGUMENTS, sums, tile, place, step, full, empty);
        empty = full;
        full = full == stages + (STAGES - 1) * STAGE_BYTES ? stages : full + STAGE_BYTES;
    }
}

#else

DEVICE void fill_stages(PARAMETERS, Tile, unsigned) {
}

// The next tiles wait in registers while the current ones are multiplied. The first turn only
// reads.
DEVICE void run_steps(PARAMETERS, Sums sums, Tile tile, Place place, unsigned stages) {
#pragma unroll 1
    for (int step = -1; step < DEPTH_TILES; step++) {
        Held held;
        if (step + 1 < DEPTH_TILES) {
            read_stage(ARGUMENTS, tile, step + 1, held);
        }
        if (step >= 0) {
            multiply_stage(sums, place, stages + (step & 1) * STAGE_BYTES);
        }
        if (step + 1 < DEPTH_TILES) {
            share_stage(held, stages + (~step & 1) * STAGE_BYTES);
            block_barrier();
        }
    }
}

#endif

#if SPLIT > 1
#define CLUSTER CLUSTER_OF(SPLIT)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER __launch_bounds__(THREADS, 1) gemm(PARAMETERS) {
    const Tile tile = this_tile(ROWS, COLUMNS);
    const Place place = this_place();
    const unsigned stages = shared_address(shared_memory());

    fill_stages(ARGUMENTS, tile, stages);
    Sums sums = {};
    Starts starts;
    if (IS_IN_PARTS) {
        start_tile(ARGUMENTS, tile, starts);
    } else {
        start_rows(ARGUMENTS, sums, tile, place);
    }
    run_steps(ARGUMENTS, sums, tile, place, stages);

    if (!IS_IN_PARTS) {
        store_rows(ARGUMENTS, sums, tile, place);
        return;
    }
    block_barrier();
#pragma unroll
    for (int m = 0; m < STRIPS; m++) {
        share_sums<WARP_N>(sums[m], place.part, place.row + m * STRIP_STRIDE, place.column);
    }
    store_tile<WARPS_K>(ARGUMENTS, tile, starts);
}
