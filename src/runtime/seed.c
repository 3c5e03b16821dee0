#include "runtime/seed.h"

#include "base/system.h"
#include "format/check_slot.h"

static void start_generators(thimble_context *context, uint64_t seed) {
    const Plan *plan = &context->engine->plan;
    for (uint32_t slot = 0; slot < plan->check_count; slot++) {
        CheckKind kind = plan->checks[slot].kind;
        if (is_generator(kind)) {
            context->check_slots[slot] = kind == CHECK_GENERATOR ? (int64_t)seed : 0;
        }
    }
}

void seed_unpredictably(thimble_context *context) {
    const double nanoseconds = 1e6 * monotonic_milliseconds();
    // The address tells apart contexts that start at once; most of its bits are above the clock's.
    start_generators(context, (uint64_t)nanoseconds ^ (uint64_t)(uintptr_t)context << 20);
}

thimble_status thimble_context_set_seed(thimble_context *context, uint64_t seed,
                                        thimble_error *error) {
    TRY(thimble_context_wait(context, error));
    start_generators(context, seed);
    return THIMBLE_OK;
}
