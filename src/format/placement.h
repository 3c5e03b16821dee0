// Gives each arena buffer an offset, so that buffers which are live together do not overlap.
#ifndef THIMBLE_FORMAT_PLACEMENT_H
#define THIMBLE_FORMAT_PLACEMENT_H

#include "format/plan.h"

// The working memory that place_buffers needs; it must be aligned to 8.
size_t placement_work_bytes(const PlanProgram *program);

// Takes the smaller of a fresh packing and the program's stored order restacked, if it has one.
// `bytes` and `offsets` have an entry for each buffer; only those of arena buffers are used.
// Returns the arena's size. Allocates nothing.
uint64_t place_buffers(const PlanProgram *program, const uint64_t *bytes, uint64_t *offsets,
                       void *work);

// Lists the arena buffers by offset, and returns how many there are. Restacked in this order,
// buffers that are no larger never need a larger arena.
uint32_t order_by_offset(const PlanProgram *program, const uint64_t *offsets, uint32_t *order,
                         void *work);

// The bytes of the arena buffers that are live at each step. The result lies in `work`.
const uint64_t *live_bytes_by_step(const PlanProgram *program, const uint64_t *bytes, void *work);

#endif
