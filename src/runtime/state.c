#include "runtime/state.h"

#include "base/element.h"
#include "base/options.h"
#include "format/cuda_launch.h"
#include "format/plan_check.h"
#include "runtime/cuda/run.h"

#include <inttypes.h>
#include <string.h>

// A state as `count` runs of rows along its axis.
typedef struct Runs {
    uint64_t count;
    uint64_t row_elements;
    uint64_t capacity; // in rows
} Runs;

static Runs runs_of(const PlanState *state) {
    Runs runs = {1, 1, 1};
    for (int axis = 0; axis < state->shape.rank; axis++) {
        uint64_t size = (uint64_t)state->shape.dims[axis];
        runs.count *= axis < state->axis ? size : 1;
        runs.capacity *= axis == state->axis ? size : 1;
        runs.row_elements *= axis > state->axis ? size : 1;
    }
    return runs;
}

static uint64_t bytes_of(const PlanState *state) {
    Runs runs = runs_of(state);
    return runs.count * runs.capacity * runs.row_elements * type_size(state->stored_type);
}

static uint8_t *address_of(const thimble_context *context, uint64_t offset) {
    return (uint8_t *)((uintptr_t)context->states.block.memory + offset);
}

// ---- Moving bytes, on either device ----

typedef enum Move {
    MOVE_ZEROS,
    MOVE_WITHIN,
    MOVE_TO_HOST
} Move;

static CudaStream stream_of(const thimble_context *context) {
    return ((const CudaRunner *)context->backend_state)->stream;
}

// On a GPU it is only queued.
static thimble_status move(const thimble_context *context, Move kind, void *to, const void *from,
                           uint64_t bytes, thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    if (bytes == 0) {
        return THIMBLE_OK;
    }
    if (!gpu_is_attached(&context->engine->gpu)) {
        kind == MOVE_ZEROS ? memset(to, 0, bytes) : memcpy(to, from, bytes);
        return THIMBLE_OK;
    }
    CudaStream stream = stream_of(context);
    CudaResult result = CUDA_OK;
    if (kind == MOVE_ZEROS) {
        result = driver->cuMemsetD8Async((uintptr_t)to, 0, bytes, stream);
    } else if (kind == MOVE_WITHIN) {
        result = driver->cuMemcpyDtoDAsync_v2((uintptr_t)to, (uintptr_t)from, bytes, stream);
    } else {
        result = driver->cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, bytes, stream);
    }
    return cuda_check(driver, result, "move a state", error);
}

typedef thimble_status Moves(const thimble_context *context, void *user, thimble_error *error);

static thimble_status move_and_wait(const thimble_context *context, Moves *moves, void *user,
                                    thimble_error *error) {
    const Gpu *gpu = &context->engine->gpu;
    TRY(gpu_enter(gpu, error));
    thimble_status status = moves(context, user, error);
    if (gpu_is_attached(gpu)) {
        CudaResult result = gpu->driver->cuStreamSynchronize(stream_of(context));
        status =
            status == THIMBLE_OK ? cuda_check(gpu->driver, result, "move a state", error) : status;
    }
    gpu_leave(gpu);
    return status;
}

static thimble_status overwrite(thimble_context *context, Moves *moves, thimble_error *error) {
    thimble_status status = move_and_wait(context, moves, NULL, error);
    context->states.are_lost = status != THIMBLE_OK;
    if (context->states.are_lost) {
        error_append(error, ". The context's states are lost until they are reset");
    }
    return status;
}

static thimble_status check_not_lost(const thimble_context *context, thimble_error *error) {
    return context->states.are_lost
               ? FAIL(error, THIMBLE_ERROR_DEVICE,
                      "the driver failed while the states were being written; reset them")
               : THIMBLE_OK;
}

// ---- A context's life ----

States states_carve(const Plan *plan, Carver *carver) {
    States states = {0};
    states.lengths = CARVE(carver, int64_t, plan->state_count);
    states.next_lengths = CARVE(carver, int64_t, plan->state_count);
    return states;
}

