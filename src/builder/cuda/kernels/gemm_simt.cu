// A matrix product in float32 without tensor cores, for operands of any form. Each thread keeps a
// 4x4 square of sums, and reads the next tiles into registers while it works on the current ones.
//
// Given: what tile.cuh needs; TILE_K, PARTS (of the depth) and DEPTH_TILES; left_element and
// right_element; LEFT_RUNS_DEEP and RIGHT_RUNS_DEEP if neighbours in memory differ in depth.
#include "tile.cuh"

constexpr int SQUARES_ACROSS = TILE_N / 4;
constexpr int SQUARES = TILE_M / 4 * SQUARES_ACROSS;
static_assert(THREADS == SQUARES * PARTS, "one thread for each square of each part");

// An operand's tile: LINES rows or columns of the result, by TILE_K. It is shared depth-major.
template <int LINES, bool RUNS_DEEP> struct Operand {
    static constexpr int STRIDE = LINES + 4;
    static constexpr int TURNS = LINES * TILE_K / THREADS;
    static_assert(LINES * TILE_K % THREADS == 0, "every thread fetches as much");

    DEVICE int line(int turn) {
        const unsigned item = turn * THREADS + threadIdx.x;
        return RUNS_DEEP ? item / TILE_K : item % LINES;
    }
    DEVICE int depth(int turn) {
        const unsigned item = turn * THREADS + threadIdx.x;
        return RUNS_DEEP ? item % TILE_K : item / LINES;
    }
    DEVICE void share(float *shared, const float *fetched) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            shared[depth(turn) * STRIDE + line(turn)] = fetched[turn];
        }
    }
};

typedef Operand<TILE_M, LEFT_RUNS_DEEP> Left;
typedef Operand<TILE_N, RIGHT_RUNS_DEEP> Right;

// Rows and columns past the end repeat the last one; their sums are never stored.
DEVICE void fetch(PARAMETERS, Tile tile, int step, float *left, float *right) {
#pragma unroll
    for (int turn = 0; turn < Left::TURNS; turn++) {
        const int row = smaller(tile.row + Left::line(turn), ROWS - 1);
        left[turn] = left_element(ARGUMENTS, tile.batch, row, step * TILE_K + Left::depth(turn));
    }
#pragma unroll
    for (int turn = 0; turn < Right::TURNS; turn++) {
        const int column = smaller(tile.column + Right::line(turn), COLUMNS - 1);
        right[turn] =
            right_element(ARGUMENTS, tile.batch, column, step * TILE_K + Right::depth(turn));
    }
}

DEVICE void multiply_tiles(float (*sums)[4], const float *left, const float *right) {
#pragma unroll
    for (int depth = 0; depth < TILE_K / PARTS; depth++) {
        const float4 rows = *(const float4 *)(left + depth * Left::STRIDE);
        const float4 columns = *(const float4 *)(right + depth * Right::STRIDE);
        const float factors[4] = {rows.x, rows.y, rows.z, rows.w};
#pragma unroll
        for (int m = 0; m < 4; m++) {
            sums[m][0] += factors[m] * columns.x;
            sums[m][1] += factors[m] * columns.y;
            sums[m][2] += factors[m] * columns.z;
            sums[m][3] += factors[m] * columns.w;
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) gemm_simt(PARAMETERS) {
    const Tile tile = this_tile(ROWS, COLUMNS);
    const int part = threadIdx.x / SQUARES;
    const int row = threadIdx.x % SQUARES / SQUARES_ACROSS * 4;
    const int column = threadIdx.x % SQUARES_ACROSS * 4;
    const int depth = part * (TILE_K / PARTS);
    float *shared_left = (float *)shared_memory();
    float *shared_right = shared_left + TILE_K * Left::STRIDE;
    float left[Left::TURNS];
    float right[Right::TURNS];
    float sums[4][4] = {};

#pragma unroll 1
    for (int step = 0; step <= DEPTH_TILES; step++) {
        if (step < DEPTH_TILES) {
            fetch(ARGUMENTS, tile, step, left, right);
        }
        if (step > 0) {
            multiply_tiles(sums, shared_left + depth * Left::STRIDE + row,
                           shared_right + depth * Right::STRIDE + column);
            block_barrier();
        }
        if (step < DEPTH_TILES) {
            Left::share(shared_left, left);
            Right::share(shared_right, right);
            block_barrier();
        }
    }

    float *corner = (float *)shared_memory() + (part * TILE_M + row) * SUMS_STRIDE + column;
#pragma unroll
    for (int m = 0; m < 4; m++) {
        write_at(corner + m * SUMS_STRIDE, sums[m][0], sums[m][1], sums[m][2], sums[m][3]);
    }
    Starts starts;
    start_tile(ARGUMENTS, tile, starts);
    store_tile<PARTS>(ARGUMENTS, tile, starts);
}
