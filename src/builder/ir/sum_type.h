// The arithmetic that a product needs.
#ifndef THIMBLE_BUILDER_IR_SUM_TYPE_H
#define THIMBLE_BUILDER_IR_SUM_TYPE_H

#include "builder/ir/graph.h"

// float32, float64 or int64; or int32 if the epilogue reads only the low bits of the sum.
thimble_type product_sum_type(const Node *product);

#endif
