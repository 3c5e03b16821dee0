// A GEMM. A convolution is the same, with left_chunk finding each tap's input. Tiles of both
// operands pass through shared memory ahead of their use. Warps divide a tile in all three
// directions; dividing its depth keeps small products busy.
//
// Args has what tile.cuh, fragments.cuh and statistics.cuh need, and:
//   constexpr Arithmetic arithmetic(), which is static
//   TILE_K, CHUNK_LENGTH        the elements of the depth in a step, and in a chunk
//   int depth_tiles()           a block's steps
//   WARPS_M, WARPS_N, WARPS_K
//   STAGES                      steps in shared memory
//   SWEPT_TILES                 see tile_of_block
//   COPIES_AHEAD                see gemm_fetch.cuh
//   WEIGHTS_COME_FIRST          it asks for them, and then waits for earlier kernels
//   IS_IN_PARTS                 the sums leave through shared memory
//   CHUNKS_ARE_PLAIN            finding one reads no memory, so any line may be asked for. Turns
//                               are then a constant apart, which saves a register for each
//   LEFT_IS_SIGNED              with IS_INT8
//   LEFT_IS_REREAD              the block reads elements again, so they should stay in the L1 cache
//   RIGHT_IS_NARROW             right_chunk returns a NarrowChunk
//   RIGHT_IS_CODES              it returns a CodeChunk
//   RIGHT_RUNS_ACROSS           its chunks lie along a row
//   LEFT_IS_READ_DOWN, RIGHT_IS_READ_DOWN   neighbours in memory belong to different lines
//   left_chunk(int batch, int row, int depth), right_chunk(int batch, int column, int depth)
//       These return a Chunk to be read, or without COPIES_AHEAD perhaps a uint4 that they have
//       computed. The direction in which chunks lie is counted in chunks.
#ifndef THIMBLE_GEMM_CU
#define THIMBLE_GEMM_CU

#include "gemm_fetch.cuh"
#include "gemm_lines.cuh"
#include "gemm_mma.cuh"
#include "gemm_wgmma.cuh"
#include "gemm_wmma.cuh"

