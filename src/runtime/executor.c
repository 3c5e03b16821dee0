#include "runtime/executor.h"

enum {
    POLL_MILLISECONDS = 100
};

typedef struct Walk {
    thimble_context *context;
    const PlanStep *steps;
    LaunchVisitor *visit;
    void *user;
    thimble_error *error;
    double next_poll; // 0 before the first step
} Walk;

static thimble_status walk_steps(Walk *walk, uint32_t first, uint32_t end, uint32_t number);

static uint32_t launches_in_body(const PlanStep *repeat) {
    uint32_t count = 0;
    for (uint32_t i = 1; i <= repeat->body_steps; i++) {
        count += repeat[i].kind != STEP_REPEAT;
    }
    return count;
}

static bool is_cancelled(Walk *walk) {
    thimble_context *context = walk->context;
    double now = context->poll ? monotonic_milliseconds() : 0;
    if (context->poll && now >= walk->next_poll) {
        // It is stored, since a back end may walk again after a failure.
        if (walk->next_poll > 0 && !context->poll->goes_on(context->poll->user)) {
            context->is_cancelled = true;
        }
        walk->next_poll = now + POLL_MILLISECONDS;
    }
    return atomic_load_explicit(&context->is_cancelled, memory_order_relaxed);
}

static thimble_status walk_repeat(Walk *walk, uint32_t index, uint32_t number) {
    const PlanStep *repeat = &walk->steps[index];
    Sizes *sizes = &walk->context->geometry.sizes;
    thimble_status status = THIMBLE_OK;
    for (int64_t round = 0; status == THIMBLE_OK && round < sizes_integer(sizes, repeat->count);
         round++) {
        sizes_set_index(sizes, repeat->index_symbol, round);
        status = check_constraints_at(sizes, repeat->index_symbol, walk->error);
        if (status == THIMBLE_OK) {
            status = walk_steps(walk, index + 1, index + 1 + repeat->body_steps, number);
        }
    }
    sizes_set_index(sizes, repeat->index_symbol, 0);
    return status;
}

static thimble_status walk_steps(Walk *walk, uint32_t first, uint32_t end, uint32_t number) {
    for (uint32_t index = first; index < end; index++) {
        if (is_cancelled(walk)) {
            return FAIL(walk->error, THIMBLE_ERROR_CANCELLED, "the run was cancelled");
        }
        const PlanStep *step = &walk->steps[index];
        if (step->kind == STEP_REPEAT) {
            TRY(walk_repeat(walk, index, number));
            number += launches_in_body(step);
            index += step->body_steps;
        } else {
            Launch launch = {walk->context, step, number++, .is_repeated = first > 0};
            TRY(walk->visit(&launch, walk->user, walk->error));
        }
    }
    return THIMBLE_OK;
}

thimble_status for_each_launch(thimble_context *context, LaunchVisitor *visit, void *user,
                               thimble_error *error) {
    const PlanProgram *program = geometry_program(&context->geometry);
    Walk walk = {context, program->steps, visit, user, error};
    return walk_steps(&walk, 0, program->step_count, 0);
}
