// A two-dimensional convolution of FP16 or INT8 on tensor cores. A block fetches the patch of
// input under its TILE_H x 16 outputs once, a slice of the channels at a time, and every tap reads
// it there. A warp has several rows of outputs, so a row of input in its registers serves several
// taps too. A persistent block takes several tiles, and fetches the next one's first slice while it
// finishes the last.
//
// Args has what fragments.cuh, statistics.cuh and activation.cuh need, and:
//   THREADS, TILE_H, WARPS_M, WARPS_N
//   int height(), int width()   of the output
//   SLICES, SLICE_CHUNKS        the slices of the channels, and the chunks in each
//   IS_PERSISTENT, int tiles(), int blocks()   a block's tiles all have the same columns
//   PATCH_STAGES, PATCH_BYTES   in shared memory
//   FILTER_STAGES               likewise; with one for each slice, the filters are fetched once
//   TAPS_Y, STRIDE_Y, DILATION_Y, TAPS_X, STRIDE_X, DILATION_X
//   LEFT_IS_SIGNED, RIGHT_IS_NARROW, WEIGHTS_COME_FIRST and right_chunk, as for gemm.cu
//   IS_GATHERED                 the patch's chunks are not in memory, and are computed
//   ENDS_IN_ONE_TAP             the last gathered chunk of a row has one tap and not two
//   Chunk patch_chunk(Spot spot, int chunk), or void gather_chunk(Spot spot, float *lanes)
#ifndef THIMBLE_CONV_PATCH_CU
#define THIMBLE_CONV_PATCH_CU

#include "patch_fetch.cuh"
#include "statistics.cuh"

