// The two ways in which conv_chain.cu gets a slice of the patch that it filters.
//
// Args has IS_GATHERED, which says that the input's chunks are computed, and
//   Chunk input_chunk(Spot spot, int chunk), or void gather_chunk(Spot, int chunk, float *lanes)
#ifndef THIMBLE_CHAIN_PATCH_CUH
#define THIMBLE_CHAIN_PATCH_CUH

#include "chain_block.cuh"

template <class Args>
DEVICE void fetch_input(When<true> /*gathered*/, const Args &args, Spot spot, int chunk,
                        char *place) {
    float lanes[8];
    args.gather_chunk(spot, chunk, lanes);
    write_at((ShortFloat *)place, lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5],
             lanes[6], lanes[7]);
}

template <class Args>
DEVICE void fetch_input(When<false>, const Args &args, Spot spot, int chunk, char *place) {
    copy_chunk<false>(shared_address(place), args.input_chunk(spot, chunk));
}

template <class Args> struct FetchedPatch {
    typedef ChainBlock<Args> Block;

    DEVICE int place_of(Block block, int slice) {
        return block.place_of(Args::PATCH_AT, Block::PATCH_BYTES, slice);
    }

    DEVICE void fetch_slice(const Args &args, Block block, int slice) {
        char *patch = block.shared + place_of(block, slice);
        Block::template for_chunks<Block::PATCH_H * Block::PATCH_W, Block::SLICE_CHUNKS>(
            [&](unsigned pixel, unsigned chunk) {
                const unsigned y = pixel / Block::PATCH_W;
                const unsigned x = pixel % Block::PATCH_W;
                fetch_input(When<Args::IS_GATHERED>(), args, block.in_patch(y, x),
                            slice * Block::SLICE_CHUNKS + chunk,
                            patch + Block::place_in_patch(y, x) + chunk * 16);
            });
    }

    DEVICE void fetch_weights(const Args &, Block, int) {
    }
    DEVICE void start(const Args &, Block) {
    }
    DEVICE void fill(const Args &, Block, int) {
    }
    DEVICE void finish(const Args &) {
    }
};

