// What a group of the kind GROUP_ATTENTION computes. Its members are:
//
//     scores   a matmul of queries and keys, with any mask or bias in its epilogue
//     weights  a map over the scores' shape, which may reduce along the keys; or none
//     mix      a matmul of the weights, on either side, and the values
//
// Scores and weights have the mix's batch axes, then the queries, then the keys.
#ifndef THIMBLE_BUILDER_IR_ATTENTION_H
#define THIMBLE_BUILDER_IR_ATTENTION_H

#include "builder/ir/graph.h"

// The rows of a softmax that give zeros in place of NaN.
typedef enum ZeroedRows {
    ZEROES_NO_ROWS,
    ZEROES_HIDDEN_ROWS, // those whose scores are all minus infinity
    ZEROES_NAN_ROWS
} ZeroedRows;

// Attention whose weights are a softmax, which a kernel can compute as it meets the keys.
typedef struct SoftmaxAttention {
    Node scores; // its value is all that the softmax is of
    Node mix;
    bool has_weights_on_right;
    ZeroedRows zeroed_rows;
} SoftmaxAttention;

// Returns false if the group is anything else.
bool as_softmax_attention(const Node *node, SoftmaxAttention *attention);

enum {
    // The scores' scale may move between the operands and the sum if it is this near to 1.
    LARGEST_MOVED_SCALE = 256
};

#endif
