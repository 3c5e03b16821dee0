#include "format/plan_encoding.h"

#include <string.h>

typedef struct PlanEncoder {
    uint8_t *bytes; // NULL while counting
    size_t size;
} PlanEncoder;

static void put_u32(PlanEncoder *encoder, uint32_t value) {
    if (encoder->bytes) {
        store_u32(encoder->bytes + encoder->size, value);
    }
    encoder->size += sizeof value;
}

static void put_u64(PlanEncoder *encoder, uint64_t value) {
    put_u32(encoder, (uint32_t)value);
    put_u32(encoder, (uint32_t)(value >> 32));
}

static void put_string(PlanEncoder *encoder, const char *text) {
    size_t length = text ? strlen(text) : 0;
    put_u32(encoder, (uint32_t)length);
    if (encoder->bytes && length > 0) {
        memcpy(encoder->bytes + encoder->size, text, length);
    }
    encoder->size += length;
}

static void put_words(PlanEncoder *encoder, const uint32_t *words, uint32_t count) {
    put_u32(encoder, count);
    for (uint32_t i = 0; i < count; i++) {
        put_u32(encoder, words[i]);
    }
}

static void put_size(PlanEncoder *encoder, const PlanSize *size) {
    put_u32(encoder, size->op);
    put_u32(encoder, size->type);
    int arity = operation_arity(size->op);
    if (arity == 0) {
        put_u64(encoder, (uint64_t)size->value.integer);
    }
    for (int i = 0; i < arity; i++) {
        put_u32(encoder, size->arguments[i]);
    }
}

static void put_symbol(PlanEncoder *encoder, const PlanSymbol *symbol) {
    put_u32(encoder, symbol->is_repeat_index);
    put_u32(encoder, symbol->input);
    put_u32(encoder, symbol->axis);
    put_u32(encoder, symbol->is_unbounded);
    put_u32(encoder, symbol->is_mismatch);
    put_u32(encoder, symbol->forecast);
}

static void put_constraint(PlanEncoder *encoder, const PlanConstraint *constraint) {
    put_u32(encoder, constraint->left);
    put_u32(encoder, constraint->right);
    put_u32(encoder, constraint->kind);
    put_u32(encoder, constraint->checked_at);
    put_string(encoder, constraint->node);
    put_string(encoder, constraint->subject);
}

static void put_check(PlanEncoder *encoder, const PlanCheck *check) {
    put_u32(encoder, check->kind);
    put_string(encoder, check->node);
    put_string(encoder, check->subject);
}

static void put_ports(PlanEncoder *encoder, const PlanPort *ports, uint32_t count) {
    put_u32(encoder, count);
    for (uint32_t i = 0; i < count; i++) {
        put_string(encoder, ports[i].name);
        put_u32(encoder, ports[i].type);
        put_u32(encoder, ports[i].rank);
        for (uint32_t axis = 0; axis < ports[i].rank; axis++) {
            put_u32(encoder, ports[i].dims[axis]);
            put_u32(encoder, ports[i].bounds[axis]);
            put_string(encoder, ports[i].dim_names[axis]);
        }
        put_u32(encoder, ports[i].may_be_absent);
        put_u32(encoder, ports[i].varying_rank);
    }
}

static void put_range(PlanEncoder *encoder, const thimble_shape_range *range) {
    put_u32(encoder, (uint32_t)range->min.rank);
    for (int axis = 0; axis < range->min.rank; axis++) {
        put_u64(encoder, (uint64_t)range->min.dims[axis]);
        put_u64(encoder, (uint64_t)range->opt.dims[axis]);
        put_u64(encoder, (uint64_t)range->max.dims[axis]);
    }
}

static void put_target(PlanEncoder *encoder, const PlanTarget *target) {
    put_u32(encoder, target->architecture);
    put_u32(encoder, target->compiler_version);
    put_u32(encoder, target->kernel_count);
    for (uint32_t i = 0; i < target->kernel_count; i++) {
        const PlanKernel *kernel = &target->kernels[i];
        put_string(encoder, kernel->entry);
        put_u64(encoder, kernel->cubin.offset);
        put_u64(encoder, kernel->cubin.size);
        put_u64(encoder, kernel->ptx.offset);
        put_u64(encoder, kernel->ptx.size);
    }
}

static void put_state(PlanEncoder *encoder, const PlanState *state) {
    put_string(encoder, state->name);
    put_u32(encoder, state->type);
    put_u32(encoder, state->stored_type);
    put_u32(encoder, (uint32_t)state->shape.rank);
    for (int axis = 0; axis < state->shape.rank; axis++) {
        put_u64(encoder, (uint64_t)state->shape.dims[axis]);
    }
    put_u32(encoder, (uint32_t)(state->axis + 1));
    put_u32(encoder, state->length_symbol);
    put_u32(encoder, state->next_length);
    put_u64(encoder, state->offset);
    put_u64(encoder, state->next_offset);
}

