// The limit on computing constants while building. Without one, a file of a hundred bytes could ask
// for a sum of 2^48 terms.
//
// A step is one operation on one element. A graph starts with FOLDING_STEPS, and each element of a
// literal brings more, so that no model has too many weights to pack.
#ifndef THIMBLE_BUILDER_IR_FOLDING_H
#define THIMBLE_BUILDER_IR_FOLDING_H

#include "builder/ir/graph.h"

#define FOLDING_STEPS 0x1p34

enum {
    FOLDING_STEPS_PER_WEIGHT = 1024,
    // A recipe evaluates those that it reads afresh, and recursively. A constant that would take
    // more than this many evaluations is computed at once, and becomes a literal.
    MOST_RECIPES = 128
};

// Whether the constant only moves the elements of another.
bool is_view_recipe(const Tensor *tensor);
// A recipe's value, reading through those that only move elements, so that they never take memory.
const Expr *recipe_value(const Node *recipe);

// The steps that evaluating a constant takes.
double folding_steps(const Tensor *constant);
// Fails, naming the constant, if the graph has not that many steps left.
void require_folding_steps(const Tensor *constant, double steps);

#endif
