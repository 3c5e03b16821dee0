// Which tile of a matrix product a block has, and the way out through shared memory.
// Given: THREADS, TILE_M, TILE_N, ROWS, COLUMNS, IS_BATCHED; ROWS_ARE_WHOLE and COLUMNS_ARE_WHOLE
// if the tiles fit exactly; SPLIT, the blocks of a cluster that divide a tile's depth; STORE_LANES,
// STORES_DOWN_COLUMNS, EARLY_VALUES, start_sums and store_sums.
#ifndef THIMBLE_TILE_CUH
#define THIMBLE_TILE_CUH

#include "lanes.cuh"
#include "scalar.cuh"

struct Tile {
    int batch;
    int row;
    int column;
    int rank; // in the cluster
};

// Blocks that are close in time share their rows, which keeps the left operand in the cache.
DEVICE Tile this_tile(int rows, int columns) {
    const unsigned across = (columns + TILE_N - 1) / TILE_N;
    const unsigned down = (rows + TILE_M - 1) / TILE_M;
    const unsigned band = blockIdx.x / SPLIT / across;
    Tile tile;
    tile.batch = IS_BATCHED ? band / down : 0;
    tile.row = (band - tile.batch * down) * TILE_M;
    tile.column = blockIdx.x / SPLIT % across * TILE_N;
    tile.rank = blockIdx.x % SPLIT;
    return tile;
}

DEVICE bool row_exists(PARAMETERS, int row) {
    return ROWS_ARE_WHOLE || row < ROWS;
}

DEVICE int nearest_row(PARAMETERS, int row) {
    return ROWS_ARE_WHOLE ? row : smaller(row, ROWS - 1);
}

// In floats. The padding spreads the rows of a tile of sums over the banks of shared memory.
constexpr int SUMS_STRIDE = TILE_N + 8;

// Shared memory holds a sum in its own type.
DEVICE float bits_of(float sum) {
    return sum;
}

DEVICE float bits_of(int sum) {
    return __int_as_float(sum);
}

DEVICE float value_of(float bits) {
#ifdef LEFT_IS_SIGNED
    return (float)__float_as_int(bits);
#else
    return bits;
#endif
}

// Puts a warp's 16 rows by WIDTH columns into one part's tile of sums.
template <int WIDTH> DEVICE void share_sums(Total (*sums)[4], int part, int row, int column) {
    float *corner = (float *)shared_memory() + (part * TILE_M + row + row_of_lane()) * SUMS_STRIDE +
                    column + pair_of_lane() * 2;
#pragma unroll
    for (int n = 0; n < WIDTH / 8; n++) {
        write_at(corner + n * 8, bits_of(sums[n][0]), bits_of(sums[n][1]));
        write_at(corner + n * 8 + 8 * SUMS_STRIDE, bits_of(sums[n][2]), bits_of(sums[n][3]));
    }
}

// The threads of a cluster store the tile in turns, each a piece of STORE_LANES columns in each.
constexpr int PIECES_ACROSS = TILE_N / STORE_LANES;
constexpr int RANK_PIECES = TILE_M * PIECES_ACROSS / SPLIT;
constexpr int STORE_TURNS = (RANK_PIECES + THREADS - 1) / THREADS;

struct Piece {
    int row;
    int column;
    bool exists;
};

DEVICE Piece piece_of_turn(PARAMETERS, Tile tile, int turn) {
    const unsigned own = turn * THREADS + threadIdx.x;
    const unsigned number = tile.rank * RANK_PIECES + own % RANK_PIECES;
    Piece piece;
    piece.row = STORES_DOWN_COLUMNS ? number % TILE_M : number / PIECES_ACROSS;
    piece.column = (STORES_DOWN_COLUMNS ? number / TILE_M : number % PIECES_ACROSS) * STORE_LANES;
    piece.exists = own < RANK_PIECES && row_exists(ARGUMENTS, tile.row + piece.row) &&
                   (COLUMNS_ARE_WHOLE || tile.column + piece.column < COLUMNS);
    return piece;
}

typedef float Starts[STORE_TURNS][STORE_LANES * (1 + EARLY_VALUES)];

// Reads what the epilogue adds to this thread's pieces. The earlier, the less it is waited for.
DEVICE void start_tile(PARAMETERS, Tile tile, Starts starts) {
#pragma unroll
    for (int turn = 0; turn < STORE_TURNS; turn++) {
        const Piece piece = piece_of_turn(ARGUMENTS, tile, turn);
        const Spot spot = {tile.batch, nearest_row(ARGUMENTS, tile.row + piece.row), 0};
        const unsigned column = smaller(tile.column + piece.column, COLUMNS - 1);
        start_sums(ARGUMENTS, spot, column / STORE_LANES, starts[turn]);
    }
}

DEVICE void add_sums(float *lanes, const float *sums) {
#pragma unroll
    for (int lane = 0; lane + 4 <= STORE_LANES; lane += 4) {
        const float4 four = *(const float4 *)(sums + lane);
        lanes[lane] += value_of(four.x);
        lanes[lane + 1] += value_of(four.y);
        lanes[lane + 2] += value_of(four.z);
        lanes[lane + 3] += value_of(four.w);
    }
#pragma unroll
    for (int lane = STORE_LANES / 4 * 4; lane < STORE_LANES; lane++) {
        lanes[lane] += value_of(sums[lane]);
    }
}

#if SPLIT > 1

DEVICE void wait_for_all_parts() {
    cluster_barrier<SPLIT>();
}

DEVICE const float *sums_of(int rank) {
    return (const float *)shared_memory_of(rank);
}

#else

DEVICE void wait_for_all_parts() {
    block_barrier();
}

DEVICE const float *sums_of(int) {
    return (const float *)shared_memory();
}

#endif

// Adds up the tiles of sums, of which each block has shared PART_COUNT, and stores the result.
template <int PART_COUNT> DEVICE void store_tile(PARAMETERS, Tile tile, Starts totals) {
    wait_for_all_parts();
#pragma unroll
    for (int turn = 0; turn < STORE_TURNS; turn++) {
        const Piece piece = piece_of_turn(ARGUMENTS, tile, turn);
        if (!piece.exists) {
            continue;
        }
#pragma unroll
        for (int part = 0; part < SPLIT * PART_COUNT; part++) {
            const int row = part % PART_COUNT * TILE_M + piece.row;
            add_sums(totals[turn], sums_of(part / PART_COUNT) + row * SUMS_STRIDE + piece.column);
        }
        store_sums(ARGUMENTS, Spot{tile.batch, tile.row + piece.row, 0},
                   (unsigned)(tile.column + piece.column) / STORE_LANES, totals[turn]);
    }
    if (SPLIT > 1) {
        wait_for_all_parts();
    }
}

#endif
