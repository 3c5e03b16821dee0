// gemm.cu's work for Hopper under load. A block stays on its multiprocessor and takes tile after
// tile. Its first four warps only fetch, as far ahead as the stages allow, and two more groups of
// four only multiply and store. These share each tile, or if it has four warps they take turns, so
// that one's epilogue is hidden behind the other's products.
//
// Args has what gemm.cu needs, and:
//   int tiles()
//   right_map()   a tensor map, whose box is the lines of a stage in Fragments' order
//   constexpr LeftForm left_form(), which is static
#ifndef THIMBLE_PERSISTENT_GEMM_CU
#define THIMBLE_PERSISTENT_GEMM_CU

#include "gemm.cu"

enum class LeftForm {
    CHUNKS, // which cp.async fetches
    MATRIX, // Args has left_map()
    // So it has for a convolution's input, and TAP_STEPS, TAPS_X, STRIDE_, DILATION_ and PAD_X and
    // _Y, and the output's int height() and int width().
    WINDOWS
};

#ifdef HAS_WGMMA

template <class Args> struct PersistentGemmBody {
    typedef GemmBody<Args> Gemm;
    typedef GemmLayout<Args> Layout;
    typedef Multiplier<Args> Products;
    typedef typename Layout::Left Left;
    enum : int {
        STAGES = Args::STAGES,
        FETCHERS = Layout::FETCHERS,
        TAKES_TURNS = Layout::WARPS == 4,
        LINE_BYTES = 128,
        LEFT_IS_MAPPED = Args::left_form() != LeftForm::CHUNKS,
        FETCHER_REGISTERS = LEFT_IS_MAPPED ? 40 : 72,
        BLOCK_REGISTERS = 504 // for one thread of each group
    };

    static_assert(Args::THREADS == 3 * FETCHERS && Layout::DEPTH_CHUNKS * 16 == LINE_BYTES &&
                      !Args::IS_IN_PARTS,
                  "three groups, one panel for each operand, and sums that stay in registers");

    // The stages, and after them the barriers.
    struct Ring {
        unsigned first;
        unsigned slot = 0;
        unsigned lap = 0;

        METHOD unsigned stage() const {
            return first + slot * Layout::STAGE_BYTES;
        }
        METHOD unsigned barrier(unsigned number) const {
            return first + STAGES * Layout::STAGE_BYTES + 8 * number;
        }
        METHOD unsigned is_full() const {
            return barrier(slot);
        }
        METHOD unsigned is_empty() const {
            return barrier(STAGES + slot);
        }
        METHOD unsigned has_turn(unsigned group) const {
            return barrier(2 * STAGES + group);
        }
        METHOD void advance() {
            lap += ++slot == STAGES;
            slot = slot == STAGES ? 0 : slot;
        }
        METHOD void skip(unsigned steps) {
            lap += (slot + steps) / STAGES;
            slot = (slot + steps) % STAGES;
        }
    };

    DEVICE void start_barriers(Ring ring) {
#pragma unroll
        for (int i = 0; i < STAGES; i++, ring.advance()) {
            start_barrier(ring.is_full(), LEFT_IS_MAPPED ? 1 : 1 + FETCHERS);
            start_barrier(ring.is_empty(), Layout::WARPS);
        }
        start_barrier(ring.has_turn(0), 4);
        start_barrier(ring.has_turn(1), 4);
        publish_copies();
    }

    DEVICE void prefetch_left_map(When<true>, const Args &args) {
        prefetch_map(args.left_map());
    }

    DEVICE void prefetch_left_map(When<false>, const Args &) {
    }

    template <LeftForm> struct Form {};

    DEVICE void fetch_left(Form<LeftForm::MATRIX>, const Args &args, Tile tile, int step,
                           const Ring &ring) {
        copy_box(ring.stage(), args.left_map(), ring.is_full(), step * LINE_BYTES, tile.row);
    }

    DEVICE void fetch_left(Form<LeftForm::WINDOWS>, const Args &args, Tile tile, int step,
                           const Ring &ring) {
        const unsigned line = (unsigned)tile.row / args.width();
        const unsigned image = line / args.height();
        const unsigned tap = (unsigned)step / Args::TAP_STEPS;
        copy_pixels(ring.stage(), args.left_map(), ring.is_full(),
                    (unsigned)step % Args::TAP_STEPS * LINE_BYTES,
                    (tile.row - line * args.width()) * Args::STRIDE_X - Args::PAD_X,
                    (line - image * args.height()) * Args::STRIDE_Y - Args::PAD_Y, image,
                    tap % Args::TAPS_X * Args::DILATION_X, tap / Args::TAPS_X * Args::DILATION_Y);
    }

    DEVICE void fetch_left(Form<LeftForm::CHUNKS>, const Args &args, Tile tile, int step,
                           const Ring &ring) {
        GemmFetch<Args>::copy_turns(args, tile, step, ring.stage(), 0, Left::TURNS);
        arrive_after_copies(ring.is_full());
    }

    DEVICE void fetch_right(const Args &args, Tile tile, int step, const Ring &ring) {
        constexpr int MAPPED_BYTES = Layout::STAGE_BYTES - (LEFT_IS_MAPPED ? 0 : Left::BYTES);
        if (threadIdx.x == 0) {
            arrive_expecting(ring.is_full(), MAPPED_BYTES);
            copy_box(ring.stage() + Left::BYTES, args.right_map(), ring.is_full(),
                     step * LINE_BYTES, 0, 0, 0, tile.column / (4 * Args::RUN));
        }
    }

    DEVICE void fetch(const Args &args, unsigned block, Ring ring) {
        if (Args::WEIGHTS_COME_FIRST) {
            const Tile tile = tile_of_block<Args::SWEPT_TILES>(args, block);
#pragma unroll 1
            for (int step = 0; step < smaller<int>(STAGES, args.depth_tiles()); step++) {
                fetch_right(args, tile, step, Ring{ring.first, (unsigned)step});
            }
            wait_for_turn();
        }
        if (LEFT_IS_MAPPED && threadIdx.x > 0) {
            return;
        }
#pragma unroll 1
        for (int number = block; number < args.tiles(); number += gridDim.x) {
            const Tile tile = tile_of_block<Args::SWEPT_TILES>(args, number);
#pragma unroll 1
            for (int step = 0; step < args.depth_tiles(); step++, ring.advance()) {
                wait_for_phase(ring.is_empty(), ring.lap - 1);
                if (!Args::WEIGHTS_COME_FIRST || ring.lap > 0 || number != (int)block) {
                    fetch_right(args, tile, step, ring);
                }
                fetch_left(Form<Args::left_form()>(), args, tile, step, ring);
            }
        }
        commit_copies();
        wait_for_copies<0>();
    }

    // A step's products run until the next step's have been started. Returns the barrier of the
    // last stage, which is still being read.
    DEVICE unsigned start_products(const Args &args, typename Layout::Sums sums, WarpPlace place,
                                   Ring &ring) {
        unsigned earlier = 0;
#pragma unroll 1
        for (int step = 0; step < args.depth_tiles(); step++, ring.advance()) {
            wait_for_phase(ring.is_full(), ring.lap);
            if (!LEFT_IS_MAPPED) {
                publish_copies();
            }
            Products::multiply_stage(sums, place, ring.stage());
            wait_for_products<1>();
            arrive_as_warp(earlier, step > 0);
            earlier = ring.is_empty();
        }
        return earlier;
    }

    DEVICE void multiply(const Args &args, unsigned block, Ring ring) {
        const WarpPlace place = Layout::this_place();
        const unsigned group = TAKES_TURNS ? threadIdx.x / FETCHERS - 1 : 0;
        unsigned turns = group - 1; // the first group's first turn is not waited for
        ring.skip(group * args.depth_tiles());
        if (Args::WEIGHTS_COME_FIRST) {
            wait_for_turn();
        }
#pragma unroll 1
        for (int number = block + group * gridDim.x; number < args.tiles();
             number += (1 + TAKES_TURNS) * gridDim.x) {
            const Tile tile = tile_of_block<Args::SWEPT_TILES>(args, number);
            typename Layout::Sums sums;
            typename Gemm::Early early[2 * Layout::STRIPS];
            Gemm::start_rows(args, sums, tile, place, early);
            Products::fence_sums(sums);
            if (TAKES_TURNS) {
                wait_for_phase(ring.has_turn(group), turns++);
            }
            const unsigned last_stage = start_products(args, sums, place, ring);
            if (TAKES_TURNS) {
                arrive_as_warp(ring.has_turn(1 - group));
                ring.skip(args.depth_tiles());
            }
            wait_for_products<0>();
            arrive_as_warp(last_stage);
            Products::fence_sums(sums);
            Gemm::store_rows(args, sums, tile, place, early);
        }
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const Ring ring = {shared_address(shared)};
        if (threadIdx.x == 0) {
            prefetch_map(args.right_map());
            prefetch_left_map(When<LEFT_IS_MAPPED != 0>(), args);
            start_barriers(ring);
        }
        block_barrier();
        if (threadIdx.x < FETCHERS) {
            give_up_registers<FETCHER_REGISTERS>();
            fetch(args, block, ring);
        } else {
            take_registers<(BLOCK_REGISTERS - FETCHER_REGISTERS) / 2>();
            multiply(args, block, ring);
        }
    }
};

template <class Args>
DEVICE void run_persistent_gemm(const Args &args, unsigned block, char *shared) {
    PersistentGemmBody<Args>::run(args, block, shared);
}

#endif

#endif
