// What the slot of one of a plan's checks holds.
#ifndef THIMBLE_FORMAT_CHECK_SLOT_H
#define THIMBLE_FORMAT_CHECK_SLOT_H

#include "base/status.h"
#include "format/plan.h"

static inline bool is_generator(CheckKind kind) {
    return kind == CHECK_GENERATOR || kind == CHECK_SEEDED_GENERATOR;
}

static inline bool check_can_fail(CheckKind kind) {
    return kind != CHECK_SIZE && !is_generator(kind);
}

// For an index that is out of range.
static inline int64_t slot_of_index(int64_t index) {
    return index < 0 || index == INT64_MAX ? index : index + 1;
}

// Fails, saying what went wrong and where, unless the slot is 0.
thimble_status check_verdict(const PlanCheck *check, int64_t slot, thimble_error *error);

#endif
