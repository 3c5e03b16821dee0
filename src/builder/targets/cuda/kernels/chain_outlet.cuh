// The two things that conv_chain.cu does with each slice of the filtered tile.
#ifndef THIMBLE_CHAIN_OUTLET_CUH
#define THIMBLE_CHAIN_OUTLET_CUH

#include "chain_block.cuh"
#include "fragments.cuh"

// Args has a type Stored, which is a vector of the result's elements, CHANNELS, and
//   Stored *result_at(Spot spot, int vector)
template <class Args> struct StoredSlices {
    typedef ChainBlock<Args> Block;
    typedef typename Args::Stored Stored;
    enum : int {
        LANES = sizeof(Stored) / 2,
        VECTORS = Args::SLICE / LANES
    };

    DEVICE void take_slice(const Args &args, Block block, int slice) {
        Block::template for_chunks<Args::TILE_H * Args::TILE_W, VECTORS>([&](unsigned row,
                                                                             unsigned own) {
            const Spot spot = block.in_tile(row / Args::TILE_W, row % Args::TILE_W);
            const int vector = slice * VECTORS + own;
            if (Block::result_exists(args, spot) &&
                (Args::CHANNELS % Args::SLICE == 0 || vector < Args::CHANNELS / LANES)) {
                const char *line = block.shared + Args::FILTERED_AT + row * Block::FILTERED_LINE;
                *args.result_at(spot, vector) = ((const Stored *)line)[own];
            }
        });
    }

    DEVICE void start(const Args &, Block) {
    }
    DEVICE void fetch_weights(const Args &, Block, int) {
    }
    DEVICE void finish(const Args &, Block) {
    }
};

// Args has an epilogue for the last convolution, as fragments.cuh lists it, and:
//   WARPS_N, PROJECT_SPAN, project_weights()    a span is a warp's columns
// With TAIL_SPAN above 0: TAIL_CHUNKS, tail_weights(), finish_project, check_project
template <class Args> struct ProjectedSlices {
    typedef ChainBlock<Args> Block;
    enum : int {
        PIXELS = Args::TILE_H * Args::TILE_W,
        ALL_STRIPS = (PIXELS + 15) / 16,
        WARPS_M = Block::WARPS / Args::WARPS_N,
        STRIPS = (ALL_STRIPS + WARPS_M - 1) / WARPS_M,
        SPAN = Args::PROJECT_SPAN,
        HAS_TAIL = Args::TAIL_SPAN > 0,
        LAST_SPAN = HAS_TAIL ? Args::TAIL_SPAN : Args::PROJECT_SPAN,
        WEIGHT_CHUNKS = Args::WARPS_N * SPAN * Block::SLICE_CHUNKS
    };
    typedef SharedProduct<STRIPS, SPAN, Block::SLICE_CHUNKS> Product;
    typedef Fragments<Args, ProductLanes, LAST_SPAN> Rows;

    Product product;
    typename Product::Sums sums;
    typename Rows::Early early[2 * STRIPS];

    DEVICE int first_strip() {
        return threadIdx.x / 32 % WARPS_M * STRIPS;
    }
    DEVICE int first_column(int span) {
        return threadIdx.x / 32 / WARPS_M % Args::WARPS_N * span;
    }
    DEVICE bool has_strips() {
        return (WARPS_M - 1) * STRIPS < ALL_STRIPS || first_strip() < ALL_STRIPS;
    }
    DEVICE unsigned own_row(int i) {
        return first_strip() * 16 + i * 8 + ProductLanes::row();
    }
    DEVICE Spot own_spot(Block block, int i) {
        return block.in_tile(own_row(i) / Args::TILE_W, own_row(i) % Args::TILE_W);
    }
    DEVICE bool row_exists(const Args &args, Block block, int i) {
        return own_row(i) < PIXELS && Block::result_exists(args, own_spot(block, i));
    }

    METHOD void start_rows(const Args &args, Block block, float (*last)[LAST_SPAN / 8][4]) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            Spot spot = own_spot(block, i);
            spot.row = smaller(spot.row, args.height() - 1);
            spot.pixel = smaller(spot.pixel, args.width() - 1);
            Rows::start_row(args, spot, first_column(LAST_SPAN), last[i / 2], i % 2, early[i]);
        }
    }

    METHOD void store_rows(const Args &args, Block block, float (*last)[LAST_SPAN / 8][4]) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            if (row_exists(args, block, i)) {
                Rows::store_row(args, own_spot(block, i), first_column(LAST_SPAN), last[i / 2],
                                i % 2, early[i]);
            }
        }
    }

    METHOD void start(When<false> /*tail*/, const Args &args, Block block) {
        start_rows(args, block, sums);
    }

    METHOD void finish(When<false>, const Args &args, Block block) {
        store_rows(args, block, sums);
    }

    METHOD void start(When<true>, const Args &args, Block block) {
        block.template fetch_weights<Args::WARPS_N * LAST_SPAN * Args::TAIL_CHUNKS>(
            Args::TAIL_AT, args.tail_weights(), 0);
#pragma unroll
        for (int i = 0; i < STRIPS * SPAN / 2; i++) {
            sums[i / (SPAN / 2)][i % (SPAN / 2) / 4][i % 4] = 0;
        }
    }

    // In shared memory the projection takes the place of the input and the patch.
    METHOD void finish(When<true>, const Args &args, Block block) {
        typedef SharedProduct<STRIPS, LAST_SPAN, Args::TAIL_CHUNKS> Tail;
        typename Tail::Sums last;
        start_rows(args, block, last);
        float largest = 0;
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            char *line = block.shared + own_row(i) * left_line_bytes(Args::TAIL_CHUNKS);
#pragma unroll
            for (int n = 0; n < SPAN / 8; n++) {
                const unsigned column = first_column(SPAN) + n * 8 + 2 * ProductLanes::pair();
                if (row_exists(args, block, i) && column < Args::TAIL_CHUNKS * 8) {
                    args.finish_project(own_spot(block, i), column / 2, sums[i / 2][n] + i % 2 * 2,
                                        (ShortFloat *)line + column, largest);
                }
            }
        }
        args.check_project(largest);
        block_barrier();
        if (has_strips()) {
            Tail tail;
            tail.aim(block.address(0), first_strip(), block.address(0), first_column(LAST_SPAN));
            tail.add(last, 0, Args::TAIL_AT);
        }
        store_rows(args, block, last);
    }

    METHOD void start(const Args &args, Block block) {
        product.aim(block.address(0), first_strip(), block.address(0), first_column(SPAN));
        start(When<HAS_TAIL>(), args, block);
    }

    DEVICE void fetch_weights(const Args &args, Block block, int slice) {
        block.template fetch_weights<WEIGHT_CHUNKS>(Args::PROJECT_AT, args.project_weights(),
                                                    slice);
    }

    METHOD void take_slice(const Args &, Block block, int slice) {
        if (has_strips()) {
            product.add(sums, Args::FILTERED_AT,
                        block.place_of(Args::PROJECT_AT, WEIGHT_CHUNKS * 16, slice));
        }
    }

    METHOD void finish(const Args &args, Block block) {
        finish(When<HAS_TAIL>(), args, block);
    }
};

#endif
