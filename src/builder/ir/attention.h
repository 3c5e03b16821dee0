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
#include "format/attention.h"

// Attention whose weights are a softmax, which a kernel can compute as it meets the keys.
typedef struct SoftmaxAttention {
    Node scores; // its value is all that the softmax is of
    Node mix;
    bool has_weights_on_right;
    ZeroedRows zeroed_rows;
    const Expr *sink; // one more score of each row, which has no value; or NULL
} SoftmaxAttention;

// Returns false if the group is anything else.
bool as_softmax_attention(const Node *node, SoftmaxAttention *attention);

// The scores' domain ends with the queries, the keys and the depth.
static inline int attention_query_axis(const SoftmaxAttention *attention) {
    return attention->scores.axis_count - 3;
}

static inline const Expr *attention_values(const SoftmaxAttention *attention) {
    return attention->has_weights_on_right ? attention->mix.left : attention->mix.right;
}

// Each `count` neighbours along a batch axis have the same keys and values.
typedef struct SharedHeads {
    int axis;
    int count; // 1 if there is no such axis
} SharedHeads;

SharedHeads find_shared_heads(const SoftmaxAttention *attention);

enum {
    // The scores' scale may move between the operands and the sum if it is this near to 1.
    LARGEST_MOVED_SCALE = 256
};

#endif
