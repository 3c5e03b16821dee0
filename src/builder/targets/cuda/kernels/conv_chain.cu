// A depthwise convolution, with up to one dense convolution before it (the expansion) and up to two
// pointwise ones after it (the projection and the tail). A block takes TILE_H x TILE_W results
// through all of them, a slice of the depthwise channels at a time:
//
//   input --expand--> patch --filter--> filtered tile --project--> sums in registers
//
// The first three are in shared memory. The expansion is computed for the whole patch under the
// tile, so neighbouring blocks repeat its edges. Without a projection, blocks divide the slices
// too.
//
// Args has what the files of the stages and statistics.cuh list, and:
//   THREADS, TILE_H, TILE_W, int height(), int width(), TILES_FILL_HEIGHT, TILES_FILL_WIDTH
//   TAPS_Y, STRIDE_Y, DILATION_Y, TAPS_X, STRIDE_X, DILATION_X
//   SLICE, SLICES, BLOCK_SLICES   a slice's channels; how many there are, and how many a block has
//   INPUT_CHUNKS, PROJECT_SPAN    0 where there is no expansion, or no projection
//   CHANNELS                      of the result
//   PIXEL_BYTES                   of the patch
//   PATCH_AT and the like         where each part of shared memory begins
// An epilogue whose results go to shared memory is a pair of methods:
//   void finish_NAME(Spot spot, int vector, const float *sums, ShortFloat *place, float &largest)
//   void check_NAME(float largest)   reports an overflow
#ifndef THIMBLE_CONV_CHAIN_CU
#define THIMBLE_CONV_CHAIN_CU

#include "chain_filter.cuh"
#include "chain_outlet.cuh"
#include "chain_patch.cuh"
#include "statistics.cuh"

// A slice is projected or stored while the next one is expanded, which saves a barrier.
template <class Args> DEVICE void run_conv_chain(const Args &args, unsigned number, char *shared) {
    constexpr bool EXPANDS = Args::INPUT_CHUNKS > 0;
    const auto block = ChainBlock<Args>::numbered(args, number, shared);
    Either<EXPANDS, ExpandedPatch<Args>, FetchedPatch<Args>> patch;
    ChainFilter<Args> filter;
    Either<(Args::PROJECT_SPAN > 0), ProjectedSlices<Args>, StoredSlices<Args>> outlet;

    if (!Args::WEIGHTS_COME_FIRST) {
        wait_for_turn();
    }
    patch.fetch_weights(args, block, block.first_slice);
    filter.fetch_weights(args, block, block.first_slice);
    outlet.fetch_weights(args, block, block.first_slice);
    if (Args::WEIGHTS_COME_FIRST) {
        wait_for_turn();
    }
    patch.start(args, block);
    patch.fetch_slice(args, block, block.first_slice);
    outlet.start(args, block);
    commit_copies();
#pragma unroll 1
    for (int turn = 0; turn < Args::BLOCK_SLICES; turn++) {
        const int slice = block.first_slice + turn;
        wait_for_copies<0>();
        block_barrier();
        if (turn + 1 < Args::BLOCK_SLICES) {
            patch.fetch_weights(args, block, slice + 1);
            patch.fetch_slice(args, block, slice + 1);
            filter.fetch_weights(args, block, slice + 1);
        }
        if (turn > 0) {
            outlet.fetch_weights(args, block, slice);
        }
        commit_copies();
        if (turn > 0) {
            outlet.take_slice(args, block, slice - 1);
        }
        patch.fill(args, block, slice);
        if (EXPANDS || turn > 0) {
            block_barrier();
        }
        filter.run(When<Args::FILTERS_BY_MMA>(), args, block, slice, patch.place_of(block, slice));
    }
    patch.finish(args);
    args.check_filter(filter.largest);
    wait_for_copies<0>();
    block_barrier();
    outlet.take_slice(args, block, block.first_slice + Args::BLOCK_SLICES - 1);
    outlet.finish(args, block);
    const int first_channel = block.first_slice * Args::SLICE;
    Statistics<Args>::gather_rectangle(args, block.corner, first_channel,
                                       Args::CHANNELS - first_channel, shared);
}

#endif
