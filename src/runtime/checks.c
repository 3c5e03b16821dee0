#include "runtime/checks.h"

#include "format/check_slot.h"
#include "runtime/read_size.h"

static bool has_failed(const thimble_context *context, uint32_t check) {
    CheckKind kind = context->engine->plan.checks[check].kind;
    return context->check_slots[check] != 0 && check_can_fail(kind) &&
           !(kind == CHECK_OVERFLOW && context->ignores_overflow);
}

bool checks_have_failed(const thimble_context *context) {
    for (uint32_t check = 0; check < context->engine->plan.check_count; check++) {
        if (has_failed(context, check)) {
            return true;
        }
    }
    return false;
}

static thimble_status describe(thimble_context *context, uint32_t number, thimble_error *error) {
    const PlanCheck *check = &context->engine->plan.checks[number];
    // The sizes say which constraint it was, unless a later run has replaced them.
    if (check->kind == CHECK_SHAPE && context->is_solved) {
        TRY(accept_deferred_sizes(context, error));
    }
    return check_verdict(check, context->check_slots[number], error);
}

thimble_status checks_report(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    thimble_status status = THIMBLE_OK;
    for (uint32_t check = 0; check < plan->check_count; check++) {
        if (status == THIMBLE_OK && has_failed(context, check)) {
            status = describe(context, check, error);
        }
        if (check_can_fail(plan->checks[check].kind)) {
            context->check_slots[check] = 0;
        }
    }
    return status;
}