// Only the part that is inside is computed, and the rest stays 0. Args also has:
//   bool is_inside(Spot spot)     it is no padding, and is within the reach of some result
//   int first_inside_row(), int first_inside_pixel()
//   INSIDE_H, INSIDE_W            the most of a patch that is inside
//   HAS_TAPS                      a row of the expansion's input comes from several pixels
//   EXPAND_STRIPS, EXPAND_WARPS_N, expand_weights(), finish_expand, check_expand
template <class Args> struct ExpandedPatch {
    typedef ChainBlock<Args> Block;
    enum : int {
        CHUNKS = Args::INPUT_CHUNKS,
        ROWS = Args::INSIDE_H * Args::INSIDE_W,
        ALL_STRIPS = (ROWS + 15) / 16,
        STRIPS = Args::EXPAND_STRIPS,
        WARPS_M = Block::WARPS / Args::EXPAND_WARPS_N,
        ROUNDS = (ALL_STRIPS + WARPS_M * STRIPS - 1) / (WARPS_M * STRIPS),
        SPAN = Args::SLICE / Args::EXPAND_WARPS_N,
        WEIGHT_CHUNKS = Args::SLICE * CHUNKS
    };
    typedef SharedProduct<STRIPS, SPAN, CHUNKS> Product;

    Product product;
    int top;
    int left;
    int places[ROUNDS][2 * STRIPS]; // in the patch, of this thread's rows; -1 for none
    float largest;

    DEVICE int place_of(Block, int) {
        return Args::PATCH_AT;
    }
    DEVICE int first_strip(int round) {
        return (round * WARPS_M + threadIdx.x / 32 % WARPS_M) * STRIPS;
    }
    DEVICE int first_column() {
        return threadIdx.x / 32 / WARPS_M % Args::EXPAND_WARPS_N * SPAN;
    }
    DEVICE unsigned own_column() {
        return first_column() + 2 * ProductLanes::pair();
    }
    DEVICE unsigned own_row(int round, int i) {
        return first_strip(round) * 16 + i * 8 + ProductLanes::row();
    }
    // With a stride of 2 the even pixels come first, so that neighbours write to different banks.
    METHOD Spot spot_of(Block block, unsigned row) const {
        constexpr unsigned EVENS = (Args::INSIDE_W + 1) / 2;
        const unsigned along = row % Args::INSIDE_W;
        const unsigned sorted = along < EVENS ? 2 * along : 2 * (along - EVENS) + 1;
        return block.in_patch(top + row / Args::INSIDE_W,
                              left + (Args::STRIDE_X == 2 ? sorted : along));
    }

    DEVICE void fetch_slice(const Args &, Block, int) {
    }

    DEVICE void fetch_weights(const Args &args, Block block, int slice) {
        block.template fetch_weights<WEIGHT_CHUNKS>(Args::EXPAND_AT, args.expand_weights(), slice);
    }

    // With a thread for a whole row, the compiler knows each lane's tap.
    METHOD void fetch_rows(const Args &args, Block block) const {
        constexpr int TOGETHER = Args::HAS_TAPS ? CHUNKS : 1;
        Block::template for_chunks<ROWS, CHUNKS / TOGETHER>([&](unsigned row, unsigned first) {
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) {
                fetch_input(When<Args::IS_GATHERED>(), args, spot_of(block, row), first + i,
                            block.shared + row * left_line_bytes(CHUNKS) + (first + i) * 16);
            }
        });
    }

    METHOD void start(const Args &args, Block block) {
        const Spot corner = block.in_patch(0, 0);
        top = smaller(larger(args.first_inside_row() - corner.row, 0),
                      Block::PATCH_H - Args::INSIDE_H);
        left = smaller(larger(args.first_inside_pixel() - corner.pixel, 0),
                       Block::PATCH_W - Args::INSIDE_W);
        largest = 0;
        fetch_rows(args, block);
        if (!args.is_inside(corner) ||
            !args.is_inside(block.in_patch(Block::PATCH_H - 1, Block::PATCH_W - 1))) {
            Block::template for_chunks<Block::PATCH_BYTES / 16, 1>([&](unsigned chunk, unsigned) {
                ((uint4 *)(block.shared + Args::PATCH_AT))[chunk] = make_uint4(0, 0, 0, 0);
            });
        }
#pragma unroll
        for (int i = 0; i < ROUNDS * 2 * STRIPS; i++) {
            const unsigned row = own_row(i / (2 * STRIPS), i % (2 * STRIPS));
            const Spot spot = spot_of(block, row);
            const unsigned place =
                own_column() * 2 +
                Block::place_in_patch(spot.row - corner.row, spot.pixel - corner.pixel);
            places[i / (2 * STRIPS)][i % (2 * STRIPS)] =
                kept(row < ROWS && args.is_inside(spot) ? place : ~0U);
        }
        product.aim(block.address(0), first_strip(0), block.address(0), first_column());
    }

    METHOD void fill_round(const Args &args, Block block, int slice, int round,
                           const float2 *biases) {
        const unsigned column = own_column();
        typename Product::Sums sums;
#pragma unroll
        for (int n = 0; n < SPAN / 8; n++) {
#pragma unroll
            for (int i = 0; i < 4 * STRIPS; i++) {
                sums[i / 4][n][i % 4] = i % 2 ? biases[n].y : biases[n].x;
            }
        }
        product.add(sums, round * WARPS_M * STRIPS * Product::STRIP_BYTES,
                    block.place_of(Args::EXPAND_AT, WEIGHT_CHUNKS * 16, slice));
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            ShortFloat *pixel = (ShortFloat *)(block.shared + Args::PATCH_AT + places[round][i]);
#pragma unroll
            for (int n = 0; n < SPAN / 8; n++) {
                if (places[round][i] >= 0) {
                    args.finish_expand(spot_of(block, own_row(round, i)),
                                       (slice * Args::SLICE + column) / 2 + n * 4,
                                       sums[i / 2][n] + i % 2 * 2, pixel + n * 8, largest);
                }
            }
        }
    }

    METHOD void fill(const Args &args, Block block, int slice) {
        float2 biases[SPAN / 8];
#pragma unroll
        for (int n = 0; n < SPAN / 8; n++) {
            biases[n] = *(const float2 *)(block.biases(slice) + Args::SLICE + own_column() + n * 8);
        }
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            if ((round + 1) * WARPS_M * STRIPS <= ALL_STRIPS || first_strip(round) < ALL_STRIPS) {
                fill_round(args, block, slice, round, biases);
            }
        }
    }

    METHOD void finish(const Args &args) const {
        args.check_expand(largest);
    }
};

#endif
