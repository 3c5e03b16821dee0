#include "runtime/read_size.h"

#include <inttypes.h>

bool is_deferred_size(const PlanProgram *program, const PlanStep *step) {
    return step->kind == STEP_READ_SIZE && program->buffers[step->operands[0]].kind == BUFFER_CHECK;
}

bool program_reads_sizes(const PlanProgram *program) {
    for (uint32_t i = 0; i < program->step_count; i++) {
        if (program->steps[i].kind == STEP_READ_SIZE &&
            !is_deferred_size(program, &program->steps[i])) {
            return true;
        }
    }
    return false;
}

thimble_status check_read_size(const Sizes *sizes, const PlanStep *step, int64_t value,
                               thimble_error *error) {
    int64_t limit = sizes_integer(sizes, step->count);
    if (value < 0 || value > limit) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "the size \"%s\" is %" PRId64 " in this run, but must be from 0 to %" PRId64
                    "%s",
                    step->name, value, limit,
                    value < 0 || limit == INT32_MAX
                        ? ""
                        : ". If that limit came from `bounds`, build with a higher one");
    }
    return THIMBLE_OK;
}

thimble_status accept_read_size(const Launch *launch, int64_t value, thimble_error *error) {
    const PlanStep *step = launch->step;
    Sizes *sizes = &launch->context->geometry.sizes;
    TRY(check_read_size(sizes, step, value, error));
    sizes_set_index(sizes, step->index_symbol, value);
    return check_constraints_at(sizes, step->index_symbol, error);
}

thimble_status accept_deferred_sizes(thimble_context *context, thimble_error *error) {
    const PlanProgram *program = geometry_program(&context->geometry);
    for (uint32_t i = 0; context->engine->plan.check_count > 0 && i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (is_deferred_size(program, step)) {
            int64_t slot = context->check_slots[program->buffers[step->operands[0]].position];
            TRY(accept_read_size(&(Launch){context, step}, slot > 0 ? slot - 1 : slot, error));
        }
    }
    return THIMBLE_OK;
}
