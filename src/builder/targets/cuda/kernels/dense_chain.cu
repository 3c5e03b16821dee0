// Two to four dense convolutions with few channels. A block keeps all their weights in shared
// memory, and takes one tile of results after another through them. Each stage computes the whole
// region that the next one reads, so neighbouring tiles repeat its edges.
//
// A region lies in planes, one for each chunk of its channels. Eight neighbouring pixels are then
// 128 bytes in a row, which a warp reads at once wherever they start.
//
// A Spot counts from the corner of the launch's window, in the pixels of the region at hand.
//
// Args has an epilogue for the last convolution, as fragments.cuh lists it, and:
//   THREADS, STAGES, int height(), int width(), int tiles()
//   WAVE           the most blocks, and so the step from a block's tile to its next
//   FETCHED_ROWS   that a thread fetches at once
//   IS_GATHERED, and input_chunk or gather_chunk, as chain_patch.cuh lists them
// For each stage N, `Shape shape_of(Stage<N>)`, of which only the type counts. That has:
//   HEIGHT, WIDTH, SCALE_Y, SCALE_X   its results in a tile, and their number for each final one
//   TAPS_Y, STRIDE_Y, DILATION_Y, TAPS_X, STRIDE_X, DILATION_X
//   CHUNKS, PLANE_BYTES, INPUT_AT     of the region that it reads
//   STRIPS, SPAN, SPANS, RUN          a warp's rows and columns; how many of those there are across
//   WEIGHTS_AT
// const void *weights(Stage<N>), and for all stages but the last, with Stage<N> before the rest:
//   const void *biases(), bool is_inside(Spot spot), and finish and check, as for conv_chain.cu
#ifndef THIMBLE_DENSE_CHAIN_CU
#define THIMBLE_DENSE_CHAIN_CU

#include "chain_patch.cuh"
#include "fragments.cuh"

template <int NUMBER> struct Stage {};

