// What a block of attention_lines.cu has to do, as both of its kinds of arithmetic see it.
#ifndef THIMBLE_LINES_TASK_CUH
#define THIMBLE_LINES_TASK_CUH

#include "softmax.cuh"

struct LinesTask {
    int tile;
    int batch;
    int first_row;
    int last_row;
    int past; // keys from here on are not in the cache yet
    int split;
    int splits; // that have any keys
    bool has_any_keys;
    KeySpan keys;

    METHOD int row(int index) const {
        return smaller(first_row + index, last_row);
    }

    METHOD bool reads(int key) const {
        return key < keys.end && key < past;
    }

    METHOD bool makes(int key) const {
        return key < keys.end && key >= past;
    }
};

// Minus infinity for a key that is not both the block's and the row's.
template <class Args>
DEVICE float score_within(const Args &args, const LinesTask &task, int row, KeySpan of_row, int key,
                          float sum) {
    const float score = args.score(task.batch, row, smaller(key, task.keys.end - 1), sum);
    return key < task.keys.end && is_within(key, of_row) ? score : -infinity();
}

enum : int {
    PIECE_LANES = 8,
    MOST_NEW_KEYS = 4
};

// What the block computes once, in shared memory.
template <class Args, class Piece> struct StagedLines {
    Piece queries[Args::ROWS][Args::PIECES];
    Piece keys[MOST_NEW_KEYS][Args::PIECES];
    Piece values[MOST_NEW_KEYS][Args::PIECES];
};

// What a warp or a block has found for a row.
template <class Args> struct RowPart {
    float sums[Args::PIECES * PIECE_LANES];
    float greatest;
    float total;
};

#endif
