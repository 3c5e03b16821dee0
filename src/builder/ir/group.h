// A group: nodes that a target may run as one kernel. It stands in the graph as one node, so
// nothing else sees the tensors between its members, and they need no address.
#ifndef THIMBLE_BUILDER_IR_GROUP_H
#define THIMBLE_BUILDER_IR_GROUP_H

#include "builder/ir/graph.h"

typedef enum GroupKind {
    GROUP_ATTENTION,  // see attention.h
    GROUP_PROJECTION, // see projection.h
    GROUP_EXCITATION, // a pooling to a vector for each image, and two layers on that
    GROUP_CONV_CHAIN  // see conv_chain.h
} GroupKind;

enum {
    EXCITATION_MEMBERS = 3
};

typedef struct Group {
    GroupKind kind;
    NodeList members; // in running order; only the last has outputs that are read outside
    // The axes on which the group takes windows. Of attention they are also, in order, the first
    // axes of each earlier member, so a window of the result needs just that window of each inner
    // tensor.
    uint32_t row_axes;
    bool owns_queries; // of attention: they are one tensor, which no other node reads
    ExprList reads;    // of outer tensors, over the domain of the group's node
} Group;

// The node that stands for them. Its domain is the last member's, and then one more reduced axis
// for each that an earlier member reduces.
Node *group_node(GroupKind kind, NodeList members, uint32_t row_axes);
// A member as it runs: in the node's repeat, and on its window.
Node group_member(const Node *node, int index);
// The tensor that a member other than the last computes.
Tensor *group_inner_tensor(const Node *node, int index);

#endif