template <class Args, int NUMBER> struct DenseStage {
    typedef decltype(Args::shape_of(Stage<NUMBER>())) Shape;
    enum : int {
        STRIPS = Shape::STRIPS,
        SPAN = Shape::SPAN,
        DEPTH = Shape::TAPS_Y * Shape::TAPS_X * Shape::CHUNKS,
        // The results are in bands of STRIPS rows. A warp takes 16 of their columns.
        BAND_COLUMNS = (Shape::HEIGHT + STRIPS - 1) / STRIPS * Shape::WIDTH,
        TASKS = (BAND_COLUMNS + 15) / 16 * Shape::SPANS,
        IS_LAST = NUMBER + 1 == Args::STAGES,

        INPUT_H =
            (Shape::HEIGHT - 1) * Shape::STRIDE_Y + (Shape::TAPS_Y - 1) * Shape::DILATION_Y + 1,
        INPUT_W =
            (Shape::WIDTH - 1) * Shape::STRIDE_X + (Shape::TAPS_X - 1) * Shape::DILATION_X + 1,
        // A row's pixels are sorted by their remainder over the stride, so that a tap reads
        // neighbours.
        PHASE_W = (INPUT_W + Shape::STRIDE_X - 1) / Shape::STRIDE_X,
        ROW_BYTES = PHASE_W * Shape::STRIDE_X * 16
    };
    typedef SharedProduct<STRIPS, SPAN, DEPTH> Product;
    typedef ProductLanes Lanes;
    struct Inner {
        enum : int {
            RUN = Shape::RUN,
            STORE_LANES = RUN,
            IS_INT8 = 0,
            EARLY_VALUES = 0
        };
    };
    typedef Fragments<Inner, Lanes, SPAN> Columns;

    // The compiler would keep all that follows from it in registers, from tile to tile, and spill.
    DEVICE unsigned own_thread() {
        return kept(threadIdx.x) % Args::THREADS;
    }

    DEVICE unsigned input_place(unsigned y, unsigned x, unsigned chunk) {
        return chunk * Shape::PLANE_BYTES + y * ROW_BYTES +
               (x % Shape::STRIDE_X * PHASE_W + x / Shape::STRIDE_X) * 16;
    }

    DEVICE unsigned place_of_term(unsigned chunk) {
        const unsigned tap = chunk / Shape::CHUNKS;
        return input_place(tap / Shape::TAPS_X * Shape::DILATION_Y,
                           tap % Shape::TAPS_X * Shape::DILATION_X, chunk % Shape::CHUNKS);
    }

    // The last band moves up to end with the tile, and has `repeats` rows of the one before.
    struct Place {
        unsigned y;
        unsigned x;
        int repeats;

        DEVICE Place numbered(unsigned number) {
            const unsigned column = smaller<unsigned>(number, BAND_COLUMNS - 1);
            const unsigned top = column / Shape::WIDTH * STRIPS;
            const unsigned y =
                Shape::HEIGHT % STRIPS ? smaller<unsigned>(top, Shape::HEIGHT - STRIPS) : top;
            const bool exists = BAND_COLUMNS % 16 == 0 || number < BAND_COLUMNS;
            return Place{y, column % Shape::WIDTH, exists ? (int)(top - y) : STRIPS};
        }
        METHOD Spot spot(Spot corner, int strip) const {
            return Spot{corner.batch, corner.row * Shape::SCALE_Y + (int)y + strip,
                        corner.pixel * Shape::SCALE_X + (int)x};
        }
        METHOD unsigned input(const char *shared) const {
            return shared_address(shared) + Shape::INPUT_AT + y * Shape::STRIDE_Y * ROW_BYTES +
                   x * 16;
        }
    };

    struct Task {
        unsigned first_place;
        int first_column;

        // A thread has results in two columns of pixels.
        METHOD Place own(int half) const {
            return Place::numbered(first_place + half * 8 + Lanes::row());
        }
    };

#if __CUDA_ARCH__ >= 750
    // A row of the input in a warp's registers serves several taps.
    DEVICE void multiply(typename Product::Sums sums, const Product &product, unsigned first_place,
                         const char *shared) {
        constexpr int ROW_CHUNKS = Shape::TAPS_X * Shape::CHUNKS;
        constexpr int ROWS =
            (STRIPS - 1) * Shape::STRIDE_Y + (Shape::TAPS_Y - 1) * Shape::DILATION_Y + 1;
        const unsigned input = Place::numbered(first_place + Product::given_row()).input(shared);
#pragma unroll
        for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
            const bool is_shallow = chunk + 1 == ROW_CHUNKS;
            const unsigned step = is_shallow ? 0 : place_of_term(chunk + 1) - place_of_term(chunk);
            const unsigned terms = input + threadIdx.x % 32 / 16 * step + place_of_term(chunk);
            unsigned words[ROWS][4];
            bool is_loaded[ROWS] = {};
#pragma unroll
            for (int tap = 0; tap < Shape::TAPS_Y; tap++) {
                const unsigned *rows[STRIPS];
#pragma unroll
                for (int m = 0; m < STRIPS; m++) {
                    const int y = m * Shape::STRIDE_Y + tap * Shape::DILATION_Y;
                    if (!is_loaded[y]) {
                        load_matrices(words[y], terms + y * ROW_BYTES);
                    }
                    is_loaded[y] = true;
                    rows[m] = words[y];
                }
                product.add_step(sums, rows, (tap * ROW_CHUNKS + chunk) * 128, is_shallow);
            }
        }
    }
#else
    DEVICE void multiply(typename Product::Sums sums, const Product &product, unsigned first_place,
                         const char *shared) {
        const unsigned inputs[] = {
            Place::numbered(first_place + Product::given_row()).input(shared),
            Place::numbered(first_place + Product::given_row() + 8).input(shared)};
        const auto row_at = [&](int i, int chunk) {
            return inputs[i % 2] + i / 2 * Shape::STRIDE_Y * ROW_BYTES + place_of_term(chunk);
        };
        product.add_rows(sums, row_at, 0);
    }
