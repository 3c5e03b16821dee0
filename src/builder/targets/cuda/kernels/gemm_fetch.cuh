// The two ways in which gemm.cu's operands reach shared memory. With COPIES_AHEAD, cp.async brings
// them several steps early. Otherwise they pass through registers, one step early, as codes always
// do.
#ifndef THIMBLE_GEMM_FETCH_CUH
#define THIMBLE_GEMM_FETCH_CUH

#include "activation.cuh"
#include "codes.cuh"
#include "gemm_layout.cuh"

template <class Args> struct GemmFetch {
    typedef GemmLayout<Args> Layout;
    typedef typename Layout::Left Left;
    typedef typename Layout::Right Right;

    DEVICE auto left_of_turn(const Args &args, Tile tile, int step, int turn) {
        const int row = tile.row + Layout::row_of_line(Left::line(turn));
        const int depth =
            (tile.rank * args.depth_tiles() + step) * Layout::DEPTH_CHUNKS + Left::chunk(turn);
        const int asked = Args::CHUNKS_ARE_PLAIN ? row : nearest_row(args, row);
        return only_if(args.left_chunk(tile.batch, asked, depth), row_exists(args, row));
    }

    // Applies the activation to this thread's share of a step, which lies in that stage.
    DEVICE void activate_left(When<true>, const Args &args, Tile tile, int step, unsigned stage) {
        // The coefficients of a batch of turns are read together.
        constexpr int BATCH = Args::COEFFICIENTS <= 8 ? 4 : Args::COEFFICIENTS <= 16 ? 2 : 1;
        const int depth = (tile.rank * args.depth_tiles() + step) * Layout::DEPTH_CHUNKS;
#pragma unroll 1
        for (int first = 0; first < Left::TURNS; first += BATCH) {
            Activation<Args> activations[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const int turn = smaller<int>(first + i, Left::TURNS - 1);
                const int row = nearest_row(args, tile.row + Layout::row_of_line(Left::line(turn)));
                activations[i].prepare(args, row, depth + Left::chunk(turn));
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const int turn = first + i;
                if (turn < Left::TURNS && Left::has_chunk(turn) &&
                    left_of_turn(args, tile, step, turn).bytes > 0) {
                    uint4 &words = shared_chunk(stage + Left::place_of_turn(turn));
                    words = activations[i].of(args, words, true);
                }
            }
        }
    }

    DEVICE void activate_left(When<false>, const Args &, Tile, int, unsigned) {
    }

    // The shuffle only moves bits, so where a turn has bits of its own it adds a constant.
    DEVICE int column_of_turn(int turn) {
        constexpr int LINES = Layout::FETCHERS / Layout::DEPTH_CHUNKS;
        const bool has_own_bits = !Args::RIGHT_IS_READ_DOWN && Right::IS_REGULAR &&
                                  (LINES & (LINES - 1)) == 0 && Args::TILE_N % LINES == 0;
        return has_own_bits ? Layout::Rows::column_of_line(Right::line(0)) +
                                  Layout::Rows::column_of_line(turn * LINES)
                            : Layout::Rows::column_of_line(Right::line(turn));
    }

    DEVICE auto right_of_turn(const Args &args, Tile tile, int step, int turn) {
        constexpr bool RUNS_ACROSS = Args::RIGHT_RUNS_ACROSS;
        const int slice = tile.rank * args.depth_tiles() + step;
        const int column =
            RUNS_ACROSS ? tile.column / 8 + Right::chunk(turn) : tile.column + column_of_turn(turn);
        const int depth = RUNS_ACROSS ? slice * Args::TILE_K + Right::line(turn)
                                      : slice * Layout::DEPTH_CHUNKS + Right::chunk(turn);
        const int last = RUNS_ACROSS ? (args.columns() - 1) / 8 : args.columns() - 1;
        const bool exists = Args::COLUMNS_ARE_WHOLE || column <= last;
        return only_if(
            args.right_chunk(tile.batch, exists || Args::CHUNKS_ARE_PLAIN ? column : last, depth),
            exists);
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

    // Where a step's stage lies, the next one's, and the one that is free to be filled.
    struct Ring {
        unsigned first;
        unsigned full = first;
        unsigned next = first + Layout::STAGE_BYTES;
        unsigned empty = first + (Args::STAGES - 1) * Layout::STAGE_BYTES;

        METHOD void turn() {
            empty = full;
            full = next;
            next += Layout::STAGE_BYTES;
            next = next == first + Args::STAGES * Layout::STAGE_BYTES ? first : next;
        }
    };

    // A thread's share of a stage: the left operand's turns, and then the right one's.
    enum : int {
        LEFT_TURNS = Left::TURNS,
        TURNS = Left::TURNS + Right::TURNS
    };

    DEVICE void copy_turns(const Args &args, Tile tile, int step, unsigned stage, int first,
                           int end, bool is_wanted = true) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) { // only fixed bounds are sure to be unrolled
            if (turn < first || turn >= end) {
                continue;
            }
            if (turn < LEFT_TURNS) {
                Left::template fetch<Args::LEFT_IS_REREAD>(
                    stage, turn, left_of_turn(args, tile, step, turn), is_wanted);
            } else {
                Right::fetch(stage + Left::BYTES, turn - LEFT_TURNS,
                             right_of_turn(args, tile, step, turn - LEFT_TURNS), is_wanted);
            }
        }
    }

    // During a step, asks for one of the PORTIONS of the furthest that has room.
    template <int PORTIONS = 1>
    DEVICE void copy_ahead(const Args &args, Tile tile, int step, const Ring &ring,
                           int portion = 0) {
        const int furthest = step + Args::STAGES - 1;
        if (args.depth_tiles() >= Args::STAGES) {
            copy_turns(args, tile, smaller(furthest, args.depth_tiles() - 1), ring.empty,
                       TURNS * portion / PORTIONS, TURNS * (portion + 1) / PORTIONS,
                       furthest < args.depth_tiles());
        }
        if (portion + 1 == PORTIONS) {
            commit_copies();
        }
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
        if (step < args.depth_tiles()) {
            activate_left(When<Args::IS_ACTIVATED>(), args, tile, step, stage);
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
