// A float32 model that was trained in 16 bits has weights and scales that lose nothing as halves.
#ifndef THIMBLE_BUILDER_IR_EXACT_HALVES_H
#define THIMBLE_BUILDER_IR_EXACT_HALVES_H

#include "builder/ir/graph.h"

// Whether float16 is known to hold every element of a value that is computed from constants.
bool is_exact_as_halves(const Expr *value);

#endif
