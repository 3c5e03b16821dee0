// Finds what a tensor holds, as a formula, by looking through the maps that make it.
#ifndef THIMBLE_BUILDER_IR_TRACING_H
#define THIMBLE_BUILDER_IR_TRACING_H

#include "builder/ir/graph.h"

// The same value, with fewer loads or none: it reads through views and integer arithmetic, and has
// a sum of indices in place of constants that step evenly along each axis.
const Expr *trace_value(const Expr *value);

#endif
