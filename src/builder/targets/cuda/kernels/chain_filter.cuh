// The depthwise convolution of conv_chain.cu, from a slice of the patch to one of the filtered
// tile.
//
// The tile is cut into strips of STRIP results, one above another. They are as far apart as the
// taps, so that each input in a register serves several of them.
//
// Args has STRIP, FILTERS_BY_MMA, filter_weights(), biases(), finish_filter and check_filter.
#ifndef THIMBLE_CHAIN_FILTER_CUH
#define THIMBLE_CHAIN_FILTER_CUH

#include "chain_block.cuh"

template <class Args> struct ChainFilter {
    typedef ChainBlock<Args> Block;
    enum : int {
        SLICE = Args::SLICE,
        STRIP = Args::STRIP,
        DOWN = Args::TILE_H / STRIP,
        // Eight strips of one row are in different banks, so mma pads the rows if that is free.
        PADDED_W = (Args::TILE_W + 7) / 8 * 8,
        PADS =
            Args::FILTERS_BY_MMA && (DOWN * PADDED_W + 15) / 16 == (DOWN * Args::TILE_W + 15) / 16,
        ACROSS = PADS ? PADDED_W : Args::TILE_W,
        STRIPS = DOWN * ACROSS,
        SPACING = Args::STRIDE_Y == 1 ? Args::DILATION_Y : 1,
        STRIP_INPUTS =
            (STRIP - 1) * Args::STRIDE_Y + (Args::TAPS_Y - 1) * Args::DILATION_Y / SPACING + 1,
        INPUT_BYTES = SPACING * Block::PATCH_ROW_BYTES, // from one of those to the next
        WEIGHT_CHUNKS = Args::TAPS_Y * Args::TAPS_X * Block::SLICE_CHUNKS
    };

    float largest = 0;

    DEVICE void fetch_weights(const Args &args, Block block, int slice) {
        block.template fetch_weights<WEIGHT_CHUNKS>(Args::FILTERS_AT, args.filter_weights(), slice);
        block.template fetch_weights<Block::BIAS_CHUNKS>(Args::BIASES_AT, args.biases(), slice);
    }

    DEVICE const ShortFloat *weights_of(Block block, int slice) {
        return (const ShortFloat *)(block.shared +
                                    block.place_of(Args::FILTERS_AT, WEIGHT_CHUNKS * 16, slice));
    }

    DEVICE unsigned top_of(unsigned strip) {
        return strip / ACROSS / SPACING * SPACING * STRIP + strip / ACROSS % SPACING;
    }

    DEVICE unsigned inputs_of(unsigned strip) {
        return top_of(strip) * Args::STRIDE_Y * Block::PATCH_ROW_BYTES +
               smaller<unsigned>(strip % ACROSS, Args::TILE_W - 1) * Args::PIXEL_BYTES;
    }

    // Which of a strip's results takes that input at that row of taps; -1 for none.
    DEVICE constexpr int result_of(int input, int tap) {
        const int start = input - tap * Args::DILATION_Y / SPACING;
        const bool is_one = start >= 0 && start % Args::STRIDE_Y == 0;
        return is_one && start / Args::STRIDE_Y < STRIP ? start / Args::STRIDE_Y : -1;
    }

    // The sums are for `channel` of the slice and its neighbours.
    METHOD void finish(const Args &args, Block block, int slice, unsigned strip, int result,
                       unsigned channel, const float *sums) {
        const unsigned x = strip % ACROSS;
        const Spot spot = block.in_tile(top_of(strip) + result * SPACING, x);
        char *top = block.shared + Args::FILTERED_AT + channel * 2 +
                    (top_of(strip) * Args::TILE_W + x) * Block::FILTERED_LINE;
        if (Block::result_exists(args, spot)) {
            args.finish_filter(
                spot, (slice * SLICE + channel) / (Args::FILTERS_BY_MMA ? 2 : 4), sums,
                (ShortFloat *)(top + result * SPACING * Args::TILE_W * Block::FILTERED_LINE),
                largest);
        }
    }

    // ---- With plain arithmetic, a thread has four channels of a strip. ----

    DEVICE void add_column(float (*sums)[4], const char *inputs, const ShortFloat *column) {
        uint2 weights[Args::TAPS_Y];
#pragma unroll
        for (int tap = 0; tap < Args::TAPS_Y; tap++) {
            weights[tap] = *(const uint2 *)(column + tap * Args::TAPS_X * SLICE);
        }
#pragma unroll
        for (int y = 0; y < STRIP_INPUTS; y++) {
            const uint2 input = *(const uint2 *)(inputs + y * INPUT_BYTES);
#pragma unroll
            for (int i = 0; i < 4 * Args::TAPS_Y; i++) {
                if (result_of(y, i / 4) >= 0) {
                    sums[result_of(y, i / 4)][i % 4] +=
                        short_float_in(input, i % 4) * short_float_in(weights[i / 4], i % 4);
                }
            }
        }
    }

    METHOD void run(When<false> /*by mma*/, const Args &args, Block block, int slice, int patch) {
#pragma unroll 1
        for (unsigned item = threadIdx.x; item < STRIPS * (SLICE / 4); item += Args::THREADS) {
            const unsigned channel = item % (SLICE / 4) * 4;
            const unsigned strip = item / (SLICE / 4);
            const char *inputs = block.shared + patch + inputs_of(strip) + channel * 2;
            const uint4 biases = *(const uint4 *)(block.biases(slice) + channel);
            float sums[STRIP][4];
#pragma unroll
            for (int i = 0; i < STRIP * 4; i++) {
                sums[i / 4][i % 4] = float_in(biases, i % 4);
            }
#pragma unroll(Args::TAPS_X <= 3 ? 3 : 1)
            for (int tap = 0; tap < Args::TAPS_X; tap++) {
                add_column(sums, inputs + Block::place_in_patch(0, tap * Args::DILATION_X),
                           weights_of(block, slice) + tap * SLICE + channel);
            }
#pragma unroll
            for (int i = 0; i < STRIP; i++) {
                finish(args, block, slice, strip, i, channel, sums[i]);
            }
        }
    }

#if __CUDA_ARCH__ >= 750
    // ---- On tensor cores a warp has 8 channels of 16 strips, and a tap's weights are a diagonal
    // matrix. Seven products in eight are with 0, but the inputs need no converting. ----

    DEVICE unsigned diagonal(const ShortFloat *weights) {
        const unsigned column = MmaLanes::row();
        const unsigned mask = column / 2 == MmaLanes::pair() ? 0xffffU << column % 2 * 16 : 0;
        return *(const unsigned *)(weights + 2 * MmaLanes::pair()) & mask;
    }

    // One instruction loads two columns of taps; or of an odd one out, two rows.
    template <int COLUMNS>
    DEVICE void add_columns(float (*sums)[4], unsigned inputs, const ShortFloat *all, int first) {
        const unsigned upper = threadIdx.x % 32 / 16;
        const unsigned left = Block::place_in_patch(0, first * Args::DILATION_X);
        const unsigned right = Block::place_in_patch(0, (first + 1) * Args::DILATION_X);
        unsigned weights[Args::TAPS_Y][2];
#pragma unroll
        for (int i = 0; i < Args::TAPS_Y * COLUMNS; i++) {
            weights[i / COLUMNS][i % COLUMNS] =
                diagonal(all + (i / COLUMNS * Args::TAPS_X + first + i % COLUMNS) * SLICE);
        }
        unsigned words[4];
#pragma unroll
        for (int y = 0; y < STRIP_INPUTS; y++) {
            if (COLUMNS == 2) {
                load_matrices(words, inputs + (upper ? right : left) + y * INPUT_BYTES);
            } else if (y % 2 == 0) {
                const unsigned below = y + 1 < STRIP_INPUTS ? upper * INPUT_BYTES : 0;
                load_matrices(words, inputs + left + below + y * INPUT_BYTES);
            }
#pragma unroll
            for (int tap = 0; tap < Args::TAPS_Y; tap++) {
                if (result_of(y, tap) >= 0 && COLUMNS == 2) {
                    multiply_matrices(sums[result_of(y, tap)], words, weights[tap]);
                } else if (result_of(y, tap) >= 0) {
                    multiply_shallow_matrices(sums[result_of(y, tap)], words + y % 2 * 2,
                                              weights[tap][0]);
                }
            }
        }
    }

    // The zeros make NaN of an infinity in another channel. That is rare, so this may be slow.
    METHOD void filter_again(const Args &args, Block block, int slice, int patch, unsigned strip,
                             unsigned channel) {
        const char *inputs = block.shared + patch + inputs_of(strip) + channel * 2;
#pragma unroll 1
        for (int i = 0; i < STRIP; i++) {
            float sums[] = {block.biases(slice)[channel], block.biases(slice)[channel + 1]};
#pragma unroll 1
            for (unsigned tap = 0; tap < Args::TAPS_Y * Args::TAPS_X; tap++) {
                const unsigned y =
                    i * SPACING * Args::STRIDE_Y + tap / Args::TAPS_X * Args::DILATION_Y;
                const unsigned x = tap % Args::TAPS_X * Args::DILATION_X;
                const unsigned input = *(const unsigned *)(inputs + Block::place_in_patch(y, x));
                const unsigned weight =
                    *(const unsigned *)(weights_of(block, slice) + tap * SLICE + channel);
                sums[0] += short_float_in(input, 0) * short_float_in(weight, 0);
                sums[1] += short_float_in(input, 1) * short_float_in(weight, 1);
            }
            finish(args, block, slice, strip, i, channel, sums);
        }
    }

    METHOD void run(When<true>, const Args &args, Block block, int slice, int patch) {
        constexpr int GROUPS = (STRIPS + 15) / 16;
#pragma unroll 1
        for (unsigned item = threadIdx.x / 32; item < GROUPS * Block::SLICE_CHUNKS;
             item += Block::WARPS) {
            // Where it can, a warp keeps its strips, and so their addresses.
            const unsigned first = (Block::WARPS % GROUPS ? item : threadIdx.x / 32) % GROUPS * 16;
            const unsigned chunk = item / GROUPS;
            const unsigned channel = chunk * 8 + 2 * MmaLanes::pair();
            const unsigned inputs =
                block.address(patch) + chunk * 16 +
                inputs_of(smaller<unsigned>(first + threadIdx.x % 16, STRIPS - 1));
            const ShortFloat *weights = weights_of(block, slice) + chunk * 8;
            const float2 bias = *(const float2 *)(block.biases(slice) + channel);
            float sums[STRIP][4];
#pragma unroll
            for (int i = 0; i < STRIP * 4; i++) {
                sums[i / 4][i % 4] = i % 2 ? bias.y : bias.x;
            }
#pragma unroll
            for (int tap = 0; tap + 1 < Args::TAPS_X; tap += 2) {
                add_columns<2>(sums, inputs, weights, tap);
            }
            if (Args::TAPS_X % 2 == 1) {
                add_columns<1>(sums, inputs, weights, Args::TAPS_X - 1);
            }
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const unsigned strip = first + half * 8 + MmaLanes::row();
                if ((STRIPS % 16 != 0 && strip >= STRIPS) || strip % ACROSS >= Args::TILE_W) {
                    continue;
                }
                float zero_if_finite = 0;
#pragma unroll
                for (int i = 0; i < STRIP; i++) {
                    finish(args, block, slice, strip, i, channel, sums[i] + 2 * half);
                    zero_if_finite += sums[i][2 * half] * 0;
                }
                if (zero_if_finite != 0) {
                    filter_again(args, block, slice, patch, strip, channel);
                }
            }
        }
    }
#endif
};

#endif