// What has a length is left untouched, so that the host gives it pages only as it fills.
static thimble_status zero_fixed_states(const thimble_context *context, void *user,
                                        thimble_error *error) {
    (void)user;
    const Plan *plan = &context->engine->plan;
    for (const PlanState *state = plan->states; state < plan->states + plan->state_count; state++) {
        if (state->axis == NO_STATE_AXIS) {
            TRY(move(context, MOVE_ZEROS, address_of(context, state->offset), NULL, bytes_of(state),
                     error));
        }
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_reset_states(thimble_context *context, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    uint32_t count = context->engine->plan.state_count;
    if (count == 0) {
        return THIMBLE_OK;
    }
    TRY(overwrite(context, zero_fixed_states, error));
    memset(context->states.lengths, 0, count * sizeof(int64_t));
    return THIMBLE_OK;
}

thimble_status states_open(thimble_context *context, thimble_error *error) {
    const thimble_engine *engine = context->engine;
    if (engine->plan.state_count == 0) {
        return THIMBLE_OK;
    }
    Block *block = &context->states.block;
    block->location = engine->backend->location;
    BlockResize resize = {&engine->state->account, block, engine->plan.state_bytes, "states"};
    TRY(blocks_resize(&resize, 1, error));
    return thimble_context_reset_states(context, error);
}

void states_close(thimble_context *context) {
    block_release(&context->engine->state->account, &context->states.block);
}

// ---- Runs ----

static thimble_status check_room(const PlanState *state, int64_t length, int64_t next_length,
                                 thimble_error *error) {
    int64_t capacity = state->shape.dims[state->axis];
    if (next_length < 0 || next_length > capacity) {
        return FAIL(error, THIMBLE_ERROR_STATE_FULL,
                    "state \"%s\" is full: it holds %" PRId64 " of %" PRId64 " rows, and this run "
                    "would make that %" PRId64 ". Reset or rewind it, or build the engine with a "
                    "larger `context`",
                    state->name, length, capacity, next_length);
    }
    return THIMBLE_OK;
}

thimble_status states_begin_run(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    Sizes *sizes = &context->geometry.sizes;
    const States *states = &context->states;
    TRY(check_not_lost(context, error));
    for (uint32_t i = 0; i < plan->state_count; i++) {
        if (plan->states[i].axis != NO_STATE_AXIS) {
            sizes_set_index(sizes, plan->states[i].length_symbol, states->lengths[i]);
        }
    }
    for (uint32_t i = 0; i < plan->state_count; i++) {
        const PlanState *state = &plan->states[i];
        if (state->axis != NO_STATE_AXIS) {
            states->next_lengths[i] = sizes_integer(sizes, state->next_length);
            TRY(check_room(state, states->lengths[i], states->next_lengths[i], error));
        }
    }
    uint32_t checked = UINT32_MAX;
    for (uint32_t i = 0; i < plan->state_count; i++) {
        const PlanState *state = &plan->states[i];
        if (state->axis == NO_STATE_AXIS || state->length_symbol == checked) {
            continue;
        }
        checked = state->length_symbol;
        if (check_constraints_at(sizes, checked, error) != THIMBLE_OK) {
            error_append(error, ". State \"%s\" holds %" PRId64 " rows", state->name,
                         states->lengths[i]);
            return THIMBLE_ERROR_SHAPE;
        }
    }
    return THIMBLE_OK;
}

// Four at a time: where the exponent's bits are all set, adding one more carries into the sign.
static bool has_infinite_half(const uint16_t *halves, uint64_t count) {
    const uint64_t each = UINT64_C(0x0001000100010001);
    uint64_t carries = 0;
    uint64_t whole = count - count % 4;
    for (uint64_t i = 0; i < whole; i += 4) {
        uint64_t four;
        memcpy(&four, halves + i, sizeof four);
        carries |= (four & 0x7c00 * each) + 0x400 * each;
    }
    for (uint64_t i = carries & 0x8000 * each ? 0 : whole; i < count; i++) {
        if ((halves[i] & 0x7fff) == 0x7c00) {
            return true;
        }
    }
    return false;
}

// A GPU's kernels check their own stores.
static thimble_status check_new_rows(const thimble_context *context, uint32_t index,
                                     thimble_error *error) {
    const PlanState *state = &context->engine->plan.states[index];
    if (state->stored_type != THIMBLE_FLOAT16 || state->type == THIMBLE_FLOAT16) {
        return THIMBLE_OK;
    }
    const Runs runs = runs_of(state);
    uint64_t begin = (uint64_t)context->states.lengths[index] * runs.row_elements;
    uint64_t end = (uint64_t)context->states.next_lengths[index] * runs.row_elements;
    const uint16_t *run = (const uint16_t *)address_of(context, state->offset);
    bool has_overflowed = false;
    for (uint64_t i = 0; i < runs.count; i++, run += runs.capacity * runs.row_elements) {
        has_overflowed |= has_infinite_half(run + begin, end - begin);
    }
    if (has_overflowed) {
        return FAIL(error, THIMBLE_ERROR_OVERFLOW,
                    "state \"%s\" overflowed: a value passed 65504, where FP16 ends. Build the "
                    "engine with `precision=fp32`",
                    state->name);
    }
    return THIMBLE_OK;
}

// Neighbours go in one copy.
static thimble_status replace_states(const thimble_context *context, void *user,
                                     thimble_error *error) {
    (void)user;
    const Plan *plan = &context->engine->plan;
    const PlanState *end = plan->states + plan->state_count;
    for (const PlanState *first = plan->states, *next = first; first < end; first = next) {
        uint64_t bytes = 0;
        do {
            bytes = next->offset - first->offset + bytes_of(next);
            next++;
        } while (next < end && next->offset == first->offset + align_up(bytes, ARENA_ALIGNMENT) &&
                 next->next_offset - next->offset == first->next_offset - first->offset);
        if (!state_is_appended(first)) {
            TRY(move(context, MOVE_WITHIN, address_of(context, first->offset),
                     address_of(context, first->next_offset), bytes, error));
        }
    }
    return THIMBLE_OK;
}

thimble_status states_end_run(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    bool checks_rows = plan->device == THIMBLE_DEVICE_CPU && !context->ignores_overflow;
    bool replaces = false;
    for (uint32_t i = 0; i < plan->state_count; i++) {
        replaces |= !state_is_appended(&plan->states[i]);
        if (checks_rows && state_is_appended(&plan->states[i])) {
            TRY(check_new_rows(context, i, error));
        }
    }
    if (replaces) {
        TRY(overwrite(context, replace_states, error));
    }
    for (uint32_t i = 0; i < plan->state_count; i++) {
        context->states.lengths[i] = context->states.next_lengths[i];
    }
    return THIMBLE_OK;
}

bool states_steer_launches(const thimble_context *context) {
    const Plan *plan = &context->engine->plan;
    const uint64_t *masks = context->engine->repeat_masks;
    uint64_t lengths = 0;
    for (uint32_t i = 0; i < plan->state_count; i++) {
        lengths |=
            plan->states[i].axis != NO_STATE_AXIS ? repeat_bit(plan->states[i].length_symbol) : 0;
    }
    const PlanProgram *program = geometry_program(&context->geometry);
    uint64_t used = 0;
    for (uint32_t i = 0; lengths && i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        used |= step->kind == STEP_REPEAT ? masks[step->count] : 0;
        for (uint32_t k = 0; step->kind == STEP_LAUNCH && k < step->word_count; k++) {
            used |= k == CUDA_WORD_BLOCKS || k >= CUDA_FIXED_WORDS ? masks[step->words[k]] : 0;
        }
    }
    return used & lengths;
}

// ---- The caller's view ----

int64_t thimble_context_state_length(const thimble_context *context) {
    int64_t longest = 0;
    for (uint32_t i = 0; context && i < context->engine->plan.state_count; i++) {
        longest = context->states.lengths[i] > longest ? context->states.lengths[i] : longest;
    }
    return longest;
}

thimble_status thimble_context_rewind_states(thimble_context *context, int64_t length,
                                             thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    const Plan *plan = &context->engine->plan;
    int64_t held = thimble_context_state_length(context);
    for (uint32_t i = 0; i < plan->state_count; i++) {
        if (!state_is_appended(&plan->states[i]) || context->states.lengths[i] != held) {
            return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                        "state \"%s\" %s, so the states cannot be rewound. Reset them, and run the "
                        "earlier inputs again",
                        plan->states[i].name,
                        state_is_appended(&plan->states[i]) ? "is shorter than another"
                                                            : "is replaced in each run");
        }
    }
    if (length < 0 || length > held) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the states hold %" PRId64 " rows, so they cannot be rewound to %" PRId64, held,
                    length);
    }
    for (uint32_t i = 0; i < plan->state_count; i++) {
        context->states.lengths[i] = length;
    }
    return THIMBLE_OK;
}

