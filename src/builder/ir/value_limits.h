// What arithmetic proves about a value that comes from data.
//
// Memory is planned for what this finds, so it leaves out the limits that are true but that no run
// comes near, such as a type's range or a clamp at a million.
#ifndef THIMBLE_BUILDER_IR_VALUE_LIMITS_H
#define THIMBLE_BUILDER_IR_VALUE_LIMITS_H

#include "builder/ir/graph.h"

// Both have the value's type, and are NULL if unknown.
typedef struct ValueLimits {
    const Expr *low;  // a constant
    const Expr *high; // a size, as expr_over_all_rounds gives one
} ValueLimits;

ValueLimits limits_of(const Expr *value);

// If `x` loads one certain element of an input, its row-major position; otherwise -1.
int input_element(const Expr *x);

#endif
