// Running totals, and the compaction that counts flags with them.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_SCAN_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_SCAN_H

#include "builder/ir/graph.h"

// Each element joined with all before it along the axis, by OP_ADD or OP_MULTIPLY.
Tensor *graph_scan(Tensor *x, int axis, Operation op);
// The row-major positions at which booleans are true, as an int32 vector. Its length depends on the
// data.
Tensor *graph_compact(Tensor *flags);

#endif
