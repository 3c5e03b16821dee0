// What the two matrix products share: which tile a block has, and the way out through the epilogue.
// Given: THREADS, TILE_M, TILE_N, ROWS, COLUMNS, IS_BATCHED; ROWS_ARE_WHOLE and COLUMNS_ARE_WHOLE
// if the tiles fit exactly; STORE_LANES, STORES_DOWN_COLUMNS and store_sums.
#ifndef THIMBLE_TILE_CUH
#define THIMBLE_TILE_CUH

#include "scalar.cuh"

// In floats. The padding spreads the rows of a tile of sums over the banks of shared memory.
constexpr int SUMS_STRIDE = TILE_N + 8;

struct Tile {
    int batch;
    int row;
    int column;
};

// Blocks that are close in time share their rows, which keeps the left operand in the cache.
DEVICE Tile this_tile(int rows, int columns) {
    const unsigned across = (columns + TILE_N - 1) / TILE_N;
    const unsigned down = (rows + TILE_M - 1) / TILE_M;
    const unsigned band = blockIdx.x / across;
    Tile tile;
    tile.batch = IS_BATCHED ? band / down : 0;
    tile.row = (band - tile.batch * down) * TILE_M;
    tile.column = blockIdx.x % across * TILE_N;
    return tile;
}

DEVICE void add_sums(float *lanes, const float *sums) {
#pragma unroll
    for (int lane = 0; lane + 4 <= STORE_LANES; lane += 4) {
        const float4 four = *(const float4 *)(sums + lane);
        lanes[lane] += four.x;
        lanes[lane + 1] += four.y;
        lanes[lane + 2] += four.z;
        lanes[lane + 3] += four.w;
    }
#pragma unroll
    for (int lane = STORE_LANES / 4 * 4; lane < STORE_LANES; lane++) {
        lanes[lane] += sums[lane];
    }
}

// Adds up the PART_COUNT tiles of sums in shared memory, and stores the result through the epilogue.
template <int PART_COUNT> DEVICE void store_tile(PARAMETERS, Tile tile) {
    constexpr int ACROSS = TILE_N / STORE_LANES;
    const float *sums = (const float *)shared_memory();
#pragma unroll 4
    for (int turn = 0; turn < (TILE_M * ACROSS + THREADS - 1) / THREADS; turn++) {
        const unsigned item = turn * THREADS + threadIdx.x;
        const int row = STORES_DOWN_COLUMNS ? item % TILE_M : item / ACROSS;
        const int column = (STORES_DOWN_COLUMNS ? item / TILE_M : item % ACROSS) * STORE_LANES;
        const bool is_inside = item < TILE_M * ACROSS &&
                               (ROWS_ARE_WHOLE || tile.row + row < ROWS) &&
                               (COLUMNS_ARE_WHOLE || tile.column + column < COLUMNS);
        if (is_inside) {
            float lanes[STORE_LANES] = {};
#pragma unroll
            for (int part = 0; part < PART_COUNT; part++) {
                add_sums(lanes, sums + (part * TILE_M + row) * SUMS_STRIDE + column);
            }
            store_sums(ARGUMENTS, tile.batch, tile.row + row,
                       (unsigned)(tile.column + column) / STORE_LANES, lanes);
        }
    }
}

#endif
