// The two ways in which gemm.cu's operands reach shared memory. With COPIES_AHEAD, cp.async brings
// them several steps early. Otherwise they pass through registers, one step early.
// Given: COPIES_AHEAD, LEFT_IS_REREAD, left_chunk and right_chunk. These return a Chunk to be read,
// four words that they have computed, or with RIGHT_IS_NARROW a NarrowChunk.
#ifndef THIMBLE_GEMM_FETCH_CUH
#define THIMBLE_GEMM_FETCH_CUH

#include "gemm_layout.cuh"

DEVICE auto left_of_turn(PARAMETERS, Tile tile, int step, int turn) {
    const int row = tile.row + row_of_line(Left::line(turn));
    const int depth = (tile.rank * DEPTH_TILES + step) * DEPTH_CHUNKS + Left::chunk(turn);
    return only_if(left_chunk(ARGUMENTS, tile.batch, nearest_row(ARGUMENTS, row), depth),
                   row_exists(ARGUMENTS, row));
}

DEVICE auto right_of_turn(PARAMETERS, Tile tile, int step, int turn) {
    const int slice = tile.rank * DEPTH_TILES + step;
    const int column = RIGHT_RUNS_ACROSS ? tile.column / 8 + Right::chunk(turn)
                                         : tile.column + column_of_line(Right::line(turn));
    const int depth = RIGHT_RUNS_ACROSS ? slice * TILE_K + Right::line(turn)
                                        : slice * DEPTH_CHUNKS + Right::chunk(turn);
    const int last = RIGHT_RUNS_ACROSS ? (COLUMNS - 1) / 8 : COLUMNS - 1;
    const bool exists = COLUMNS_ARE_WHOLE || column <= last;
    return only_if(right_chunk(ARGUMENTS, tile.batch, exists ? column : last, depth), exists);
}

#if COPIES_AHEAD

DEVICE void copy_stage(PARAMETERS, Tile tile, int step, unsigned stage) {
    if (step < DEPTH_TILES) {
#pragma unroll
        for (int turn = 0; turn < Left::TURNS; turn++) {
            Left::fetch<LEFT_IS_REREAD>(stage, turn, left_of_turn(ARGUMENTS, tile, step, turn));
        }
#pragma unroll
        for (int turn = 0; turn < Right::TURNS; turn++) {
            Right::fetch(stage + Left::BYTES, turn, right_of_turn(ARGUMENTS, tile, step, turn));
        }
    }
    commit_copies();
}

// Waits for this thread's share of the oldest stage that is on its way.
DEVICE void receive_stage(PARAMETERS, int step, unsigned stage) {
    wait_for_copies<STAGES - 2>();
    if (RIGHT_IS_NARROW && step < DEPTH_TILES) {
        Right::widen(stage + Left::BYTES);
    }
}

// Where a step's stage lies, the next one's, and the one that is free to be filled.
struct Stages {
    unsigned full;
    unsigned next;
    unsigned empty;
};

#else

// One thread's share of a stage.
struct Held {
    uint4 left[Left::TURNS];
#if RIGHT_IS_NARROW
    uint2 right[Right::TURNS];
#else
    uint4 right[Right::TURNS];
#endif
};

DEVICE void read_stage(PARAMETERS, Tile tile, int step, Held &held) {
#pragma unroll
    for (int turn = 0; turn < Left::TURNS; turn++) {
        held.left[turn] = words_of(left_of_turn(ARGUMENTS, tile, step, turn));
    }
#pragma unroll
    for (int turn = 0; turn < Right::TURNS; turn++) {
        held.right[turn] = words_of(right_of_turn(ARGUMENTS, tile, step, turn));
    }
}

DEVICE void share_stage(const Held &held, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < Left::TURNS; turn++) {
        Left::put(stage, turn, held.left[turn]);
    }
#pragma unroll
    for (int turn = 0; turn < Right::TURNS; turn++) {
        Right::put(stage + Left::BYTES, turn, widened(held.right[turn]));
    }
}

#endif

#endif
