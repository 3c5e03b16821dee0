// Loops.
//
// Every tensor is written once, except a *variable*. That is only ever copied from and to, by nodes
// that the passes leave in place, so they need not know about the order of writes.
#ifndef THIMBLE_BUILDER_IR_CONTROL_H
#define THIMBLE_BUILDER_IR_CONTROL_H

#include "builder/ir/computed_sizes.h"

// Nodes added between these two run while the repeat's index is below `count`. That is evaluated
// anew before each round.
const Repeat *graph_open_repeat(Graph *graph, const Expr *count);
// The same, but memory follows the rounds that run, whatever bound the count has.
const Repeat *graph_open_unbounded_repeat(Graph *graph, const Expr *count);
void graph_close_repeat(Graph *graph);

// Adds a map that the passes leave where it is, and whose result they store exactly.
Node *graph_frozen_map(Graph *graph, thimble_type type, const Shape *shape, const Expr *value);

// A variable that holds nothing yet, and one that starts as a copy of a tensor.
Tensor *variable_create(Graph *graph, thimble_type type, const Shape *shape);
Tensor *variable_from(Tensor *initial);
// A copy of what it holds now. Its shape is only the room that it has, if `shape` is another.
Tensor *variable_read(Tensor *variable);
Tensor *variable_read_as(Tensor *variable, const Shape *shape);
// The same with no copy, for elements that will not be written again while they are in use.
Tensor *variable_view(Tensor *variable, const Shape *shape);
// Such a node computes nothing. It only says from when on the view can be read.
bool node_is_variable_view(const Node *node);
// `value` must fit in the variable's room. Rows have its shape after the first axis.
void variable_write(Tensor *variable, Tensor *value);
void variable_write_rows(Tensor *variable, const Expr *first, Tensor *value);
void variable_write_row(Tensor *variable, const Expr *row, Tensor *value);

#endif
