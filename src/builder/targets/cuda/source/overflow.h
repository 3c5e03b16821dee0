// Which values could become infinite as halves.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_OVERFLOW_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_OVERFLOW_H

#include "builder/ir/graph.h"

// False only if every finite result is within float16's range, as after a sigmoid or a clamp, or
// for what was stored as a half already.
bool may_overflow_half(const Expr *value);

#endif
