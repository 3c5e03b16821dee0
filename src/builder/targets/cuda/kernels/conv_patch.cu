// A two-dimensional convolution of FP16 or INT8 on tensor cores. A block fetches the patch of
// input under its TILE_H x 16 outputs once, a slice of the channels at a time, and every tap reads
// it there. A warp has several rows of outputs, so a row of input in its registers serves several
// taps too.
//
// Args has what fragments.cuh and statistics.cuh need, and:
//   THREADS, TILE_H, WARPS_M, WARPS_N
//   int height(), int width()   of the output
//   SLICES, SLICE_CHUNKS        the slices of the channels, and the chunks in each
//   TAPS_Y, STRIDE_Y, DILATION_Y, TAPS_X, STRIDE_X, DILATION_X
//   LEFT_IS_SIGNED, RIGHT_IS_NARROW, WEIGHTS_COME_FIRST and right_chunk, as for gemm.cu
//   IS_GATHERED                 the patch's chunks are not in memory, and are computed
//   ENDS_IN_ONE_TAP             the last gathered chunk of a row has one tap and not two
//   Chunk patch_chunk(Spot spot, int chunk), or void gather_chunk(Spot spot, float *lanes)
#ifndef THIMBLE_CONV_PATCH_CU
#define THIMBLE_CONV_PATCH_CU

#include "fragments.cuh"
#include "panels.cuh"
#include "statistics.cuh"

