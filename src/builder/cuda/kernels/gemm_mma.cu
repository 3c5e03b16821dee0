// A matrix product of halves on tensor cores, summed in float32. A convolution is the same, with
// left_chunk finding each tap's input. Tiles reach shared memory STAGES - 1 steps ahead of their
// use. Warps divide a tile in all three directions; dividing its depth keeps small products busy.
//
// Given: what tile.cuh needs; TILE_K, WARPS_M, WARPS_N, WARPS_K, STAGES and DEPTH_TILES;
// LEFT_IS_REREAD; RIGHT_RUNS_ACROSS if its chunks lie along a row; left_chunk and right_chunk.
#include "tile.cuh"

static_assert(THREADS == 32 * WARPS_M * WARPS_N * WARPS_K, "one thread for each lane of each warp");
static_assert(TILE_M % (16 * WARPS_M) == 0 && TILE_N % (16 * WARPS_N) == 0 &&
                  TILE_K % (16 * WARPS_K) == 0,
              "a warp works in steps of 16 in each direction");

constexpr int WARP_M = TILE_M / WARPS_M;
constexpr int WARP_N = TILE_N / WARPS_N;
constexpr int DEPTH_CHUNKS = TILE_K / 8;

// In bytes. One chunk of padding puts the eight rows that ldmatrix reads in different banks.
constexpr int LEFT_STRIDE = TILE_K * 2 + 16;
constexpr int RIGHT_STRIDE = (RIGHT_RUNS_ACROSS ? TILE_N : TILE_K) * 2 + 16;
constexpr int LEFT_BYTES = TILE_M * LEFT_STRIDE;
constexpr int STAGE_BYTES = LEFT_BYTES + (RIGHT_RUNS_ACROSS ? TILE_K : TILE_N) * RIGHT_STRIDE;

// Rows and columns past the end repeat the last one; their sums are never stored.
DEVICE void fetch_left(PARAMETERS, Tile tile, int step, unsigned stage) {
    constexpr int ROWS_PER_TURN = THREADS / DEPTH_CHUNKS;
    const int depth = threadIdx.x % DEPTH_CHUNKS;
#pragma unroll
    for (int first = 0; first < TILE_M; first += ROWS_PER_TURN) {
        const int row = first + threadIdx.x / DEPTH_CHUNKS;
        if (TILE_M % ROWS_PER_TURN == 0 || row < TILE_M) {
            const int source = ROWS_ARE_WHOLE ? tile.row + row : smaller(tile.row + row, ROWS - 1);
            const Chunk chunk =
                left_chunk(ARGUMENTS, tile.batch, source, step * DEPTH_CHUNKS + depth);
            const unsigned place = stage + row * LEFT_STRIDE + depth * 16;
            if (LEFT_IS_REREAD) {
                copy_async_cached(place, chunk.address, chunk.bytes);
            } else {
                copy_async(place, chunk.address, chunk.bytes);
            }
        }
    }
}

DEVICE void fetch_right(PARAMETERS, Tile tile, int step, unsigned stage) {
    constexpr int LINES = RIGHT_RUNS_ACROSS ? TILE_K : TILE_N;
    constexpr int LINE_CHUNKS = RIGHT_RUNS_ACROSS ? TILE_N / 8 : DEPTH_CHUNKS;
    constexpr int LINES_PER_TURN = THREADS / LINE_CHUNKS;
    const int along = threadIdx.x % LINE_CHUNKS;
#pragma unroll
    for (int first = 0; first < LINES; first += LINES_PER_TURN) {
        const int line = first + threadIdx.x / LINE_CHUNKS;
        if (LINES % LINES_PER_TURN == 0 || line < LINES) {
            const int column = RIGHT_RUNS_ACROSS ? tile.column / 8 + along : tile.column + line;
            const int last = RIGHT_RUNS_ACROSS ? (COLUMNS - 1) / 8 : COLUMNS - 1;
            const int depth =
                RIGHT_RUNS_ACROSS ? step * TILE_K + line : step * DEPTH_CHUNKS + along;
            const int source = COLUMNS_ARE_WHOLE ? column : smaller(column, last);
            const Chunk chunk = right_chunk(ARGUMENTS, tile.batch, source, depth);
            copy_async(stage + LEFT_BYTES + line * RIGHT_STRIDE + along * 16, chunk.address,
                       chunk.bytes);
        }
    }
}

