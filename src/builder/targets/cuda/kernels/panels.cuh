// How a tile of an operand lies in shared memory: LINES lines, each of CHUNKS chunks of 16 bytes.
//
// Lines are cut into panels at most WIDEST chunks wide, within which the chunks are swizzled. The
// same chunk of any eight consecutive lines then lies in different banks, as ldmatrix needs.
// Padding would do that too, but cp.async is slower when it lands off the alignment of its source.
#ifndef THIMBLE_PANELS_CUH
#define THIMBLE_PANELS_CUH

#include "chunks.cuh"

template <int THREADS, int LINES, int CHUNKS, bool IS_READ_DOWN = false, int WIDEST = 8>
struct Panels {
    enum : int {
        PANEL_CHUNKS = CHUNKS % WIDEST == 0 ? WIDEST : CHUNKS & -CHUNKS,
        LINE_BYTES = PANEL_CHUNKS * 16,
        PANEL_BYTES = LINES * LINE_BYTES,
        BYTES = LINES * CHUNKS * 16
    };

    // Eight lines further on, a chunk is always 8 * LINE_BYTES further on.
    DEVICE unsigned place(unsigned line, unsigned chunk) {
        const unsigned swizzle = line / (8 / PANEL_CHUNKS) % PANEL_CHUNKS;
        return chunk / PANEL_CHUNKS * PANEL_BYTES + line * LINE_BYTES +
               (chunk % PANEL_CHUNKS ^ swizzle) * 16;
    }

    // What this lane gives ldmatrix for 16 lines by two chunks. Going down, the matrices come as a
    // left operand needs them, or a transposed right one. Going along, they are two right operands.
    DEVICE unsigned going_down(unsigned first_line, unsigned first_chunk) {
        const unsigned lane = threadIdx.x % 32;
        return first_line * LINE_BYTES + place(lane % 16, first_chunk + lane / 16);
    }
    DEVICE unsigned going_along(unsigned first_line, unsigned first_chunk) {
        const unsigned lane = threadIdx.x % 32;
        return first_line * LINE_BYTES +
               place(lane / 16 * 8 + lane % 8, first_chunk + lane / 8 % 2);
    }

    enum : int {
        // The block fetches a tile in turns, each thread one chunk in each. Neighbouring threads
        // take neighbouring chunks of a line, or with IS_READ_DOWN neighbouring lines.
        TURNS = (LINES * CHUNKS + THREADS - 1) / THREADS,
        RUN_LENGTH = IS_READ_DOWN ? LINES : CHUNKS,
        RUNS = IS_READ_DOWN ? CHUNKS : LINES,
        IS_REGULAR = THREADS % RUN_LENGTH == 0
    };

    DEVICE int run(int turn) {
        return IS_REGULAR ? turn * (THREADS / RUN_LENGTH) + threadIdx.x / RUN_LENGTH
                          : (turn * THREADS + threadIdx.x) / RUN_LENGTH;
    }
    DEVICE int place_in_run(int turn) {
        return (IS_REGULAR ? threadIdx.x : turn * THREADS + threadIdx.x) % RUN_LENGTH;
    }
    // In the last turn some threads may have none left, and are given the last run's.
    DEVICE bool has_chunk(int turn) {
        return (turn + 1) * THREADS <= LINES * CHUNKS || run(turn) < RUNS;
    }
    DEVICE int nearest_run(int turn) {
        return has_chunk(turn) ? run(turn) : RUNS - 1;
    }
    DEVICE int line(int turn) {
        return IS_READ_DOWN ? place_in_run(turn) : nearest_run(turn);
    }
    DEVICE int chunk(int turn) {
        return IS_READ_DOWN ? nearest_run(turn) : place_in_run(turn);
    }

    DEVICE unsigned place_of_turn(int turn) {
        if (!IS_READ_DOWN && IS_REGULAR && THREADS / CHUNKS % 8 == 0) {
            return place(run(0), chunk(0)) + turn * (THREADS / CHUNKS) * LINE_BYTES;
        }
        return place(line(turn), chunk(turn));
    }

    template <bool IS_REREAD = false, class Source>
    DEVICE void fetch(unsigned tile, int turn, Source source, bool is_wanted = true) {
        copy_chunk<IS_REREAD>(tile + place_of_turn(turn), source, is_wanted && has_chunk(turn));
    }

    DEVICE void widen(unsigned tile) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            if (has_chunk(turn)) {
                widen_in_place(tile + place_of_turn(turn));
            }
        }
    }

    DEVICE void put(unsigned tile, int turn, uint4 words) {
        if (has_chunk(turn)) {
            shared_chunk(tile + place_of_turn(turn)) = words;
        }
    }
};

#endif
