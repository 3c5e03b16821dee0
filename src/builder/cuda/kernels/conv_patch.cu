// A two-dimensional convolution of halves or bytes on tensor cores. A block fetches the patch of
// input under its TILE_H x 16 outputs once, a slice of the channels at a time, and every tap reads
// it there. A warp has several rows of outputs, so a row of input in its registers serves several
// taps too.
//
// Given: what fragments.cuh needs; HEIGHT and WIDTH of the output; TILE_H, TILE_N, WARPS_M,
// WARPS_N; SLICES of SLICE_CHUNKS each; TAPS_, STRIDE_ and DILATION_ for Y and X; right_chunk and
// RIGHT_IS_NARROW; and patch_chunk, or with IS_GATHERED gather_chunk, which computes a chunk that
// is not in memory. With ENDS_IN_ONE_TAP, the last gathered chunk of a row has one tap and not two.
#include "fragments.cuh"
#include "panels.cuh"

static_assert(THREADS == 32 * WARPS_M * WARPS_N, "one thread for each lane of each warp");

constexpr int TILE_W = 16;
constexpr int WARP_H = TILE_H / WARPS_M;
constexpr int WARP_N = TILE_N / WARPS_N;

constexpr int PATCH_H = (TILE_H - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1;
constexpr int PATCH_W = (TILE_W - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1;
constexpr int WARP_PATCH_H = (WARP_H - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1;

// A row's pixels are sorted by their remainder over the stride, so that a tap reads neighbours.
constexpr int PHASE_W = (PATCH_W + STRIDE_X - 1) / STRIDE_X;
typedef Panels<PHASE_W * STRIDE_X, SLICE_CHUNKS> PatchRow;
constexpr int PATCH_ROW_BYTES = (PatchRow::BYTES + 127) / 128 * 128;
constexpr int PATCH_CHUNKS = PATCH_H * PATCH_W * SLICE_CHUNKS;

// A product takes two chunks of a row of taps. An odd one out is paired with zero weights.
constexpr int ROW_CHUNKS = TAPS_X * SLICE_CHUNKS;
constexpr int ROW_STEPS = (ROW_CHUNKS + 1) / 2;

// A zero weight would make NaN of an infinite input, so a last step of floats leaves those out.
#ifdef LEFT_IS_SIGNED
constexpr bool HAS_SHORT_STEP = false;
#else
constexpr bool HAS_SHORT_STEP = ROW_CHUNKS % 2 == 1 || ENDS_IN_ONE_TAP;
#endif

constexpr int FILTER_CHUNKS = TAPS_Y * ROW_STEPS * 2;
constexpr int FILTER_BYTES = (FILTER_CHUNKS + 1) * 16; // odd, to spread over the banks

constexpr int PATCH_BYTES = PATCH_H * PATCH_ROW_BYTES;
constexpr int STAGE_BYTES = PATCH_BYTES + TILE_N * FILTER_BYTES;

typedef Total Sums[WARP_H][WARP_N / 8][4];

struct Corner {
    Spot spot;
    int column;
};

DEVICE Corner this_corner(int height, int width, int columns) {
    const unsigned deep = (columns + TILE_N - 1) / TILE_N;
    const unsigned across = (width + TILE_W - 1) / TILE_W;
    const unsigned down = (height + TILE_H - 1) / TILE_H;
    const unsigned band = blockIdx.x / deep / across;
    Corner corner;
    corner.spot.batch = band / down;
    corner.spot.row = band % down * TILE_H;
    corner.spot.pixel = blockIdx.x / deep % across * TILE_W;
    corner.column = blockIdx.x % deep * TILE_N;
    return corner;
}

DEVICE unsigned place_in_row(unsigned x, unsigned chunk) {
    return PatchRow::place(x % STRIDE_X * PHASE_W + x / STRIDE_X, chunk);
}

DEVICE void fetch_patch(PARAMETERS, Spot corner, int slice, int stage) {
#pragma unroll 4
    for (int first = 0; first < PATCH_CHUNKS; first += THREADS) {
        const unsigned item = smaller<unsigned>(first + threadIdx.x, PATCH_CHUNKS - 1);
        const unsigned chunk = item % SLICE_CHUNKS;
        const unsigned x = item / SLICE_CHUNKS % PATCH_W;
        const unsigned y = item / SLICE_CHUNKS / PATCH_W;
        const Spot source = {corner.batch, corner.row * STRIDE_Y + (int)y,
                             corner.pixel * STRIDE_X + (int)x};
        char *place = shared_memory() + stage + y * PATCH_ROW_BYTES + place_in_row(x, chunk);
#if IS_GATHERED
        float lanes[8];
        gather_chunk(ARGUMENTS, source, lanes);
        if (first + threadIdx.x < PATCH_CHUNKS) {
            write_at((Half *)place, lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5],
                     lanes[6], lanes[7]);
        }
#else
        const Chunk found = patch_chunk(ARGUMENTS, source, slice * SLICE_CHUNKS + chunk);
        if (first + threadIdx.x < PATCH_CHUNKS) {
            copy_chunk<false>(shared_address(place), found);
        }
#endif
    }
}

DEVICE void fetch_filters(PARAMETERS, int first_column, int slice, int stage) {
    const unsigned filters = shared_address(shared_memory()) + stage + PATCH_BYTES;
#pragma unroll 2
    for (unsigned item = threadIdx.x; item < TILE_N * FILTER_CHUNKS; item += THREADS) {
        const unsigned line = item / FILTER_CHUNKS;
        const unsigned chunk = item % FILTER_CHUNKS;
        const unsigned along = chunk % (2 * ROW_STEPS);
        const int tap = chunk / (2 * ROW_STEPS) * TAPS_X + along / SLICE_CHUNKS;
        const int depth = (tap * SLICES + slice) * SLICE_CHUNKS + along % SLICE_CHUNKS;
        const int column = first_column + column_of_line(line);
        const bool exists = along < ROW_CHUNKS && (COLUMNS_ARE_WHOLE || column < COLUMNS);
        const auto found = right_chunk(ARGUMENTS, 0, exists ? column : 0, exists ? depth : 0);
        copy_chunk<true>(filters + line * FILTER_BYTES + chunk * 16, only_if(found, exists));
    }
}

// Each thread takes the chunks that it fetched.
DEVICE void widen_filters(int stage) {
    const unsigned filters = shared_address(shared_memory()) + stage + PATCH_BYTES;
#pragma unroll 4
    for (unsigned item = threadIdx.x; item < TILE_N * FILTER_CHUNKS; item += THREADS) {
        widen_in_place(filters + item / FILTER_CHUNKS * FILTER_BYTES + item % FILTER_CHUNKS * 16);
    }
}

DEVICE void fetch_stage(PARAMETERS, Corner corner, int slice) {
    fetch_filters(ARGUMENTS, corner.column, slice, slice % 2 * STAGE_BYTES);
    fetch_patch(ARGUMENTS, corner.spot, slice, slice % 2 * STAGE_BYTES);
    commit_copies();
}

// The upper two lanes of every four hold a gathered chunk's second tap.
DEVICE void drop_second_tap(unsigned *words) {
    const unsigned kept = pair_of_lane() < 2 ? ~0U : 0;
    words[0] &= kept;
    words[1] &= kept;
}

DEVICE void add_short_product(Total *sums, const unsigned *inputs, const unsigned *weights) {
#ifndef LEFT_IS_SIGNED
    if (ROW_CHUNKS % 2 == 1) {
        multiply_shallow_matrices(sums, inputs, weights[0]);
        return;
    }
#endif
    add_matrix_product(sums, inputs, weights);
}

// `patch` and `filters` are this warp's first row and column.
template <bool IS_SHORT>
DEVICE void multiply_step(Sums sums, unsigned patch, unsigned filters, int step) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned along = smaller<unsigned>(2 * step + lane / 16, ROW_CHUNKS - 1);
    const unsigned x = lane % 16 * STRIDE_X + along / SLICE_CHUNKS * DILATION_X;
    const unsigned inputs = patch + place_in_row(x, along % SLICE_CHUNKS);
    const unsigned weights = filters + (lane / 16 * 8 + lane % 8) % WARP_N * FILTER_BYTES +
                             (2 * step + lane / 8 % 2) * 16;

    unsigned input_words[WARP_PATCH_H][4];
    bool is_loaded[WARP_PATCH_H] = {};
#pragma unroll
    for (int tap = 0; tap < TAPS_Y; tap++) {
        unsigned weight_words[(WARP_N + 15) / 16][4];
#pragma unroll
        for (int n = 0; n < WARP_N; n += 16) {
            load_matrices(weight_words[n / 16], weights + n * FILTER_BYTES + tap * ROW_STEPS * 32);
        }
#pragma unroll
        for (int row = 0; row < WARP_H; row++) {
            const int y = row * STRIDE_Y + tap * DILATION_Y;
            if (!is_loaded[y]) {
                load_matrices(input_words[y], inputs + y * PATCH_ROW_BYTES);
                if (IS_SHORT && ENDS_IN_ONE_TAP) {
                    drop_second_tap(input_words[y] + (ROW_CHUNKS - 1) % 2 * 2);
                }
            }
            is_loaded[y] = true;
#pragma unroll
            for (int n = 0; n < WARP_N / 8; n++) {
                const unsigned *words = weight_words[n / 2] + n % 2 * 2;
                if (IS_SHORT) {
                    add_short_product(sums[row][n], input_words[y], words);
                } else {
                    add_matrix_product(sums[row][n], input_words[y], words);
                }
            }
        }
    }
}

// A thread has two pixels in each of its warp's rows.
DEVICE Spot own_spot(Spot corner, int first_row, int number) {
    const int pixel = corner.pixel + number % 2 * 8 + threadIdx.x % 32 / 4;
    return Spot{corner.batch, corner.row + first_row + number / 2, pixel};
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) conv_patch(PARAMETERS) {
    const Corner corner = this_corner(HEIGHT, WIDTH, COLUMNS);
    const int row = threadIdx.x / 32 % WARPS_M * WARP_H;
    const int column = threadIdx.x / 32 / WARPS_M % WARPS_N * WARP_N;
    fetch_stage(ARGUMENTS, corner, 0);

    Sums sums;
    Early<WARP_N> early[2 * WARP_H];
#pragma unroll
    for (int i = 0; i < 2 * WARP_H; i++) {
        Spot spot = own_spot(corner.spot, row, i);
        spot.row = smaller(spot.row, HEIGHT - 1);
        spot.pixel = smaller(spot.pixel, WIDTH - 1);
        start_row<WARP_N>(ARGUMENTS, spot, corner.column + column, sums[i / 2], i % 2, early[i]);
    }

#pragma unroll 1
    for (int slice = 0; slice < SLICES; slice++) {
        wait_for_copies<0>();
        if (RIGHT_IS_NARROW) {
            widen_filters(slice % 2 * STAGE_BYTES);
        }
        block_barrier();
        if (slice + 1 < SLICES) {
            fetch_stage(ARGUMENTS, corner, slice + 1);
        }
        const unsigned stage = shared_address(shared_memory()) + slice % 2 * STAGE_BYTES;
        const unsigned patch = stage + row * STRIDE_Y * PATCH_ROW_BYTES;
        const unsigned filters = stage + PATCH_BYTES + column * FILTER_BYTES;
#pragma unroll 3
        for (int step = 0; step < ROW_STEPS - HAS_SHORT_STEP; step++) {
            multiply_step<false>(sums, patch, filters, step);
        }
        if (HAS_SHORT_STEP) {
            multiply_step<true>(sums, patch, filters, ROW_STEPS - 1);
        }
    }

#pragma unroll
    for (int i = 0; i < 2 * WARP_H; i++) {
        const Spot spot = own_spot(corner.spot, row, i);
        if (spot.row < HEIGHT && spot.pixel < WIDTH) {
            store_row<WARP_N>(ARGUMENTS, spot, corner.column + column, sums[i / 2], i % 2,
                              early[i]);
        }
    }
}
