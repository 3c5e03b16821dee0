// How gemm.cu lays a tile out in shared memory, and over its warps.
#ifndef THIMBLE_GEMM_LAYOUT_CUH
#define THIMBLE_GEMM_LAYOUT_CUH

#include "fragments.cuh"
#include "panels.cuh"
#include "tile.cuh"

// The instructions that multiply.
enum class Arithmetic {
    FLOAT32,
    HALF2,
    DP4A,
    WMMA,
    VOLTA,
    MMA,
    WGMMA
};

// Each kind has `void multiply_stage(Sums sums, WarpPlace place, unsigned stage)`, and those that
// can follow cp.async have `run_steps`.
template <class Args, Arithmetic = Args::arithmetic()> struct Multiplier;

// Where a warp works within the tile.
struct WarpPlace {
    int row;
    int column;
    int part; // of the depth
};

template <class Args> struct GemmLayout {
    enum : int {
        // A warp has every WARPS_M-th strip of 16 rows, and consecutive columns.
        STRIPS = Args::TILE_M / Args::WARPS_M / 16,
        STRIP_STRIDE = 16 * Args::WARPS_M,
        WARP_N = Args::TILE_N / Args::WARPS_N,
        DEPTH_CHUNKS = Args::TILE_K / Args::CHUNK_LENGTH,
        WARP_CHUNKS = DEPTH_CHUNKS / Args::WARPS_K,
        PANEL_CHUNKS = Args::arithmetic() == Arithmetic::WMMA ? 1 : 8,
        WARPS = Args::WARPS_M * Args::WARPS_N * Args::WARPS_K,
        // The threads that fetch: all, unless the block has four warps just for that.
        FETCHERS = Args::THREADS == 32 * WARPS ? Args::THREADS : 128
    };

    static_assert(Args::TILE_M % STRIP_STRIDE == 0 && Args::TILE_N % (16 * Args::WARPS_N) == 0 &&
                      DEPTH_CHUNKS % (2 * Args::WARPS_K) == 0,
                  "a warp works in steps of 16 rows, 16 columns and two chunks");

    typedef Panels<FETCHERS, Args::TILE_M, DEPTH_CHUNKS, Args::LEFT_IS_READ_DOWN, PANEL_CHUNKS>
        Left;
    typedef Panels<FETCHERS, Args::RIGHT_RUNS_ACROSS ? Args::TILE_K : Args::TILE_N,
                   Args::RIGHT_RUNS_ACROSS ? Args::TILE_N / 8 : DEPTH_CHUNKS,
                   Args::RIGHT_IS_READ_DOWN, PANEL_CHUNKS>
        Right;
    enum : int {
        STAGE_BYTES = Left::BYTES + Right::BYTES
    };

    typedef Either<Args::arithmetic() == Arithmetic::MMA || Args::arithmetic() == Arithmetic::WGMMA,
                   MmaLanes, VoltaLanes>
        Lanes;
    typedef Accumulator<Args> Sums[STRIPS][WARP_N / 8][4];

    // The two ways out.
    typedef Fragments<Args, Lanes, WARP_N> Rows;
    typedef SharedSums<Args, Lanes, Args::WARPS_K> Parts;

    DEVICE WarpPlace this_place() {
        const unsigned warp = threadIdx.x / 32;
        WarpPlace place;
        place.row = warp % Args::WARPS_M * 16;
        place.column = warp / Args::WARPS_M % Args::WARPS_N * WARP_N;
        place.part = warp / (Args::WARPS_M * Args::WARPS_N) % Args::WARPS_K;
        return place;
    }

    // The row that a line of the left operand's tile holds. Volta's rows are shuffled on their way
    // in, so that neighbouring lanes read neighbouring lines, which lie in different banks.
    DEVICE int row_of_line(unsigned line) {
        return Args::arithmetic() == Arithmetic::VOLTA
                   ? (line & ~14U) | (line & 2) << 2 | (line & 12) >> 1
                   : line;
    }
};

#endif
