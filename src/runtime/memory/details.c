#include "runtime/memory/details.h"

#include "format/placement.h"
#include "format/plan_check.h"

// ---- Steps ----

static int64_t product_up_to_limit(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static int64_t sum_up_to_limit(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

static bool holds_step(const PlanStep *steps, uint32_t outer, uint32_t step) {
    return steps[outer].kind == STEP_REPEAT && step > outer &&
           step - outer <= steps[outer].body_steps;
}

// Whether a repeat on the way down from `outer` to `step` takes its count from the outer index.
static bool rounds_differ(const Geometry *geometry, uint32_t outer, uint32_t step) {
    const PlanStep *steps = geometry_program(geometry)->steps;
    uint64_t bit = repeat_bit(steps[outer].index_symbol);
    for (uint32_t i = outer + 1; i < step; i++) {
        if (holds_step(steps, i, step) && (geometry->sizes.repeat_masks[steps[i].count] & bit)) {
            return true;
        }
    }
    return false;
}

// How often a step runs for each time that the steps from `first` on do.
static int64_t count_runs(Geometry *geometry, uint32_t first, uint32_t step) {
    const PlanStep *steps = geometry_program(geometry)->steps;
    uint32_t outer = first;
    while (outer < step && !holds_step(steps, outer, step)) {
        outer += steps[outer].kind == STEP_REPEAT ? 1 + steps[outer].body_steps : 1;
    }
    if (outer == step) {
        return 1;
    }
    int64_t rounds = sizes_integer(&geometry->sizes, steps[outer].count);
    if (rounds > 0 && !rounds_differ(geometry, outer, step)) {
        return product_up_to_limit(rounds, count_runs(geometry, outer + 1, step));
    }
    int64_t runs = 0;
    for (int64_t round = 0; round < rounds; round++) {
        sizes_set_index(&geometry->sizes, steps[outer].index_symbol, round);
        runs = sum_up_to_limit(runs, count_runs(geometry, outer + 1, step));
    }
    sizes_set_index(&geometry->sizes, steps[outer].index_symbol, 0);
    return runs;
}

static int64_t bytes_fetched_by(const Geometry *geometry, const PlanStep *step) {
    if (step->kind == STEP_FETCH_ROWS) {
        return (int64_t)(geometry_listed_rows(geometry, step) * step->row_bytes);
    }
    return step->kind == STEP_FETCH ? (int64_t)geometry->buffer_bytes[step->operands[0]] : 0;
}

int64_t count_streamed_bytes(Geometry *geometry, bool is_bounded) {
    if (!is_bounded) {
        return THIMBLE_UNKNOWN;
    }
    const PlanProgram *program = geometry_program(geometry);
    int64_t sum = 0;
    for (uint32_t i = 0; i < program->step_count; i++) {
        if (step_is_fetch(&program->steps[i])) {
            int64_t bytes = bytes_fetched_by(geometry, &program->steps[i]);
            sum = sum_up_to_limit(sum, product_up_to_limit(bytes, count_runs(geometry, 0, i)));
        }
    }
    return sum;
}

static const char *kernel_of(const PlanStep *step) {
    if (!step_is_fetch(step) || step->kernel[0]) {
        return step->kernel;
    }
    return step->kind == STEP_FETCH ? "fetch" : "fetch rows";
}

static bool is_at_opt_shapes(const Geometry *geometry) {
    const Plan *plan = geometry->plan;
    const thimble_shape_range *ranges =
        plan->ranges + (size_t)geometry->profile * plan->input_count;
    bool is_at_opt = true;
    for (uint32_t i = 0; i < plan->input_count; i++) {
        thimble_shape shape = sizes_shape(&geometry->sizes, &plan->inputs[i]);
        for (int axis = 0; axis < shape.rank; axis++) {
            is_at_opt &= shape.dims[axis] == ranges[i].opt.dims[axis];
        }
    }
    return is_at_opt;
}

static void visit_steps(Geometry *geometry, bool is_bounded,
                        const thimble_prediction_details *details) {
    const PlanProgram *program = geometry_program(geometry);
    const uint64_t *live =
        is_bounded ? live_bytes_by_step(program, geometry->buffer_bytes, geometry->placement_work)
                   : NULL;
    bool knows_effort = is_bounded && is_at_opt_shapes(geometry);
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (step->kind == STEP_REPEAT) {
            continue;
        }
        thimble_step_info info = {.name = step->name,
                                  .kernel = kernel_of(step),
                                  .node_count = (int)step->node_count,
                                  .nodes = step->nodes,
                                  .live_bytes = THIMBLE_UNKNOWN,
                                  .runs = THIMBLE_UNKNOWN,
                                  .streamed_bytes = step_is_fetch(step) ? THIMBLE_UNKNOWN : 0};
        info.operations = knows_effort ? (int64_t)step->operations : THIMBLE_UNKNOWN;
        info.least_bytes = knows_effort ? (int64_t)step->least_bytes : THIMBLE_UNKNOWN;
        if (is_bounded) {
            info.live_bytes = (int64_t)live[i];
            info.runs = count_runs(geometry, 0, i);
            info.streamed_bytes = bytes_fetched_by(geometry, step);
        }
        details->visit_step(details->user, &info);
    }
}

// ---- Buffers ----

static const PlanStep *first_user(const PlanProgram *program, uint32_t index) {
    const PlanBuffer *buffer = &program->buffers[index];
    for (uint32_t i = buffer->first_step; i <= buffer->last_step; i++) {
        for (uint32_t operand = 0; operand < program->steps[i].operand_count; operand++) {
            if (program->steps[i].operands[operand] == index) {
                return &program->steps[i];
            }
        }
    }
    return NULL;
}

// The caller does not see repeats, so its numbers for the steps are not the plan's.
static int steps_shown_before(const PlanProgram *program, uint32_t step) {
    int count = 0;
    for (uint32_t i = 0; i < step; i++) {
        count += program->steps[i].kind != STEP_REPEAT;
    }
    return count;
}

static void visit_buffers(const Geometry *geometry, const thimble_prediction_details *details) {
    const PlanProgram *program = geometry_program(geometry);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        const PlanStep *user = buffer->kind == BUFFER_ARENA ? first_user(program, i) : NULL;
        if (!user || geometry->buffer_bytes[i] == 0) {
            continue;
        }
        thimble_buffer_info info = {.name = user->name,
                                    .offset = (int64_t)geometry->buffer_offsets[i],
                                    .bytes = (int64_t)geometry->buffer_bytes[i],
                                    .first_step = steps_shown_before(program, buffer->first_step),
                                    .last_step =
                                        steps_shown_before(program, buffer->last_step + 1) - 1,
                                    .is_thread_scratch = buffer->per_thread,
                                    .is_streamed = step_is_fetch(user) && user->operands[0] == i};
        details->visit_buffer(details->user, &info);
    }
}

void give_details(Geometry *geometry, bool is_bounded, const thimble_prediction_details *details) {
    const Plan *plan = geometry->plan;
    for (uint32_t i = 0; details->input_shapes && i < required_input_count(plan); i++) {
        details->input_shapes[i] = sizes_shape(&geometry->sizes, &plan->inputs[i]);
    }
    for (uint32_t i = 0; details->output_shapes && i < plan->output_count; i++) {
        details->output_shapes[i] = is_bounded ? sizes_shape(&geometry->sizes, &plan->outputs[i])
                                               : declared_shape(plan, &plan->outputs[i]);
    }
    is_bounded &= !plan_grows(plan);
    if (details->threads) {
        *details->threads = geometry->threads;
    }
    if (details->visit_step) {
        visit_steps(geometry, is_bounded, details);
    }
    if (details->visit_buffer && is_bounded) {
        visit_buffers(geometry, details);
    }
}
