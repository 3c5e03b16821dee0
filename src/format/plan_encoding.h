// The bytes of the plan section. See docs/internals/engine-format.md.
#ifndef THIMBLE_FORMAT_PLAN_ENCODING_H
#define THIMBLE_FORMAT_PLAN_ENCODING_H

#include "format/carver.h"
#include "format/plan.h"

// Returns the size. With `bytes` NULL it writes nothing. A NULL string is stored as "".
size_t plan_encode(const Plan *plan, uint8_t *bytes);

// Copies the plan into the carver's block; with a counting carver, `plan` gets no arrays. Returns
// false if the bytes do not parse. The values in them are left to plan_check. Every
// version of the format yields the same kind of plan.
bool plan_decode(const uint8_t *bytes, size_t size, uint32_t version, Carver *carver, Plan *plan);

#endif