// Where a warp works within the tile.
struct Place {
    int row;
    int column;
    int part; // of the depth
};

DEVICE void multiply_stage(float (*sums)[WARP_N / 8][4], Place place, unsigned stage) {
    const int lane = threadIdx.x % 32;
    const unsigned left = stage + (place.row + lane % 16) * LEFT_STRIDE + lane / 16 * 16;
    const unsigned right =
        stage + LEFT_BYTES +
        (RIGHT_RUNS_ACROSS
             ? lane % 16 * RIGHT_STRIDE + (place.column + lane / 16 * 8) * 2
             : (place.column + lane / 16 * 8 + lane % 8) * RIGHT_STRIDE + lane / 8 % 2 * 16);
#pragma unroll
    for (int turn = 0; turn < TILE_K / WARPS_K; turn += 16) {
        const int depth = place.part * (TILE_K / WARPS_K) + turn;
        unsigned left_words[WARP_M / 16][4];
        unsigned right_words[WARP_N / 16][4];
#pragma unroll
        for (int m = 0; m < WARP_M / 16; m++) {
            load_matrices(left_words[m], left + m * 16 * LEFT_STRIDE + depth * 2);
        }
#pragma unroll
        for (int n = 0; n < WARP_N / 16; n++) {
            if (RIGHT_RUNS_ACROSS) {
                load_matrices_transposed(right_words[n], right + depth * RIGHT_STRIDE + n * 32);
            } else {
                load_matrices(right_words[n], right + n * 16 * RIGHT_STRIDE + depth * 2);
            }
        }
#pragma unroll
        for (int m = 0; m < WARP_M / 16; m++) {
#pragma unroll
            for (int n = 0; n < WARP_N / 8; n++) {
                multiply_matrices(sums[m][n], left_words[m], right_words[n / 2] + n % 2 * 2);
            }
        }
    }
}

DEVICE void share_sums(float (*sums)[WARP_N / 8][4], Place place) {
    const int lane = threadIdx.x % 32;
    float *corner = (float *)shared_memory() + place.column + lane % 4 * 2 +
                    (place.part * TILE_M + place.row + lane / 4) * SUMS_STRIDE;
#pragma unroll
    for (int m = 0; m < WARP_M / 16; m++) {
#pragma unroll
        for (int n = 0; n < WARP_N / 8; n++) {
            float *pair = corner + m * 16 * SUMS_STRIDE + n * 8;
            write_at(pair, sums[m][n][0], sums[m][n][1]);
            write_at(pair + 8 * SUMS_STRIDE, sums[m][n][2], sums[m][n][3]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) gemm_mma(PARAMETERS) {
    const Tile tile = this_tile(ROWS, COLUMNS);
    const int warp = threadIdx.x / 32;
    const Place place = {warp / WARPS_N % WARPS_M * WARP_M, warp % WARPS_N * WARP_N,
                         warp / (WARPS_M * WARPS_N)};
    const unsigned stages = shared_address(shared_memory());
    float sums[WARP_M / 16][WARP_N / 8][4] = {};

    // The first turns only fetch. One loop for all keeps the code, and so the launch, short.
    int filling = 0;
#pragma unroll 1
    for (int step = 1 - STAGES; step < DEPTH_TILES; step++) {
        if (step >= 0) {
            wait_for_copies<STAGES - 2>();
            block_barrier();
        }
        if (step + STAGES - 1 < DEPTH_TILES) {
            fetch_left(ARGUMENTS, tile, step + STAGES - 1, stages + filling * STAGE_BYTES);
            fetch_right(ARGUMENTS, tile, step + STAGES - 1, stages + filling * STAGE_BYTES);
        }
        commit_copies();
        filling = filling + 1 < STAGES ? filling + 1 : 0;
        if (step >= 0) {
            multiply_stage(sums, place, stages + filling * STAGE_BYTES);
        }
    }
    block_barrier();
    share_sums(sums, place);
    block_barrier();
    store_tile<WARPS_K>(ARGUMENTS, tile);
}
