// How conv_patch.cu divides a result into tiles, and lays their operands out in shared memory.
#ifndef THIMBLE_PATCH_LAYOUT_CUH
#define THIMBLE_PATCH_LAYOUT_CUH

#include "fragments.cuh"
#include "panels.cuh"

template <class Args> struct PatchLayout {
    enum : int {
        THREADS = Args::THREADS,
        TILE_H = Args::TILE_H,
        TILE_N = Args::TILE_N,
        SLICE_CHUNKS = Args::SLICE_CHUNKS,
        STRIDE_Y = Args::STRIDE_Y,
        STRIDE_X = Args::STRIDE_X
    };

    static_assert(THREADS == 32 * Args::WARPS_M * Args::WARPS_N,
                  "one thread for each lane of each warp");

    enum : int {
        TILE_W = 16,
        WARP_H = TILE_H / Args::WARPS_M,
        WARP_N = TILE_N / Args::WARPS_N,

        PATCH_H = (TILE_H - 1) * STRIDE_Y + (Args::TAPS_Y - 1) * Args::DILATION_Y + 1,
        PATCH_W = (TILE_W - 1) * STRIDE_X + (Args::TAPS_X - 1) * Args::DILATION_X + 1,
        WARP_PATCH_H = (WARP_H - 1) * STRIDE_Y + (Args::TAPS_Y - 1) * Args::DILATION_Y + 1,

        // A row's pixels are sorted by their remainder over the stride, so that a tap reads
        // neighbours.
        PHASE_W = (PATCH_W + STRIDE_X - 1) / STRIDE_X
    };
    typedef Panels<THREADS, PHASE_W * STRIDE_X, SLICE_CHUNKS> PatchRow;
    enum : int {
        PATCH_ROW_BYTES = (PatchRow::BYTES + 127) / 128 * 128,
        PATCH_CHUNKS = PATCH_H * PATCH_W * SLICE_CHUNKS,

        // A product takes two chunks of a row of taps. An odd one out is paired with zero weights.
        ROW_CHUNKS = Args::TAPS_X * SLICE_CHUNKS,
        ROW_STEPS = (ROW_CHUNKS + 1) / 2,

        // A zero weight would make NaN of an infinite input, so a last step of floats leaves those
        // out.
        HAS_SHORT_STEP = !Args::IS_INT8 && (ROW_CHUNKS % 2 == 1 || Args::ENDS_IN_ONE_TAP),

        FILTER_CHUNKS = Args::TAPS_Y * ROW_STEPS * 2,
        FILTER_BYTES = (FILTER_CHUNKS + 1) * 16, // odd, to spread over the banks

        FILTERS_STAY = Args::FILTER_STAGES == Args::SLICES,

        IS_THRIFTY = Args::IS_ACTIVATED && WARP_H * WARP_N >= 256 // with its registers
    };
    static_assert(PATCH_H * PATCH_ROW_BYTES <= Args::PATCH_BYTES, "the builder has left room");

    typedef Fragments<Args, MmaLanes, WARP_N> Rows;

    struct Corner {
        Spot spot;
        int column;
    };

    DEVICE Corner corner_of_tile(const Args &args, unsigned tile) {
        const unsigned deep = (args.columns() + TILE_N - 1) / TILE_N;
        const unsigned across = (args.width() + TILE_W - 1) / TILE_W;
        const unsigned down = (args.height() + TILE_H - 1) / TILE_H;
        const unsigned band = tile / deep / across;
        Corner corner;
        corner.spot.batch = band / down;
        corner.spot.row = band % down * TILE_H;
        corner.spot.pixel = tile / deep % across * TILE_W;
        corner.column = tile % deep * TILE_N;
        return corner;
    }

    DEVICE unsigned place_in_row(unsigned x, unsigned chunk) {
        return PatchRow::place(x % STRIDE_X * PHASE_W + x / STRIDE_X, chunk);
    }
};

#endif