#endif

    DEVICE void multiply(typename Product::Sums sums, Task task, const char *shared) {
        Product product;
        product.aim_right(shared_address(shared) + Shape::WEIGHTS_AT, task.first_column);
        multiply(sums, product, task.first_place, shared);
    }

    DEVICE void fetch_weights(When<true> /*last*/, const Args &, char *) {
    }

    DEVICE void fetch_weights(When<false>, const Args &args, char *shared) {
        DenseStage<Args, NUMBER + 1>::fetch_weights(args, shared);
    }

    // Those of the later stages too.
    DEVICE void fetch_weights(const Args &args, char *shared) {
        const unsigned place = shared_address(shared) + Shape::WEIGHTS_AT;
        const uint4 *weights = (const uint4 *)args.weights(Stage<NUMBER>());
#pragma unroll 4
        for (unsigned i = threadIdx.x; i < Shape::SPANS * SPAN * DEPTH; i += Args::THREADS) {
            copy_chunk<false>(place + i * 16, Chunk{weights + i, 16, false});
        }
        fetch_weights(When<IS_LAST>(), args, shared);
    }

    // A thread takes a few rows, which share most of their arithmetic. It gathers whole pixels, so
    // that it knows each chunk's taps when it is compiled.
    DEVICE void fetch_region(const Args &args, Spot corner, char *shared) {
        constexpr int TOGETHER = Args::IS_GATHERED ? Shape::CHUNKS : 1;
        constexpr int PIECES = Shape::CHUNKS / TOGETHER;
        constexpr int ROWS = Args::FETCHED_ROWS;
        constexpr int ITEMS = (INPUT_H + ROWS - 1) / ROWS * INPUT_W * PIECES;
#pragma unroll 1
        for (unsigned item = own_thread(); item < ITEMS; item += Args::THREADS) {
            const unsigned top = item / PIECES / INPUT_W * ROWS;
            const unsigned x = item / PIECES % INPUT_W;
#pragma unroll
            for (int i = 0; i < ROWS * TOGETHER; i++) {
                const unsigned y = top + i / TOGETHER;
                const unsigned chunk = item % PIECES + i % TOGETHER;
                const Spot spot = {corner.batch,
                                   corner.row * Shape::SCALE_Y * Shape::STRIDE_Y + (int)y,
                                   corner.pixel * Shape::SCALE_X * Shape::STRIDE_X + (int)x};
                if (INPUT_H % ROWS == 0 || i / TOGETHER < INPUT_H % ROWS || y < INPUT_H) {
                    fetch_input(When<Args::IS_GATHERED>(), args, spot, chunk,
                                shared + Shape::INPUT_AT + input_place(y, x, chunk));
                }
            }
        }
        commit_copies();
    }

    DEVICE void compute(When<true> /*last*/, const Args &args, Spot corner, Task task,
                        char *shared) {
        typedef Fragments<Args, Lanes, SPAN> Rows;
        typename Product::Sums sums;
        typename Rows::Early early[2 * STRIPS];
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            Spot spot = task.own(i % 2).spot(corner, i / 2);
            spot.row = smaller(spot.row, args.height() - 1);
            spot.pixel = smaller(spot.pixel, args.width() - 1);
            Rows::start_row(args, spot, task.first_column, sums[i / 2], i % 2, early[i]);
        }
        multiply(sums, task, shared);
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            const Place place = task.own(i % 2);
            const Spot spot = place.spot(corner, i / 2);
            if (i / 2 >= place.repeats && spot.row < args.height() && spot.pixel < args.width()) {
                Rows::store_row(args, spot, task.first_column, sums[i / 2], i % 2, early[i]);
            }
        }
    }

    // Returns the largest magnitude. What lies outside the picture is the next convolution's
    // padding.
    template <bool IS_PLAIN>
    DEVICE float store_inner(const Args &args, Spot corner, Task task, typename Product::Sums sums,
                             char *shared) {
        typedef DenseStage<Args, NUMBER + 1> Next;
        constexpr int RUN = Shape::RUN;
        typedef Either<RUN == 8, uint4, Either<RUN == 4, uint2, unsigned>> Run;
        float largest = 0;
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            const Place own = task.own(i % 2);
            const Spot spot = own.spot(corner, i / 2);
            char *pixel =
                shared + Next::Shape::INPUT_AT + Next::input_place(own.y + i / 2, own.x, 0);
#pragma unroll
            for (int first = 0; first < SPAN / 4; first += RUN) {
                const unsigned column = task.first_column + Columns::column_of_sum(first);
                Run *place =
                    (Run *)(pixel + column / 8 * Next::Shape::PLANE_BYTES + column % 8 * 2);
                float lanes[RUN];
#pragma unroll
                for (int lane = 0; lane < RUN; lane++) {
                    lanes[lane] = Columns::sum_at(sums[i / 2], i % 2, first + lane);
                }
                Run result = Run();
                if (IS_PLAIN || args.is_inside(Stage<NUMBER>(), spot)) {
                    args.finish(Stage<NUMBER>(), spot, column / RUN, lanes, (ShortFloat *)&result,
                                largest);
                }
                if (i / 2 >= own.repeats) {
                    *place = result;
                }
            }
        }
        return largest;
    }

    DEVICE void compute(When<false>, const Args &args, Spot corner, Task task, char *shared) {
        typename Product::Sums sums;
        const float *biases = (const float *)args.biases(Stage<NUMBER>()) + task.first_column;
#pragma unroll
        for (int n = 0; n < SPAN / 8; n++) {
            const float2 pair = *(const float2 *)(biases + Columns::column_of_sum(2 * n));
#pragma unroll
            for (int i = 0; i < 4 * STRIPS; i++) {
                sums[i / 4][n][i % 4] = i % 2 ? pair.y : pair.x;
            }
        }
        multiply(sums, task, shared);
        // Most tiles are all inside, and with no branches their rows' latencies overlap.
        const Spot first = Place{0, 0, 0}.spot(corner, 0);
        const Spot last = Place{0, Shape::WIDTH - 1, 0}.spot(corner, Shape::HEIGHT - 1);
        const bool is_plain =
            args.is_inside(Stage<NUMBER>(), first) && args.is_inside(Stage<NUMBER>(), last);
        args.check(Stage<NUMBER>(), is_plain
                                        ? store_inner<true>(args, corner, task, sums, shared)
                                        : store_inner<false>(args, corner, task, sums, shared));
    }

    DEVICE void compute(const Args &args, Spot corner, char *shared) {
#pragma unroll 1
        for (unsigned number = own_thread() / 32; number < TASKS; number += Args::THREADS / 32) {
            const Task task = {number / Shape::SPANS * 16, (int)(number % Shape::SPANS * SPAN)};
            compute(When<IS_LAST>(), args, corner, task, shared);
        }
    }

    DEVICE void go_on(When<true> /*last*/, const Args &, Spot, char *) {
    }

    DEVICE void go_on(When<false>, const Args &args, Spot corner, char *shared) {
        block_barrier();
        DenseStage<Args, NUMBER + 1>::compute_to_the_end(args, corner, shared);
    }

    DEVICE void compute_to_the_end(const Args &args, Spot corner, char *shared) {
        compute(args, corner, shared);
        go_on(When<IS_LAST>(), args, corner, shared);
    }
};

