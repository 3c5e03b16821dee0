// Sizes that come from data: from an input's value, or from one that the model computes.
//
// Each is a symbol that a node sets. Memory is planned for its bound. If it has none, the host
// reads it back and memory follows it; see runtime/memory/growth.h.
#ifndef THIMBLE_BUILDER_IR_COMPUTED_SIZES_H
#define THIMBLE_BUILDER_IR_COMPUTED_SIZES_H

#include "builder/ir/graph.h"

// A small tensor's element, in row-major order, as the plainest expression for it: a size if it
// can be, and otherwise one that loads from as far back as it can.
const Expr *graph_element_value(Tensor *tensor, int64_t position);

// An integer with no index as a size. A run fails unless it is from 0 to `bound`, which may be
// NULL. A value that is a size already is returned as it is, and one value gives one symbol.
const Expr *graph_read_size(const Expr *value, const Expr *bound);
// The same for one that may be negative.
const Expr *graph_read_integer(const Expr *value);
// As many of a tensor's first rows as the scalar `count` says, which is never more than it has.
Tensor *graph_leading_rows(Tensor *tensor, Tensor *count);

// As graph_read_size, but always a new symbol, to which graph_read_again may give later values.
const Expr *graph_read_changing_size(const char *name, const Expr *value, const Expr *bound);
const Expr *graph_read_flag(const Expr *value);
void graph_read_again(const Expr *symbol, const Expr *value);

// For a repeat that has just been opened. If its count has no bound, gives it an index that has
// none either, or the one that the caller states. `is_open_ended` ignores any bound on its count.
void settle_round_bound(Repeat *repeat, bool is_open_ended);

// For a constraint on an integer that is never negative, and may be data.
const Expr *count_as_size(const Expr *count);

// The names of the sizes without a bound that an expression depends on are added to the list.
void list_unbounded_sizes(const Expr *size, NameList *names);
// After the import: fails if the caller gave a bound that no size has the name for.
void check_stated_bounds(Graph *graph);

#endif