static void put_step(PlanEncoder *encoder, const PlanStep *step) {
    put_u32(encoder, step->kind);
    put_string(encoder, step->name);
    if (step->kind == STEP_REPEAT) {
        put_u32(encoder, step->count);
        put_u32(encoder, step->index_symbol);
        put_u32(encoder, step->body_steps);
        return;
    }
    put_string(encoder, step->kernel);
    put_u32(encoder, step->node_count);
    for (uint32_t i = 0; i < step->node_count; i++) {
        put_string(encoder, step->nodes[i]);
    }
    put_words(encoder, step->operands, step->operand_count);
    if (step->kind == STEP_LAUNCH || step->kind == STEP_PLUGIN) {
        put_words(encoder, step->words, step->word_count);
        put_u64(encoder, step->operations);
        put_u64(encoder, step->least_bytes);
        return;
    }
    if (step->kind == STEP_READ_SIZE) {
        put_u32(encoder, step->count);
        put_u32(encoder, step->index_symbol);
        return;
    }
    put_u64(encoder, step->stream_offset);
    if (step->kind == STEP_FETCH_ROWS) {
        put_u64(encoder, step->row_bytes);
        put_u64(encoder, step->row_count);
    }
}

static void put_buffer(PlanEncoder *encoder, const PlanBuffer *buffer) {
    put_u32(encoder, buffer->kind);
    put_u32(encoder, buffer->bytes);
    if (buffer->kind == BUFFER_ARENA) {
        put_u32(encoder, buffer->per_thread);
        put_u32(encoder, buffer->first_step);
        put_u32(encoder, buffer->last_step);
    } else {
        put_u64(encoder, buffer->position);
    }
}

static void put_program(PlanEncoder *encoder, const PlanProgram *program) {
    put_u32(encoder, program->step_count);
    for (uint32_t i = 0; i < program->step_count; i++) {
        put_step(encoder, &program->steps[i]);
    }
    put_u32(encoder, program->buffer_count);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        put_buffer(encoder, &program->buffers[i]);
    }
    put_words(encoder, program->placement_order, program->placement_count);
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through the encoder.
size_t plan_encode(const Plan *plan, uint8_t *bytes) {
    PlanEncoder encoder = {.bytes = bytes};
    put_u32(&encoder, plan->device);
    put_u32(&encoder, plan->precision | (plan->has_int8_weights ? PLAN_INT8_WEIGHTS : 0) |
                          (plan->has_int4_weights ? PLAN_INT4_WEIGHTS : 0));
    put_u64(&encoder, plan->budget);
    put_u64(&encoder, plan->process_budget);
    put_u32(&encoder, plan->size_count);
    for (uint32_t i = 0; i < plan->size_count; i++) {
        put_size(&encoder, &plan->sizes[i]);
    }
    put_u32(&encoder, plan->symbol_count);
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        put_symbol(&encoder, &plan->symbols[i]);
    }
    put_u32(&encoder, plan->constraint_count);
    for (uint32_t i = 0; i < plan->constraint_count; i++) {
        put_constraint(&encoder, &plan->constraints[i]);
    }
    put_u32(&encoder, plan->check_count);
    for (uint32_t i = 0; i < plan->check_count; i++) {
        put_check(&encoder, &plan->checks[i]);
    }
    put_ports(&encoder, plan->inputs, plan->input_count);
    put_u32(&encoder, plan->optional_count);
    put_ports(&encoder, plan->outputs, plan->output_count);
    put_u32(&encoder, plan->profile_count);
    for (size_t i = 0; i < (size_t)plan->profile_count * plan->input_count; i++) {
        put_range(&encoder, &plan->ranges[i]);
    }
    put_u32(&encoder, plan->state_count);
    for (uint32_t i = 0; i < plan->state_count; i++) {
        put_state(&encoder, &plan->states[i]);
    }
    put_u64(&encoder, plan->state_bytes);
    put_u32(&encoder, plan->value_ranges != NULL);
    for (size_t i = 0; plan->value_ranges && i < (size_t)plan->profile_count * plan->input_count;
         i++) {
        put_range(&encoder, &plan->value_ranges[i]);
    }
    put_u32(&encoder, plan->unbounded_count);
    for (uint32_t i = 0; i < plan->unbounded_count; i++) {
        put_string(&encoder, plan->unbounded_sizes[i]);
    }
    put_u32(&encoder, plan->target_count);
    for (uint32_t i = 0; i < plan->target_count; i++) {
        put_target(&encoder, &plan->targets[i]);
    }
    for (size_t i = 0; i < (size_t)plan->target_count * plan->profile_count; i++) {
        put_program(&encoder, &plan->programs[i]);
    }
    return encoder.size;
}
