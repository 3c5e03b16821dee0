#include "builder/plan/state_table.h"

#include "builder/ir/layout.h"
#include "builder/ir/state.h"
#include "format/bytes.h"

static uint64_t take_room(Plan *plan, const Tensor *tensor) {
    uint64_t offset = align_up(plan->state_bytes, ARENA_ALIGNMENT);
    int64_t bytes = tensor_stored_bytes(tensor)->max;
    if (bytes > MAX_STATE_BYTES || (int64_t)offset + bytes > MAX_STATE_BYTES) {
        graph_fail(tensor->graph, THIMBLE_ERROR_ARGUMENT,
                   "the states would be larger than any memory; lower `context`");
    }
    plan->state_bytes = align_up(offset + (uint64_t)bytes, ARENA_ALIGNMENT);
    return offset;
}

static PlanState describe(const State *state, SizeTable *sizes) {
    const Tensor *past = state->past;
    PlanState row = {.name = past->name,
                     .type = past->type,
                     .stored_type = past->stored_type,
                     .shape.rank = past->shape.rank,
                     .axis = state->axis,
                     .offset = state->past_offset,
                     .next_offset = state->present_offset};
    for (int axis = 0; axis < past->shape.rank; axis++) {
        row.shape.dims[axis] = axis == state->axis ? state->capacity : past->shape.dims[axis]->max;
    }
    if (state->length) {
        row.length_symbol = (uint32_t)state->length->value.integer;
        row.next_length = size_table_add(sizes, state->present->shape.dims[state->axis]);
    }
    return row;
}

void lay_out_states(Graph *graph, SizeTable *sizes, Plan *plan) {
    int count = graph->states.count;
    PlanState *rows = WORK_NEW(graph->work, PlanState, (size_t)count);
    plan->state_count = (uint32_t)count;
    plan->states = rows;
    plan->state_bytes = (uint64_t)count * sizeof(int64_t);
    for (int i = 0; i < count; i++) {
        State *state = graph->states.items[i];
        state->holder_offset = (uint64_t)i * sizeof(int64_t);
        state->past_offset = take_room(plan, state->past);
    }
    for (int i = 0; i < count; i++) {
        State *state = graph->states.items[i];
        state->present_offset =
            state->is_appended ? state->past_offset : take_room(plan, state->present);
        rows[i] = describe(state, sizes);
    }
}

uint64_t offset_in_states(const Tensor *tensor) {
    const State *state = tensor->state;
    if (tensor == state->holder) {
        return state->holder_offset;
    }
    return tensor == state->past ? state->past_offset : state->present_offset;
}