template <class Args> struct ConvPatchBody {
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

        PATCH_BYTES = PATCH_H * PATCH_ROW_BYTES,
        STAGE_BYTES = PATCH_BYTES + TILE_N * FILTER_BYTES
    };

    typedef Fragments<Args, MmaLanes, WARP_N> Rows;
    typedef Accumulator<Args> Total;
    typedef Total Sums[WARP_H][WARP_N / 8][4];

    struct Corner {
        Spot spot;
        int column;
    };

    DEVICE Corner corner_of_block(const Args &args, unsigned block) {
        const unsigned deep = (args.columns() + TILE_N - 1) / TILE_N;
        const unsigned across = (args.width() + TILE_W - 1) / TILE_W;
        const unsigned down = (args.height() + TILE_H - 1) / TILE_H;
        const unsigned band = block / deep / across;
        Corner corner;
        corner.spot.batch = band / down;
        corner.spot.row = band % down * TILE_H;
        corner.spot.pixel = block / deep % across * TILE_W;
        corner.column = block % deep * TILE_N;
        return corner;
    }

    DEVICE unsigned place_in_row(unsigned x, unsigned chunk) {
        return PatchRow::place(x % STRIDE_X * PHASE_W + x / STRIDE_X, chunk);
    }

    DEVICE void fetch_chunk(When<true> /*gathered*/, const Args &args, Spot source, int,
                            char *place, bool is_wanted) {
        float lanes[8];
        args.gather_chunk(source, lanes);
        if (is_wanted) {
            write_at((ShortFloat *)place, lanes[0], lanes[1], lanes[2], lanes[3], lanes[4],
                     lanes[5], lanes[6], lanes[7]);
        }
    }

    DEVICE void fetch_chunk(When<false>, const Args &args, Spot source, int chunk, char *place,
                            bool is_wanted) {
        const Chunk found = args.patch_chunk(source, chunk);
        if (is_wanted) {
            copy_chunk<false>(shared_address(place), found);
        }
    }

    DEVICE void fetch_patch(const Args &args, Spot corner, int slice, char *shared, int stage) {
#pragma unroll 4
        for (int first = 0; first < PATCH_CHUNKS; first += THREADS) {
            const unsigned item = smaller<unsigned>(first + threadIdx.x, PATCH_CHUNKS - 1);
            const unsigned chunk = item % SLICE_CHUNKS;
            const unsigned x = item / SLICE_CHUNKS % PATCH_W;
            const unsigned y = item / SLICE_CHUNKS / PATCH_W;
            const Spot source = {corner.batch, corner.row * STRIDE_Y + (int)y,
                                 corner.pixel * STRIDE_X + (int)x};
            char *place = shared + stage + y * PATCH_ROW_BYTES + place_in_row(x, chunk);
            fetch_chunk(When<Args::IS_GATHERED>(), args, source, slice * SLICE_CHUNKS + chunk,
                        place, first + threadIdx.x < PATCH_CHUNKS);
        }
    }

    DEVICE void fetch_filters(const Args &args, int first_column, int slice, char *shared,
                              int stage) {
        const unsigned filters = shared_address(shared) + stage + PATCH_BYTES;
#pragma unroll 2
        for (unsigned item = threadIdx.x; item < TILE_N * FILTER_CHUNKS; item += THREADS) {
            const unsigned line = item / FILTER_CHUNKS;
            const unsigned chunk = item % FILTER_CHUNKS;
            const unsigned along = chunk % (2 * ROW_STEPS);
            const int tap = chunk / (2 * ROW_STEPS) * Args::TAPS_X + along / SLICE_CHUNKS;
            const int depth = (tap * Args::SLICES + slice) * SLICE_CHUNKS + along % SLICE_CHUNKS;
            const int column = first_column + Rows::column_of_line(line);
            const bool exists =
                along < ROW_CHUNKS && (Args::COLUMNS_ARE_WHOLE || column < args.columns());
            const auto found = args.right_chunk(0, exists ? column : 0, exists ? depth : 0);
            copy_chunk<true>(filters + line * FILTER_BYTES + chunk * 16, only_if(found, exists));
        }
    }

    // Each thread takes the chunks that it fetched.
    DEVICE void widen_filters(char *shared, int stage) {
        const unsigned filters = shared_address(shared) + stage + PATCH_BYTES;
#pragma unroll 4
        for (unsigned item = threadIdx.x; item < TILE_N * FILTER_CHUNKS; item += THREADS) {
            widen_in_place(filters + item / FILTER_CHUNKS * FILTER_BYTES +
                           item % FILTER_CHUNKS * 16);
        }
    }

    template <bool IS_FIRST = false>
    DEVICE void fetch_stage(const Args &args, Corner corner, int slice, char *shared) {
        fetch_filters(args, corner.column, slice, shared, slice % 2 * STAGE_BYTES);
        if (Args::WEIGHTS_COME_FIRST && IS_FIRST) {
            wait_for_turn<Args>();
        }
        fetch_patch(args, corner.spot, slice, shared, slice % 2 * STAGE_BYTES);
        commit_copies();
    }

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

    // `patch` and `filters` are this warp's first row and column.
    template <bool IS_SHORT>
    DEVICE void multiply_step(Sums sums, unsigned patch, unsigned filters, int step) {
        const unsigned lane = threadIdx.x % 32;
        const unsigned along = smaller<unsigned>(2 * step + lane / 16, ROW_CHUNKS - 1);
        const unsigned x = lane % 16 * STRIDE_X + along / SLICE_CHUNKS * Args::DILATION_X;
        const unsigned inputs = patch + place_in_row(x, along % SLICE_CHUNKS);
        const unsigned weights = filters + (lane / 16 * 8 + lane % 8) % WARP_N * FILTER_BYTES +
                                 (2 * step + lane / 8 % 2) * 16;

        unsigned input_words[WARP_PATCH_H][4];
        bool is_loaded[WARP_PATCH_H] = {};
#pragma unroll
        for (int tap = 0; tap < Args::TAPS_Y; tap++) {
            unsigned weight_words[(WARP_N + 15) / 16][4];
#pragma unroll
            for (int n = 0; n < WARP_N; n += 16) {
                load_matrices(weight_words[n / 16],
                              weights + n * FILTER_BYTES + tap * ROW_STEPS * 32);
            }
#pragma unroll
            for (int row = 0; row < WARP_H; row++) {
                const int y = row * STRIDE_Y + tap * Args::DILATION_Y;
                if (!is_loaded[y]) {
                    load_matrices(input_words[y], inputs + y * PATCH_ROW_BYTES);
                    if (IS_SHORT && Args::ENDS_IN_ONE_TAP) {
                        drop_second_tap(input_words[y] + (ROW_CHUNKS - 1) % 2 * 2);
                    }
                }
                is_loaded[y] = true;
#pragma unroll
                for (int n = 0; n < WARP_N / 8; n++) {
                    add_product(When<(IS_SHORT && ROW_CHUNKS % 2 == 1)>(), sums[row][n],
                                input_words[y], weight_words[n / 2] + n % 2 * 2);
                }
            }
        }
    }

    // A thread has two pixels in each of its warp's rows.
    DEVICE Spot own_spot(Spot corner, int first_row, int number) {
        const int pixel = corner.pixel + number % 2 * 8 + threadIdx.x % 32 / 4;
        return Spot{corner.batch, corner.row + first_row + number / 2, pixel};
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const Corner corner = corner_of_block(args, block);
        const int row = threadIdx.x / 32 % Args::WARPS_M * WARP_H;
        const int column = threadIdx.x / 32 / Args::WARPS_M % Args::WARPS_N * WARP_N;
        fetch_stage<true>(args, corner, 0, shared);

        Sums sums;
        typename Rows::Early early[2 * WARP_H];
#pragma unroll
        for (int i = 0; i < 2 * WARP_H; i++) {
            Spot spot = own_spot(corner.spot, row, i);
            spot.row = smaller(spot.row, args.height() - 1);
            spot.pixel = smaller(spot.pixel, args.width() - 1);
            Rows::start_row(args, spot, corner.column + column, sums[i / 2], i % 2, early[i]);
        }

#pragma unroll 1
        for (int slice = 0; slice < Args::SLICES; slice++) {
            wait_for_copies<0>();
            if (Args::RIGHT_IS_NARROW) {
                widen_filters(shared, slice % 2 * STAGE_BYTES);
            }
            block_barrier();
            if (slice + 1 < Args::SLICES) {
                fetch_stage(args, corner, slice + 1, shared);
            }
            const unsigned stage = shared_address(shared) + slice % 2 * STAGE_BYTES;
            const unsigned patch = stage + row * STRIDE_Y * PATCH_ROW_BYTES;
            const unsigned filters = stage + PATCH_BYTES + column * FILTER_BYTES;
#pragma unroll 3
            for (int step = 0; step < ROW_STEPS - HAS_SHORT_STEP; step++) {
                multiply_step<false>(sums, patch, filters, step);
            }
            if (HAS_SHORT_STEP) {
                multiply_step<HAS_SHORT_STEP>(sums, patch, filters, ROW_STEPS - 1);
            }
        }

#pragma unroll
        for (int i = 0; i < 2 * WARP_H; i++) {
            const Spot spot = own_spot(corner.spot, row, i);
            if (spot.row < args.height() && spot.pixel < args.width()) {
                Rows::store_row(args, spot, corner.column + column, sums[i / 2], i % 2, early[i]);
            }
        }
        Statistics<Args>::gather_rectangle(args, corner.spot, corner.column,
                                           args.columns() - corner.column, shared);
    }
};

template <class Args> DEVICE void run_conv_patch(const Args &args, unsigned block, char *shared) {
    ConvPatchBody<Args>::run(args, block, shared);
}

#endif
