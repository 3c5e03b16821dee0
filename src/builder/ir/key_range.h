// The keys that a query attends to, so that a kernel can skip what a causal mask or a window hides.
#ifndef THIMBLE_BUILDER_IR_KEY_RANGE_H
#define THIMBLE_BUILDER_IR_KEY_RANGE_H

#include "builder/ir/attention.h"

// All are over the scores' domain. A key outside the range has no weight.
typedef struct KeyRange {
    const Expr *first; // from 0 to the number of keys, like the end, which it may exceed
    const Expr *end;
    const Expr *score; // for keys inside the range, without what only tests for that
    bool is_whole;
} KeyRange;

KeyRange find_key_range(const SoftmaxAttention *attention);

#endif
