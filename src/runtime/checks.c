#include "runtime/checks.h"

#include "format/check_slot.h"

static bool has_failed(const thimble_context *context, uint32_t check) {
    return context->check_slots[check] != 0 &&
           !(context->ignores_overflow &&
             context->engine->plan.checks[check].kind == CHECK_OVERFLOW);
}

bool checks_have_failed(const thimble_context *context) {
    for (uint32_t check = 0; check < context->engine->plan.check_count; check++) {
        if (has_failed(context, check)) {
            return true;
        }
    }
    return false;
}

thimble_status checks_report(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    thimble_status status = THIMBLE_OK;
    for (uint32_t check = 0; check < plan->check_count; check++) {
        if (status == THIMBLE_OK && has_failed(context, check)) {
            status = check_verdict(&plan->checks[check], context->check_slots[check], error);
        }
        context->check_slots[check] = 0;
    }
    return status;
}
