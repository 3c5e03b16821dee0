// Computing on 8-bit values in floats, which hold them exactly. The interpreter's integers have 64
// bits, and are many times slower.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_BYTE_FLOATS_H
#define THIMBLE_BUILDER_TARGETS_CPU_BYTE_FLOATS_H

#include "builder/targets/cpu/formula.h"

// A result that stores the same elements. If they are 8-bit, its value may now be a float.
Result carry_bytes_in_floats(Result result, const Axis *axes, int axis_count);

// If the value is float(read - zero) and an access can give that, the read; otherwise NULL.
const Expr *as_byte_read(const Expr *value, int *zero);

#endif
