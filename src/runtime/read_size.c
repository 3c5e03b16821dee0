#include "runtime/read_size.h"

#include <inttypes.h>

bool program_reads_sizes(const PlanProgram *program) {
    for (uint32_t i = 0; i < program->step_count; i++) {
        if (program->steps[i].kind == STEP_READ_SIZE) {
            return true;
        }
    }
    return false;
}

thimble_status accept_read_size(const Launch *launch, int64_t value, thimble_error *error) {
    const PlanStep *step = launch->step;
    Sizes *sizes = &launch->context->geometry.sizes;
    int64_t limit = sizes_integer(sizes, step->count);
    if (value < 0 || value > limit) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "\"%s\" computed the size %" PRId64 ", which is not from 0 to %" PRId64,
                    step->name, value, limit);
    }
    sizes_set_index(sizes, step->index_symbol, value);
    return check_constraints_at(sizes, step->index_symbol, error);
}
