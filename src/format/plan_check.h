// Checks every index, offset and count of a plan, so that the runtime can follow them blindly.
#ifndef THIMBLE_FORMAT_PLAN_CHECK_H
#define THIMBLE_FORMAT_PLAN_CHECK_H

#include "format/engine_file.h"
#include "format/plan.h"

enum {
    MAX_REPEAT_DEPTH = 32
};

// A repeat's bit in a mask. Repeats may share one, which costs only some needless evaluation.
static inline uint64_t repeat_bit(uint32_t index_symbol) {
    return UINT64_C(1) << (index_symbol % 64);
}

// Fills `repeat_masks` with the repeats that each size depends on. The message is only the cause.
// The words of a CPU launch are left to the back end.
thimble_status plan_check(const Plan *plan, const EngineHeader *header, uint64_t *repeat_masks,
                          thimble_error *error);

#endif