template <class Args> DEVICE Spot corner_of_dense_tile(const Args &args, unsigned tile) {
    typedef typename DenseStage<Args, Args::STAGES - 1>::Shape Tile;
    const unsigned across = (args.width() + Tile::WIDTH - 1) / Tile::WIDTH;
    const unsigned down = (args.height() + Tile::HEIGHT - 1) / Tile::HEIGHT;
    return Spot{(int)(tile / across / down), (int)(tile / across % down * Tile::HEIGHT),
                (int)(tile % across * Tile::WIDTH)};
}

// The next tile's input is on its way while the later stages work on this one.
template <class Args> DEVICE void run_dense_chain(const Args &args, unsigned block, char *shared) {
    typedef DenseStage<Args, 0> First;
    First::fetch_weights(args, shared);
    wait_for_turn();
    Spot corner = {};
#pragma unroll 1
    for (int tile = block;; tile += Args::WAVE) {
        const bool has_begun = tile != (int)block;
        if (has_begun) {
            wait_for_copies<0>();
            block_barrier();
            First::compute(args, corner, shared);
            block_barrier();
        }
        const Spot next = corner_of_dense_tile(args, tile);
        if (tile < args.tiles()) {
            First::fetch_region(args, next, shared);
        }
        if (has_begun) {
            DenseStage<Args, 1>::compute_to_the_end(args, corner, shared);
        }
        if (tile >= args.tiles()) {
            return;
        }
        corner = next;
    }
}

#endif