template <class Args> struct GemmBody {
    typedef GemmLayout<Args> Layout;
    typedef GemmFetch<Args> Fetch;
    typedef typename Layout::Rows Rows;
    typedef typename Layout::Parts Parts;
    typedef typename Layout::Sums Sums;
    typedef typename Rows::Early Early;
    enum : int {
        STRIPS = Layout::STRIPS,
        STAGE_BYTES = Layout::STAGE_BYTES
    };

    // A thread has two rows in each of its warp's strips.
    DEVICE int own_row(Tile tile, WarpPlace place, int number) {
        return tile.row + place.row + number / 2 * Layout::STRIP_STRIDE + number % 2 * 8 +
               Layout::Lanes::row();
    }

    DEVICE void start_rows(const Args &args, Sums sums, Tile tile, WarpPlace place, Early *early) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            const Spot spot = {tile.batch, nearest_row(args, own_row(tile, place, i)), 0};
            Rows::start_row(args, spot, tile.column + place.column, sums[i / 2], i % 2, early[i]);
        }
    }

    DEVICE void store_rows(const Args &args, Sums sums, Tile tile, WarpPlace place, Early *early) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
            const Spot spot = {tile.batch, own_row(tile, place, i), 0};
            if (row_exists(args, spot.row)) {
                Rows::store_row(args, spot, tile.column + place.column, sums[i / 2], i % 2,
                                early[i]);
            }
        }
    }

    // Loops stay rolled: a short launch spends much of its time waiting for its own code.
    DEVICE void fill_stages(When<true> /*copies ahead*/, const Args &args, Tile tile,
                            unsigned stages) {
        if (Args::WEIGHTS_COME_FIRST) {
#pragma unroll 1
            for (int step = 0; step < smaller<int>(Args::STAGES - 1, args.depth_tiles()); step++) {
                Fetch::copy_turns(args, tile, step, stages + step * STAGE_BYTES, Fetch::LEFT_TURNS,
                                  Fetch::TURNS);
            }
            wait_for_turn();
        }
#pragma unroll 1
        for (int step = 0; step < Args::STAGES - 1; step++) {
            const unsigned stage = stages + step * STAGE_BYTES;
            if (step < args.depth_tiles()) {
                Fetch::copy_turns(args, tile, step, stage, 0,
                                  Args::WEIGHTS_COME_FIRST ? Fetch::LEFT_TURNS : Fetch::TURNS);
            }
            commit_copies();
        }
    }

    DEVICE void run_steps(When<true> /*copies ahead*/, const Args &args, Sums sums, Tile tile,
                          WarpPlace place, unsigned first) {
        typename Fetch::HeldRight codes;
        if (Args::RIGHT_IS_CODES) {
            Fetch::read_right(args, tile, 0, codes);
        }
        Fetch::receive_stage(args, tile, 0, first, codes);
        Multiplier<Args>::run_steps(args, sums, tile, place, {first}, codes);
    }

    DEVICE void fill_stages(When<false>, const Args &, Tile, unsigned) {
    }

    // The next tiles wait in registers while the current ones are multiplied. The first turn only
    // reads.
    DEVICE void run_steps(When<false>, const Args &args, Sums sums, Tile tile, WarpPlace place,
                          unsigned stages) {
#pragma unroll 1
        for (int step = -1; step < args.depth_tiles(); step++) {
            typename Fetch::Held held;
            if (step + 1 < args.depth_tiles()) {
                Fetch::read_stage(args, tile, step + 1, held);
            }
            if (step >= 0) {
                Multiplier<Args>::multiply_stage(sums, place, stages + (step & 1) * STAGE_BYTES);
            }
            if (step + 1 < args.depth_tiles()) {
                Fetch::share_stage(held, stages + (~step & 1) * STAGE_BYTES);
                Fetch::activate_left(When<Args::IS_ACTIVATED>(), args, tile, step + 1,
                                     stages + (~step & 1) * STAGE_BYTES);
                block_barrier();
            }
        }
    }

    DEVICE void share_strip(When<true> /*wmma*/, Accumulator<Args> (*sums)[4], char *shared,
                            WarpPlace place, int row) {
        Multiplier<Args>::share_strip(sums, shared, place.part, row, place.column);
    }

    DEVICE void share_strip(When<false>, Accumulator<Args> (*sums)[4], char *shared,
                            WarpPlace place, int row) {
        Parts::template share<Layout::WARP_N>(sums, shared, place.part, row, place.column);
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const Tile tile = tile_of_block<Args::SWEPT_TILES>(args, block);
        const WarpPlace place = Layout::this_place();
        const unsigned stages = shared_address(shared);

        fill_stages(When<Args::COPIES_AHEAD>(), args, tile, stages);
        Sums sums = {};
        typename Parts::Starts starts;
        Early early[2 * STRIPS];
        if (Args::IS_IN_PARTS) {
            Parts::start(args, tile, starts);
        } else {
            start_rows(args, sums, tile, place, early);
        }
        run_steps(When<Args::COPIES_AHEAD>(), args, sums, tile, place, stages);

        if (!Args::IS_IN_PARTS) {
            store_rows(args, sums, tile, place, early);
            return;
        }
        block_barrier();
#pragma unroll
        for (int m = 0; m < STRIPS; m++) {
            share_strip(When<Args::arithmetic() == Arithmetic::WMMA>(), sums[m], shared, place,
                        place.row + m * Layout::STRIP_STRIDE);
        }
        Parts::store(args, tile, starts, shared);
    }
};

template <class Args> DEVICE void run_gemm(const Args &args, unsigned block, char *shared) {
    GemmBody<Args>::run(args, block, shared);
    gather_statistics(args, tile_of_block<Args::SWEPT_TILES>(args, block), shared);
}

#endif
