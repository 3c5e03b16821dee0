// Loops, and sizes that depend on data.
//
// Every tensor is written once, except a *variable*. That is only ever copied from and to, by nodes
// that the passes leave in place, so they need not know about the order of writes.
#ifndef THIMBLE_BUILDER_IR_CONTROL_H
#define THIMBLE_BUILDER_IR_CONTROL_H

#include "builder/ir/graph.h"

// Nodes added between these two run while the repeat's index is below `count`. That is evaluated
// anew before each round.
const Repeat *graph_open_repeat(Graph *graph, const Expr *count);
void graph_close_repeat(Graph *graph);

// A symbol for an integer that the run computes; `value` has no index, and is from 0 to `bound`.
// Memory is planned for the bound. A value that is a size already is returned as it is.
const Expr *graph_read_size(const Expr *value, const Expr *bound);
// As many of a tensor's first rows as the scalar `count` says.
Tensor *graph_leading_rows(Tensor *tensor, Tensor *count);
// As graph_read_size, always as a symbol, and a later value for that. Only a repeat's count may use
// it.
const Expr *graph_read_flag(const Expr *value);
void graph_read_again(const Expr *flag, const Expr *value);

// A variable that holds nothing yet, and one that starts as a copy of a tensor.
Tensor *variable_create(Graph *graph, thimble_type type, const Shape *shape);
Tensor *variable_from(Tensor *initial);
// A copy of what it holds now; or of its first `rows` rows.
Tensor *variable_read(Tensor *variable);
Tensor *variable_read_rows(Tensor *variable, const Expr *rows);
// `value` has the variable's shape whenever the write runs; or for a row, that without its first
// axis.
void variable_write(Tensor *variable, Tensor *value);
void variable_write_row(Tensor *variable, const Expr *row, Tensor *value);

#endif