typedef struct Reading {
    const PlanState *state;
    uint64_t rows;
    uint8_t *data;
} Reading;

static thimble_status read_rows(const thimble_context *context, void *user, thimble_error *error) {
    const Reading *reading = user;
    const Runs runs = runs_of(reading->state);
    uint64_t row_bytes = runs.row_elements * type_size(reading->state->stored_type);
    for (uint64_t i = 0; i < runs.count; i++) {
        const void *run =
            address_of(context, reading->state->offset + i * runs.capacity * row_bytes);
        TRY(move(context, MOVE_TO_HOST, reading->data + i * reading->rows * row_bytes, run,
                 reading->rows * row_bytes, error));
    }
    return THIMBLE_OK;
}

thimble_status thimble_context_read_state(const thimble_context *context, int index, void *data,
                                          size_t capacity, thimble_shape *shape,
                                          thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(shape, error);
    const Plan *plan = &context->engine->plan;
    if (index < 0 || (uint32_t)index >= plan->state_count) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "there is no state %d: the engine has %" PRIu32 ", numbered from 0", index,
                    plan->state_count);
    }
    TRY(check_not_lost(context, error));
    const PlanState *state = &plan->states[index];
    Reading reading = {state, 1, data};
    *shape = state->shape;
    if (state->axis != NO_STATE_AXIS) {
        shape->dims[state->axis] = context->states.lengths[index];
        reading.rows = (uint64_t)shape->dims[state->axis];
    }
    const Runs runs = runs_of(state);
    uint64_t bytes = runs.count * reading.rows * runs.row_elements * type_size(state->stored_type);
    if (!data || bytes == 0) {
        return THIMBLE_OK;
    }
    if (capacity < bytes) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "state \"%s\" is %s and takes %" PRIu64 " bytes, but its buffer has %zu",
                    state->name, written_shape(shape).text, bytes, capacity);
    }
    return move_and_wait(context, read_rows, &reading, error);
}
