// A matrix product of halves on tensor cores, summed in float32. A convolution is the same, with
// left_chunk finding each tap's input. Tiles reach shared memory STAGES - 1 steps ahead of their
// use. Warps divide a tile in all three directions; dividing its depth keeps small products busy.
//
// Given: what tile.cuh and fragments.cuh need; TILE_K, WARPS_M, WARPS_N, WARPS_K, STAGES;
// DEPTH_TILES, for each block; USES_WARP_GROUPS for wgmma in place of mma; LEFT_IS_REREAD;
// RIGHT_RUNS_ACROSS if its chunks lie along a row; left_chunk and right_chunk.
#include "fragments.cuh"
#include "panels.cuh"
#include "tile.cuh"

static_assert(THREADS == 32 * WARPS_M * WARPS_N * WARPS_K, "one thread for each lane of each warp");
static_assert(TILE_M % (16 * WARPS_M) == 0 && TILE_N % (16 * WARPS_N) == 0 &&
                  TILE_K % (16 * WARPS_K) == 0,
              "a warp works in steps of 16 in each direction");

// A warp has every WARPS_M-th strip of 16 rows, and consecutive columns.
constexpr int STRIPS = TILE_M / WARPS_M / 16;
constexpr int STRIP_STRIDE = 16 * WARPS_M;
constexpr int WARP_N = TILE_N / WARPS_N;
constexpr int DEPTH_CHUNKS = TILE_K / 8;
constexpr int WARP_CHUNKS = DEPTH_CHUNKS / WARPS_K;
constexpr bool IS_IN_PARTS = WARPS_K > 1 || SPLIT > 1;

typedef Panels<TILE_M, DEPTH_CHUNKS> Left;
typedef Panels<RIGHT_RUNS_ACROSS ? TILE_K : TILE_N, RIGHT_RUNS_ACROSS ? TILE_N / 8 : DEPTH_CHUNKS>
    Right;
typedef float Sums[STRIPS][WARP_N / 8][4];

constexpr int STAGE_BYTES = Left::BYTES + Right::BYTES;

// Where a warp works within the tile.
struct Place {
    int row;
    int column;
    int part; // of the depth
};

DEVICE void fetch_left(PARAMETERS, Tile tile, int step, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < Left::TURNS; turn++) {
        const int row = tile.row + smaller(Left::line(turn), TILE_M - 1);
        const Chunk chunk = left_chunk(ARGUMENTS, tile.batch, nearest_row(ARGUMENTS, row),
                                       step * DEPTH_CHUNKS + Left::chunk(turn));
        Left::fetch<LEFT_IS_REREAD>(stage, turn, chunk, row_exists(ARGUMENTS, row));
    }
}

DEVICE void fetch_right(PARAMETERS, Tile tile, int step, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < Right::TURNS; turn++) {
        const int line = smaller(Right::line(turn), (RIGHT_RUNS_ACROSS ? TILE_K : TILE_N) - 1);
        const int column = RIGHT_RUNS_ACROSS ? tile.column / 8 + Right::chunk(turn)
                                             : tile.column + column_of_line(line);
        const int depth =
            RIGHT_RUNS_ACROSS ? step * TILE_K + line : step * DEPTH_CHUNKS + Right::chunk(turn);
        const int last = RIGHT_RUNS_ACROSS ? (COLUMNS - 1) / 8 : COLUMNS - 1;
        const bool exists = COLUMNS_ARE_WHOLE || column <= last;
        const Chunk chunk = right_chunk(ARGUMENTS, tile.batch, exists ? column : last, depth);
        Right::fetch(stage + Left::BYTES, turn, chunk, exists);
    }
}

DEVICE void fetch_stage(PARAMETERS, Tile tile, int step, unsigned stage) {
    if (step < DEPTH_TILES) {
        fetch_left(ARGUMENTS, tile, tile.rank * DEPTH_TILES + step, stage);
        fetch_right(ARGUMENTS, tile, tile.rank * DEPTH_TILES + step, stage);
    }
    commit_copies();
}

#if USES_WARP_GROUPS

static_assert(WARPS_M % 4 == 0 && TILE_K % 64 == 0 && !RIGHT_RUNS_ACROSS, "what wgmma can read");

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
            multiply_panels<WARP_N>(sums[m], left + Left::place(m * STRIP_STRIDE, chunk),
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

DEVICE void run_step(PARAMETERS, Sums sums, Tile tile, Place place, int step, unsigned full,
                     unsigned empty) {
    publish_copies();
    block_barrier();
    pin_sums(sums);
    multiply_stage(sums, place, full);
    fetch_stage(ARGUMENTS, tile, step + STAGES - 1, empty);
    wait_for_products<0>();
    pin_sums(sums);
}

#else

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
                multiply_matrices(sums[m][n], left_words[m], right_words[n / 2] + n % 2 * 2);
            }
        }
    }
}

DEVICE void run_step(PARAMETERS, Sums sums, Tile tile, Place place, int step, unsigned full,
                     unsigned empty) {
    block_barrier();
    fetch_stage(ARGUMENTS, tile, step + STAGES - 1, empty);
    multiply_stage(sums, place, full);
}

#endif

// A thread has two rows in each of its warp's strips.
DEVICE int own_row(Tile tile, Place place, int number) {
    return tile.row + place.row + number / 2 * STRIP_STRIDE + number % 2 * 8 + threadIdx.x % 32 / 4;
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

#if SPLIT > 1
#define CLUSTER CLUSTER_OF(SPLIT)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER __launch_bounds__(THREADS, 1) gemm_mma(PARAMETERS) {
    const Tile tile = this_tile(ROWS, COLUMNS);
    const unsigned warp = threadIdx.x / 32;
    Place place;
    place.row = warp % WARPS_M * 16;
    place.column = warp / WARPS_M % WARPS_N * WARP_N;
    place.part = warp / (WARPS_M * WARPS_N) % WARPS_K;
    const unsigned stages = shared_address(shared_memory());

    // Loops stay rolled: a short launch spends much of its time waiting for its own code.
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++) {
        fetch_stage(ARGUMENTS, tile, step, stages + step * STAGE_BYTES);
    }
    Sums sums = {};
    Starts starts;
    if (IS_IN_PARTS) {
        start_tile(ARGUMENTS, tile, starts);
    } else {
        start_rows(ARGUMENTS, sums, tile, place);
    }

    unsigned full = stages;
    unsigned empty = stages + (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
    for (int step = 0; step < DEPTH_TILES; step++) {
        wait_for_copies<STAGES - 2>();
        run_step(ARGUMENTS, sums, tile, place, step, full, empty);
        empty = full;
        full = full == stages + (STAGES - 1) * STAGE_BYTES ? stages : full + STAGE_BYTES;
    }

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
