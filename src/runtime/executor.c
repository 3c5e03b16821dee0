#include "runtime/executor.h"

typedef struct Walk {
    thimble_context *context;
    const PlanStep *steps;
    LaunchVisitor *visit;
    void *user;
    thimble_error *error;
} Walk;

static thimble_status walk_steps(const Walk *walk, uint32_t first, uint32_t end, uint32_t number);

static uint32_t launches_in_body(const PlanStep *repeat) {
    uint32_t count = 0;
    for (uint32_t i = 1; i <= repeat->body_steps; i++) {
        count += repeat[i].kind != STEP_REPEAT;
    }
    return count;
}

static thimble_status walk_repeat(const Walk *walk, uint32_t index, uint32_t number) {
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

static thimble_status walk_steps(const Walk *walk, uint32_t first, uint32_t end, uint32_t number) {
    for (uint32_t index = first; index < end; index++) {
        if (atomic_load_explicit(&walk->context->is_cancelled, memory_order_relaxed)) {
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
