// How gemm.cu lays a tile out in shared memory, and over its warps.
// Given: what tile.cuh and fragments.cuh need; TILE_K and CHUNK_LENGTH, in elements; WARPS_M,
// WARPS_N and WARPS_K; RIGHT_RUNS_ACROSS if its chunks lie along a row; LEFT_IS_READ_DOWN and
// RIGHT_IS_READ_DOWN if neighbours in memory belong to different lines.
#ifndef THIMBLE_GEMM_LAYOUT_CUH
#define THIMBLE_GEMM_LAYOUT_CUH

#include "fragments.cuh"
#include "panels.cuh"
#include "tile.cuh"

// A warp has every WARPS_M-th strip of 16 rows, and consecutive columns.
constexpr int STRIPS = TILE_M / WARPS_M / 16;
constexpr int STRIP_STRIDE = 16 * WARPS_M;
constexpr int WARP_N = TILE_N / WARPS_N;
constexpr int DEPTH_CHUNKS = TILE_K / CHUNK_LENGTH;
constexpr int WARP_CHUNKS = DEPTH_CHUNKS / WARPS_K;

#ifdef USES_BYTE_SQUARES
constexpr int PANEL_CHUNKS = 1;
#else
constexpr int PANEL_CHUNKS = 8;
#endif

static_assert(THREADS == 32 * WARPS_M * WARPS_N * WARPS_K, "one thread for each lane of each warp");
static_assert(TILE_M % (16 * WARPS_M) == 0 && TILE_N % (16 * WARPS_N) == 0 &&
                  DEPTH_CHUNKS % (2 * WARPS_K) == 0,
              "a warp works in steps of 16 rows, 16 columns and two chunks");

typedef Panels<TILE_M, DEPTH_CHUNKS, LEFT_IS_READ_DOWN, PANEL_CHUNKS> Left;
typedef Panels<RIGHT_RUNS_ACROSS ? TILE_K : TILE_N, RIGHT_RUNS_ACROSS ? TILE_N / 8 : DEPTH_CHUNKS,
               RIGHT_IS_READ_DOWN, PANEL_CHUNKS>
    Right;
typedef Total Sums[STRIPS][WARP_N / 8][4];

constexpr int STAGE_BYTES = Left::BYTES + Right::BYTES;

// Where a warp works within the tile.
struct Place {
    int row;
    int column;
    int part; // of the depth
};

DEVICE Place this_place() {
    const unsigned warp = threadIdx.x / 32;
    Place place;
    place.row = warp % WARPS_M * 16;
    place.column = warp / WARPS_M % WARPS_N * WARP_N;
    place.part = warp / (WARPS_M * WARPS_N) % WARPS_K;
    return place;
}

// The row that a line of the left operand's tile holds. Volta's rows are shuffled on their way in,
// so that neighbouring lanes read neighbouring lines, which lie in different banks.
DEVICE int row_of_line(unsigned line) {
#ifdef USES_QUADS
    return (line & ~14U) | (line & 2) << 2 | (line & 12) >> 1;
#else
    return line;
#endif
}

#endif