template <class Args> struct ConvPatchBody {
    typedef PatchLayout<Args> Layout;
    typedef typename Layout::Rows Rows;
    typedef typename Layout::Corner Corner;
    typedef PatchFetch<Args> Fetch;
    typedef typename Fetch::Turn Turn;
    enum : int {
        WARP_H = Layout::WARP_H,
        WARP_N = Layout::WARP_N,
        ROW_STEPS = Layout::ROW_STEPS,
        HAS_SHORT_STEP = Layout::HAS_SHORT_STEP,

        // In a large block two warps share each tensor core. They fetch and activate in different
        // phases of a slice, so that it stays busy.
        PHASES = Args::THREADS > 128 && !HAS_SHORT_STEP && ROW_STEPS % 3 == 0 ? 3 : 1
    };
    typedef Accumulator<Args> Total;
    typedef Total Sums[WARP_H][WARP_N / 8][4];

    // The upper two lanes of every four hold a gathered chunk's second tap.
    DEVICE void drop_second_tap(unsigned *words) {
        const unsigned kept = MmaLanes::pair() < 2 ? ~0U : 0;
        words[0] &= kept;
        words[1] &= kept;
    }

    DEVICE void add_product(When<true> /*one chunk*/, Total *sums, const unsigned *inputs,
                            const unsigned *weights) {
        multiply_shallow_matrices(sums, inputs, weights[0]);
    }

    DEVICE void add_product(When<false>, Total *sums, const unsigned *inputs,
                            const unsigned *weights) {
        add_matrix_product<Args::LEFT_IS_SIGNED>(sums, inputs, weights);
    }

    // The weights of a step are in pieces of eight columns, tap after tap.
    DEVICE int place_of_piece(int piece) {
        constexpr int PIECES = WARP_N / 8;
        return piece / PIECES * ROW_STEPS * 32 + piece % PIECES * 8 * Layout::FILTER_BYTES;
    }

    // `patch` and `filters` are this warp's first row and column.
    template <bool IS_SHORT>
    DEVICE void multiply_step(Sums sums, unsigned patch, unsigned filters, int step) {
        constexpr int PIECES = Args::TAPS_Y * WARP_N / 8;
        const unsigned lane = threadIdx.x % 32;
        const unsigned along = smaller<unsigned>(2 * step + lane / 16, Layout::ROW_CHUNKS - 1);
        const unsigned x =
            lane % 16 * Args::STRIDE_X + along / Args::SLICE_CHUNKS * Args::DILATION_X;
        const unsigned inputs = patch + Layout::place_in_row(x, along % Args::SLICE_CHUNKS);
        const unsigned weights =
            filters + lane % 8 * Layout::FILTER_BYTES + (2 * step + lane / 8 % 2) * 16;

        unsigned input_words[Layout::WARP_PATCH_H][4];
        bool is_loaded[Layout::WARP_PATCH_H] = {};
        unsigned weight_words[4];
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            if (piece % 2 == 0) {
                const int place = place_of_piece(piece);
                const int to_next = place_of_piece(smaller(piece + 1, PIECES - 1)) - place;
                load_matrices(weight_words, weights + lane / 16 * to_next + place);
            }
#pragma unroll
            for (int row = 0; row < WARP_H; row++) {
                const int y = row * Args::STRIDE_Y + piece / (WARP_N / 8) * Args::DILATION_Y;
                if (!is_loaded[y]) {
                    load_matrices(input_words[y], inputs + y * Layout::PATCH_ROW_BYTES);
                    if (IS_SHORT && Args::ENDS_IN_ONE_TAP) {
                        drop_second_tap(input_words[y] + (Layout::ROW_CHUNKS - 1) % 2 * 2);
                    }
                }
                is_loaded[y] = true;
                add_product(When<(IS_SHORT && Layout::ROW_CHUNKS % 2 == 1)>(),
                            sums[row][piece % (WARP_N / 8)], input_words[y],
                            weight_words + piece % 2 * 2);
            }
        }
    }

    DEVICE void multiply_phase(Sums sums, unsigned patch, unsigned filters, int phase) {
        constexpr int STEPS = ROW_STEPS / PHASES;
#pragma unroll 3
        for (int step = 0; step < STEPS - HAS_SHORT_STEP; step++) {
            multiply_step<false>(sums, patch, filters, phase * STEPS + step);
        }
        if (HAS_SHORT_STEP) {
            multiply_step<HAS_SHORT_STEP>(sums, patch, filters, ROW_STEPS - 1);
        }
    }

    // A thread has two pixels in each of its warp's rows.
    DEVICE Spot own_spot(Spot corner, int first_row, int number) {
        const int pixel = corner.pixel + number % 2 * 8 + threadIdx.x % 32 / 4;
        return Spot{corner.batch, corner.row + first_row + number / 2, pixel};
    }

    // Multiplies a tile's slices, and leaves `turn` at the first of the tile with the number
    // `next`.
    DEVICE void multiply_tile(const Args &args, Sums sums, int row, int column, Turn &turn,
                              int next, char *shared, Activation<Args> &activation) {
        const bool is_late = PHASES > 1 && threadIdx.x >= 128;
        const bool receives_ahead = PHASES > 1 && Args::IS_ACTIVATED && !is_late;
#pragma unroll 1
        for (int slice = 0; slice < Args::SLICES; slice++) {
            turn.slice = slice;
            const unsigned patch =
                shared_address(turn.patch(shared)) + row * Args::STRIDE_Y * Layout::PATCH_ROW_BYTES;
            const unsigned filters = turn.filters(shared) + column * Layout::FILTER_BYTES;
            const bool is_last = slice + 1 == Args::SLICES;
            const bool goes_on = !is_last || (Args::IS_PERSISTENT && next < args.tiles());
#pragma unroll 1
            for (int phase = 0; phase < PHASES; phase++) {
                if (phase == 0 ? !receives_ahead || turn.number == 0
                               : phase + 1 == PHASES && receives_ahead && goes_on) {
                    Fetch::receive_turn(args, turn, shared, activation);
                }
                if (phase == 0) {
                    block_barrier();
                    turn.number++;
                    turn.slice = is_last ? 0 : slice + 1;
                    if (Args::IS_PERSISTENT && is_last) {
                        turn.corner.spot = Layout::corner_of_tile(args, next).spot;
                    }
                }
                if (goes_on && phase == (is_late ? 1 : 0)) {
                    Fetch::fetch_turn(args, turn, shared, activation);
                }
                multiply_phase(sums, patch, filters, phase);
            }
        }
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const int row = threadIdx.x / 32 % Args::WARPS_M * WARP_H;
        const int column = threadIdx.x / 32 / Args::WARPS_M % Args::WARPS_N * WARP_N;
        Turn turn = {Layout::corner_of_tile(args, block), 0, 0};
        Activation<Args> activation;
        Fetch::template fetch_turn<true>(args, turn, shared, activation);
        int tile = block;
#pragma unroll 1
        do {
            const Corner corner = turn.corner;
            Sums sums;
            typename Rows::Early early[2 * WARP_H];
#pragma unroll
            for (int i = 0; i < 2 * WARP_H; i++) {
                Spot spot = own_spot(corner.spot, row, i);
                spot.row = smaller(spot.row, args.height() - 1);
                spot.pixel = smaller(spot.pixel, args.width() - 1);
                Rows::start_row(args, spot, corner.column + column, sums[i / 2], i % 2, early[i]);
            }
            tile += args.blocks();
            multiply_tile(args, sums, row, column, turn, tile, shared, activation);
#pragma unroll
            for (int i = 0; i < 2 * WARP_H; i++) {
                const Spot spot = own_spot(corner.spot, row, i);
                if (spot.row < args.height() && spot.pixel < args.width()) {
                    Rows::store_row(args, spot, corner.column + column, sums[i / 2], i % 2,
                                    early[i]);
                }
            }
            const Turn last = {corner, 0, turn.number - 1};
            Statistics<Args>::gather_rectangle(args, corner.spot, corner.column,
                                               args.columns() - corner.column, last.patch(shared));
        } while (Args::IS_PERSISTENT && tile < args.tiles());
    }
};

template <class Args> DEVICE void run_conv_patch(const Args &args, unsigned block, char *shared) {
    ConvPatchBody<Args>::run(args, block, shared);
}

#endif
