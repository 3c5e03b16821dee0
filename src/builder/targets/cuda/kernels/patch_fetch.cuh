// How conv_patch.cu's inputs and filters reach shared memory, a slice at a time.
#ifndef THIMBLE_PATCH_FETCH_CUH
#define THIMBLE_PATCH_FETCH_CUH

#include "activation.cuh"
#include "patch_layout.cuh"

template <class Args> struct PatchFetch {
    typedef PatchLayout<Args> Layout;
    typedef typename Layout::Rows Rows;
    typedef typename Layout::Corner Corner;
    enum : int {
        THREADS = Layout::THREADS,
        SLICE_CHUNKS = Layout::SLICE_CHUNKS,
        FILTER_CHUNKS = Layout::FILTER_CHUNKS,
        FILTER_BYTES = Layout::FILTER_BYTES
    };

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

    // A thread has the same chunk of each pixel that it fetches.
    struct PatchItem {
        Spot source;
        unsigned place;
        bool exists;
    };

    DEVICE PatchItem patch_item(Spot corner, int first) {
        constexpr unsigned PIXELS = Layout::PATCH_H * Layout::PATCH_W;
        const unsigned thread = thread_number<Layout::IS_THRIFTY>();
        const unsigned wanted = first / SLICE_CHUNKS + thread / SLICE_CHUNKS;
        const unsigned pixel = smaller(wanted, PIXELS - 1);
        const unsigned x = pixel % Layout::PATCH_W;
        const unsigned y = pixel / Layout::PATCH_W;
        return {{corner.batch, corner.row * Args::STRIDE_Y + (int)y,
                 corner.pixel * Args::STRIDE_X + (int)x},
                y * Layout::PATCH_ROW_BYTES + Layout::place_in_row(x, thread % SLICE_CHUNKS),
                wanted < PIXELS};
    }

    DEVICE int own_chunk(int slice) {
        return slice * SLICE_CHUNKS + threadIdx.x % SLICE_CHUNKS;
    }

    DEVICE void fetch_patch(const Args &args, Spot corner, int slice, char *patch) {
#pragma unroll 5
        for (int first = 0; first < Layout::PATCH_CHUNKS; first += THREADS) {
            const PatchItem item = patch_item(corner, first);
            fetch_chunk(When<Args::IS_GATHERED>(), args, item.source, own_chunk(slice),
                        patch + item.place, item.exists);
        }
    }

    DEVICE void activate_patch(When<true>, const Args &args, const Activation<Args> &activation,
                               Spot corner, int slice, char *patch) {
        constexpr int TURNS = (Layout::PATCH_CHUNKS + THREADS - 1) / THREADS;
        constexpr int BATCH = TURNS % 5 == 0 ? 5 : TURNS % 4 == 0 ? 4 : TURNS < 3 ? TURNS : 3;
#pragma unroll 1
        for (int first = 0; first < TURNS; first += BATCH) {
            uint4 *places[BATCH];
            uint4 words[BATCH];
            bool is_input[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const PatchItem item = patch_item(corner, (first + i) * THREADS);
                places[i] = (uint4 *)(patch + item.place);
                is_input[i] =
                    item.exists && args.patch_chunk(item.source, own_chunk(slice)).bytes > 0;
                words[i] = read_vector<uint4>(places[i], 0, is_input[i]);
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                words[i] = activation.of(args, words[i], is_input[i]);
                if (is_input[i]) {
                    *places[i] = words[i];
                }
            }
        }
    }

    DEVICE void activate_patch(When<false>, const Args &, const Activation<Args> &, Spot, int,
                               char *) {
    }

    // Where a slice is only a piece of each tap, a thread keeps to one filter. Its addresses then
    // differ by constants.
    template <class Visit> DEVICE void visit_filter_chunks(Visit visit) {
        constexpr unsigned TAP_ITEMS = Args::TILE_N * SLICE_CHUNKS;
        constexpr bool GOES_BY_TAPS =
            Args::SLICES > 1 && Layout::ROW_CHUNKS % 2 == 0 && FILTER_CHUNKS <= 72;
        if (!GOES_BY_TAPS) {
#pragma unroll 2
            for (unsigned item = thread_number<Layout::IS_THRIFTY>();
                 item < Args::TILE_N * FILTER_CHUNKS; item += THREADS) {
                const unsigned chunk = item % FILTER_CHUNKS;
                const unsigned along = chunk % (2 * Layout::ROW_STEPS);
                const int tap =
                    chunk / (2 * Layout::ROW_STEPS) * Args::TAPS_X + along / SLICE_CHUNKS;
                visit(item / FILTER_CHUNKS, chunk, tap, along < Layout::ROW_CHUNKS);
            }
            return;
        }
        constexpr int TAPS = Args::TAPS_Y * Args::TAPS_X;
        constexpr int TAPS_AT_ONCE = THREADS > TAP_ITEMS ? THREADS / TAP_ITEMS : 1;
#pragma unroll 1
        for (unsigned item = thread_number<Layout::IS_THRIFTY>(); item < TAPS_AT_ONCE * TAP_ITEMS;
             item += THREADS) {
#pragma unroll
            for (int first = 0; first < TAPS; first += TAPS_AT_ONCE) {
                const int tap = first + (TAPS_AT_ONCE > 1 ? item / TAP_ITEMS : 0);
                if (first + TAPS_AT_ONCE <= TAPS || tap < TAPS) {
                    visit(item % TAP_ITEMS / SLICE_CHUNKS, tap * SLICE_CHUNKS + item % SLICE_CHUNKS,
                          tap, true);
                }
            }
        }
    }

    DEVICE void fetch_filters(const Args &args, int first_column, int slice, unsigned filters) {
        visit_filter_chunks([&](unsigned line, unsigned chunk, int tap, bool is_tap) {
            const int depth = tap * Args::SLICES * SLICE_CHUNKS + own_chunk(slice);
            const int column = first_column + Rows::column_of_line(line);
            const bool exists = is_tap && (Args::COLUMNS_ARE_WHOLE || column < args.columns());
            const auto found = args.right_chunk(0, exists ? column : 0, is_tap ? depth : 0);
            copy_chunk<!Layout::FILTERS_STAY>(filters + line * FILTER_BYTES + chunk * 16,
                                              only_if(found, exists));
        });
    }

    // Each thread takes the chunks that it fetched.
    DEVICE void widen_filters(unsigned filters) {
        visit_filter_chunks([&](unsigned line, unsigned chunk, int, bool) {
            widen_in_place(filters + line * FILTER_BYTES + chunk * 16);
        });
    }

    // One slice of one tile. A block counts those that it has had, to take the stages in turn.
    struct Turn {
        Corner corner;
        int slice;
        int number;

        METHOD char *patch(char *shared) const {
            return shared + (unsigned)number % Args::PATCH_STAGES * Args::PATCH_BYTES;
        }
        METHOD unsigned filters(char *shared) const {
            return shared_address(shared) + Args::PATCH_STAGES * Args::PATCH_BYTES +
                   (Layout::FILTERS_STAY ? slice : number & 1) * Args::TILE_N * FILTER_BYTES;
        }
        METHOD bool has_new_filters() const {
            return !Layout::FILTERS_STAY || number < Args::SLICES;
        }
    };

    template <bool IS_FIRST = false>
    DEVICE void fetch_turn(const Args &args, Turn turn, char *shared,
                           Activation<Args> &activation) {
        if (turn.has_new_filters()) {
            fetch_filters(args, turn.corner.column, turn.slice, turn.filters(shared));
        }
        if (Args::WEIGHTS_COME_FIRST && IS_FIRST) {
            wait_for_turn();
        }
        fetch_patch(args, turn.corner.spot, turn.slice, turn.patch(shared));
        commit_copies();
        if (!HAS_SPILLED) {
            activation.prepare(args, turn.corner.spot.batch, own_chunk(turn.slice));
        }
    }

    DEVICE void receive_turn(const Args &args, Turn turn, char *shared,
                             Activation<Args> &activation) {
        if (HAS_SPILLED) {
            activation.prepare(args, turn.corner.spot.batch, own_chunk(turn.slice));
        }
        wait_for_copies<0>();
        if (Args::RIGHT_IS_NARROW && turn.has_new_filters()) {
            widen_filters(turn.filters(shared));
        }
        activate_patch(When<Args::IS_ACTIVATED>(), args, activation, turn.corner.spot, turn.slice,
                       turn.patch(shared));
    }
};

#endif
