// A matrix product. A convolution is the same, with left_chunk finding each tap's input. Tiles of
// both operands pass through shared memory ahead of their use. Warps divide a tile in all three
// directions; dividing its depth keeps small products busy.
//
// Given: what the included files need; STAGES; DEPTH_TILES, for each block; IS_IN_PARTS if the sums
// leave through shared memory; and one macro from tiling.c's FAMILIES, which picks the arithmetic.
#include "gemm_fetch.cuh"

#if defined(USES_WGMMA)
#include "gemm_wgmma.cuh"
#elif defined(USES_MMA)
#include "gemm_mma.cuh"
#elif defined(USES_BYTE_SQUARES)
#include "gemm_squares.cuh"
#else
#include "gemm_lines.cuh"
#endif

#ifndef USES_BYTE_SQUARES
DEVICE void share_strip(Total (*sums)[4], int part, int row, int column) {
    share_sums<WARP_N>(sums, part, row, column);
}
#endif

// A thread has two rows in each of its warp's strips.
DEVICE int own_row(Tile tile, Place place, int number) {
    return tile.row + place.row + number / 2 * STRIP_STRIDE + number % 2 * 8 + row_of_lane();
}

DEVICE void start_rows(PARAMETERS, Sums sums, Tile tile, Place place, Early<WARP_N> *early) {
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const Spot spot = {tile.batch, nearest_row(ARGUMENTS, own_row(tile, place, i)), 0};
        start_row<WARP_N>(ARGUMENTS, spot, tile.column + place.column, sums[i / 2], i % 2,
                          early[i]);
    }
}

DEVICE void store_rows(PARAMETERS, Sums sums, Tile tile, Place place, Early<WARP_N> *early) {
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const Spot spot = {tile.batch, own_row(tile, place, i), 0};
        if (row_exists(ARGUMENTS, spot.row)) {
            store_row<WARP_N>(ARGUMENTS, spot, tile.column + place.column, sums[i / 2], i % 2,
                              early[i]);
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

DEVICE void run_steps(PARAMETERS, Sums sums, Tile tile, Place place, unsigned first) {
    const unsigned last = first + (STAGES - 1) * STAGE_BYTES;
    Stages stages = {first, first + STAGE_BYTES, last};
    receive_stage(ARGUMENTS, 0, first);
#pragma unroll 1
    for (int step = 0; step < DEPTH_TILES; step++) {
        run_step(ARGUMENTS, sums, tile, place, step, stages);
        stages = {stages.next, stages.next == last ? first : stages.next + STAGE_BYTES,
                  stages.full};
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
    Early<WARP_N> early[2 * STRIPS];
    if (IS_IN_PARTS) {
        start_tile(ARGUMENTS, tile, starts);
    } else {
        start_rows(ARGUMENTS, sums, tile, place, early);
    }
    run_steps(ARGUMENTS, sums, tile, place, stages);

    if (!IS_IN_PARTS) {
        store_rows(ARGUMENTS, sums, tile, place, early);
        return;
    }
    block_barrier();
#pragma unroll
    for (int m = 0; m < STRIPS; m++) {
        share_strip(sums[m], place.part, place.row + m * STRIP_STRIDE, place.column);
    }
    store_tile<WARPS_K>(ARGUMENTS, tile, starts);
}
