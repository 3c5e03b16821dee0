// Branches: repeats of 0 or 1 rounds, and the maps that merge their results.
//
// A branch can be opened again, so its nodes need not be consecutive. What it computes is read
// outside it only by loads that its condition guards. So a merge is a view like any other, and
// fusion and FP16 see through it.
#ifndef THIMBLE_BUILDER_IR_BRANCHES_H
#define THIMBLE_BUILDER_IR_BRANCHES_H

#include "builder/ir/graph.h"

// Nodes added until graph_close_repeat run only if `condition`, a size, is 1.
void graph_open_branch(Graph *graph, const Expr *condition);
// What `x` comes to in a repeat, given the conditions of the branches around that.
const Expr *expr_inside(const Expr *x, const Repeat *repeat);

// The repeat itself if it is a loop, or else the nearest around it; NULL if there is none.
const Repeat *innermost_loop(const Repeat *repeat);
// Whether all the branches between that loop and `repeat` are taken.
const Expr *branches_taken(Graph *graph, const Repeat *repeat);
// Whether `inner` is `outer`, or only branches lie between them.
bool is_branch_of(const Repeat *inner, const Repeat *outer);

// One of two tensors of one type and rank. The other need not have been computed.
Tensor *graph_merge(const Expr *condition, Tensor *if_true, Tensor *if_false);

// What a merge gives when one branch is taken.
typedef struct MergeArm {
    const Repeat *branch;
    const Expr *value;
    Tensor *copied; // if that is all of a tensor which this very branch computes
} MergeArm;

typedef LIST(MergeArm) MergeArmList;

// Empty unless the node is a merge, perhaps of merges.
MergeArmList merge_arms(const Node *node);

#endif
