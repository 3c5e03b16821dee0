// The two ways in which gemm.cu's operands reach shared memory. With COPIES_AHEAD, cp.async brings
// them several steps early. Otherwise they pass through registers, one step early, as codes always
// do.
#ifndef THIMBLE_GEMM_FETCH_CUH
#define THIMBLE_GEMM_FETCH_CUH

#include "codes.cuh"
#include "gemm_layout.cuh"

// Where a step's stage lies, the next one's, and the one that is free to be filled.
struct Stages {
    unsigned full;
    unsigned next;
    unsigned empty;
};

template <class Args> struct GemmFetch {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;

    DEVICE auto left_of_turn(const Args &args, Tile tile, int step, int turn) {
        const int row = tile.row + Layout::row_of_line(Left::line(turn));
        const int depth =
            (tile.rank * args.depth_tiles() + step) * Layout::DEPTH_CHUNKS + Left::chunk(turn);
        return only_if(args.left_chunk(tile.batch, nearest_row(args, row), depth),
                       row_exists(args, row));
    }

    DEVICE auto right_of_turn(const Args &args, Tile tile, int step, int turn) {
        constexpr bool RUNS_ACROSS = Args::RIGHT_RUNS_ACROSS;
        const int slice = tile.rank * args.depth_tiles() + step;
        const int column = RUNS_ACROSS
                               ? tile.column / 8 + Right::chunk(turn)
                               : tile.column + Layout::Rows::column_of_line(Right::line(turn));
        const int depth = RUNS_ACROSS ? slice * Args::TILE_K + Right::line(turn)
                                      : slice * Layout::DEPTH_CHUNKS + Right::chunk(turn);
        const int last = RUNS_ACROSS ? (args.columns() - 1) / 8 : args.columns() - 1;
        const bool exists = Args::COLUMNS_ARE_WHOLE || column <= last;
        return only_if(args.right_chunk(tile.batch, exists ? column : last, depth), exists);
    }

    // One thread's share of a stage.
    typedef decltype(words_of(((const Args *)0)->right_chunk(0, 0, 0))) HeldRight[Right::TURNS];

    DEVICE void read_right(const Args &args, Tile tile, int step, HeldRight &held) {
#pragma unroll
        for (int turn = 0; turn < Right::TURNS; turn++) {
            held[turn] = words_of(right_of_turn(args, tile, step, turn));
        }
    }

    DEVICE void share_right(const HeldRight &held, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Right::TURNS; turn++) {
            Right::put(stage + Left::BYTES, turn, widened(held[turn]));
        }
    }

    // ---- By cp.async ----

    DEVICE void copy_left(const Args &args, Tile tile, int step, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Left::TURNS; turn++) {
            Left::template fetch<Args::LEFT_IS_REREAD>(stage, turn,
                                                       left_of_turn(args, tile, step, turn));
        }
    }

    DEVICE void copy_right(const Args &args, Tile tile, int step, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Right::TURNS; turn++) {
            Right::fetch(stage + Left::BYTES, turn, right_of_turn(args, tile, step, turn));
        }
    }

    template <bool HAS_RIGHT = true>
    DEVICE void copy_stage(const Args &args, Tile tile, int step, unsigned stage) {
        if (step < args.depth_tiles()) {
            copy_left(args, tile, step, stage);
            if (HAS_RIGHT) {
                copy_right(args, tile, step, stage);
            }
        }
        commit_copies();
    }

    // Waits for this thread's share of the oldest stage that is on its way.
    DEVICE void receive_stage(const Args &args, Tile tile, int step, unsigned stage,
                              HeldRight &codes) {
        if (Args::RIGHT_IS_CODES && step < args.depth_tiles()) {
            share_right(codes, stage);
            read_right(args, tile, smaller(step + 1, args.depth_tiles() - 1), codes);
        }
        wait_for_copies<Args::STAGES - 2>();
        if (Args::RIGHT_IS_NARROW && step < args.depth_tiles()) {
            Right::widen(stage + Left::BYTES);
        }
    }

    // ---- Through registers ----

    struct Held {
        uint4 left[Left::TURNS];
        HeldRight right;
    };

    DEVICE void read_stage(const Args &args, Tile tile, int step, Held &held) {
#pragma unroll
        for (int turn = 0; turn < Left::TURNS; turn++) {
            held.left[turn] = words_of(left_of_turn(args, tile, step, turn));
        }
        read_right(args, tile, step, held.right);
    }

    DEVICE void share_stage(const Held &held, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Left::TURNS; turn++) {
            Left::put(stage, turn, held.left[turn]);
        }
        share_right(held.right, stage);
    }
};

#endif
