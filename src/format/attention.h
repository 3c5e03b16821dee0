// What the builder and the kernels for attention agree on.
#ifndef THIMBLE_FORMAT_ATTENTION_H
#define THIMBLE_FORMAT_ATTENTION_H

// The rows of a softmax that give zeros in place of NaN.
typedef enum ZeroedRows {
    ZEROES_NO_ROWS,
    ZEROES_HIDDEN_ROWS, // those whose scores are all minus infinity
    ZEROES_NAN_ROWS,
    ZEROED_ROWS_COUNT
} ZeroedRows;

enum {
    WIDEST_HEAD = 256,
    MOST_SHARED_HEADS = 64
};

#endif
