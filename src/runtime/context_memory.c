// Keeps a context's memory in step with its shapes and its reservation.
#include "base/options.h"
#include "runtime/context.h"
#include "runtime/memory/budget.h"
#include "runtime/memory/growth.h"
#include "runtime/outputs.h"

// The address of a buffer that is empty, so that kernels never do arithmetic on NULL.
static _Alignas(ARENA_ALIGNMENT) const uint8_t NOTHING[1];

static void *address_in(const void *base, uint64_t offset) {
    return base ? (void *)((uintptr_t)base + offset) : (void *)NOTHING;
}

static void *address_of_copy(const thimble_context *context, size_t port,
                             thimble_location location) {
    const PortGeometry *geometry = &context->geometry.ports[port];
    if (geometry->lacks_bound) {
        const OwnOutput *own = &context->own_outputs[port - context->engine->plan.input_count];
        return address_in(own->blocks[location].memory, 0);
    }
    return address_in(context->io[location].memory, geometry->copy_offsets[location]);
}

void *port_address_for_caller(const thimble_context *context, size_t port) {
    const PortGeometry *geometry = &context->geometry.ports[port];
    if (geometry->has_copy[THIMBLE_HOST]) {
        return address_of_copy(context, port, THIMBLE_HOST);
    }
    return address_in(context->bindings[port].data, 0);
}

void *port_address_for_kernels(const thimble_context *context, size_t port) {
    const PortGeometry *geometry = &context->geometry.ports[port];
    if (geometry->has_copy[THIMBLE_DEVICE]) {
        return address_of_copy(context, port, THIMBLE_DEVICE);
    }
    return port_address_for_caller(context, port);
}

void context_set_addresses(thimble_context *context) {
    const Geometry *geometry = &context->geometry;
    const PlanProgram *program = geometry_program(geometry);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        void **address = &context->addresses[i];
        if (buffer->kind == BUFFER_ARENA) {
            *address = address_in(context->arena->block.memory, geometry->buffer_offsets[i]);
        } else if (buffer->kind == BUFFER_WEIGHT) {
            *address = address_in(context->engine->state->weights_address, buffer->position);
        } else if (buffer->kind == BUFFER_STATE) {
            *address = address_in(context->states.block.memory, buffer->position);
        } else if (buffer->kind == BUFFER_CHECK) {
            *address =
                address_in(context->check_slots_for_kernels, buffer->position * sizeof(int64_t));
        } else {
            *address = port_address_for_kernels(context, port_of_buffer(geometry->plan, buffer));
        }
        // A GPU's kernels are never given an address on the host, even one that they do not use.
        if (*address == NOTHING && context->engine->backend->location == THIMBLE_DEVICE) {
            *address = context->arena->block.memory;
        }
    }
}

// The last run's shapes can be worked out only as long as its geometry stands.
static thimble_status leave_geometry(thimble_context *context, thimble_error *error) {
    TRY(context_settle_results(context, error));
    context->last_run = RUN_FINISHED;
    context->is_solved = false;
    return THIMBLE_OK;
}

thimble_status context_solve(thimble_context *context, thimble_error *error) {
    if (context->is_solved) {
        return THIMBLE_OK;
    }
    TRY(leave_geometry(context, error));
    Geometry *geometry = &context->geometry;
    const Plan *plan = geometry->plan;
    for (size_t i = 0; i < port_count(plan); i++) {
        if (i < required_input_count(plan) && !context->bindings[i].is_set) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT, "input \"%s\" has not been set",
                        plan->inputs[i].name);
        }
        if (i < plan->input_count && !context->bindings[i].is_set) {
            // It is where the kernels are, so that nothing is copied or waited for.
            bool is_cuda = plan->device == THIMBLE_DEVICE_CUDA;
            context->bindings[i].home = is_cuda ? HOME_DEVICE : HOME_HOST;
            context->input_shapes[i] = (thimble_shape){THIMBLE_UNKNOWN};
        }
        geometry->ports[i].home = context->bindings[i].home;
    }
    TRY(geometry_solve(geometry, context->input_shapes, error));

    // Packing is not monotonic: smaller shapes can need more than the reserved ones did.
    const PlacementOrder *order = &context->reserved_orders[geometry->profile];
    if (order->count > 0 && geometry->needs.arena > context->reserved.arena) {
        geometry_try_order(geometry, order);
    }
    context->is_solved = true;
    context->solution_count++;
    return THIMBLE_OK;
}

// The input's data is gone, so the caller must set it again.
static void forget_own_input(thimble_context *context, uint32_t input) {
    context->own_inputs[input].bytes = 0;
    if (context->bindings[input].home == HOME_CONTEXT) {
        context->bindings[input] = (Binding){0};
        context->is_solved = false;
    }
}

typedef enum Occasion {
    FOR_RUN,
    FOR_CAPTURE,
    FOR_RESERVATION // of what the geometry has just covered
} Occasion;

// Fills the context's list of resizes, and corrects `needs` for inputs that it has room for.
static thimble_status list_resizes(thimble_context *context, Occasion occasion, Needs *needs,
                                   thimble_error *error) {
    Account *account = &context->engine->state->account;
    BlockResize *resizes = context->resizes;
    resizes[0] =
        (BlockResize){account, &context->io[THIMBLE_HOST], needs->io[THIMBLE_HOST], "outputs"};
    resizes[1] = (BlockResize){account, &context->io[THIMBLE_DEVICE], needs->io[THIMBLE_DEVICE],
                               "inputs and outputs"};
    needs->inputs = 0;
    for (uint32_t i = 0; i < context->engine->plan.input_count; i++) {
        OwnInput *input = &context->own_inputs[i];
        uint64_t reserved = occasion == FOR_RESERVATION ? context->geometry.ports[i].covered_bytes
                                                        : input->reserved_bytes;
        uint64_t bytes = larger_of(input->bytes, reserved);
        resizes[SHARED_BLOCK_COUNT + i] = (BlockResize){account, &input->block, bytes, "an input"};
        needs->inputs += bytes;
    }
    return arena_plan_resize(context->arena, &context->tenant, needs->arena, &resizes[2], error);
}

static bool changes_size(const BlockResize *resize) {
    return resize->bytes != resize->block->bytes;
}

static thimble_status apply_resizes(thimble_context *context, int count, thimble_error *error) {
    const BlockResize *resizes = context->resizes;
    thimble_memory_use before = account_use(&context->engine->state->account);
    TRY(arena_wait(context->arena, error));
    TRY(blocks_check_room(resizes, count, error));
    context->has_results &= !changes_size(&resizes[0]);
    for (int i = SHARED_BLOCK_COUNT; i < count; i++) {
        if (changes_size(&resizes[i])) {
            forget_own_input(context, (uint32_t)(i - SHARED_BLOCK_COUNT));
        }
    }
    TRY(blocks_resize(resizes, count, error));
    engine_log_step(context->engine, "sized a context for its shapes", before);
    return THIMBLE_OK;
}

// Needs the arena's turn.
static thimble_status fit_memory(thimble_context *context, Needs needs, Occasion occasion,
                                 thimble_error *error) {
    int count = SHARED_BLOCK_COUNT + (int)context->engine->plan.input_count;
    TRY(list_resizes(context, occasion, &needs, error));
    TRY(budget_check(&context->geometry, needs, error));
    bool fits = true;
    for (int i = 0; i < count; i++) {
        fits &= !changes_size(&context->resizes[i]);
    }
    if (!fits && occasion == FOR_CAPTURE) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the context cannot resize its memory while the stream is capturing. Run "
                    "once at these shapes before the capture, or reserve for them");
    }
    if (!fits) {
        TRY(apply_resizes(context, count, error));
    }
    context->tenant.bytes = needs.arena;
    context->held = needs;
    return THIMBLE_OK;
}

// Makes the engine's memory stay, and takes the arena's turn. Needs the CUDA context current.
static thimble_status begin_turn(thimble_context *context, bool is_capturing,
                                 thimble_error *error) {
    Residency residency = is_capturing ? RESIDENCY_REQUIRED : RESIDENCY_RESTORED;
    TRY(engine_enter(context->engine, residency, error));
    monitor_lock(&context->arena->turn);
    return THIMBLE_OK;
}

static void end_turn(thimble_context *context) {
    monitor_unlock(&context->arena->turn);
    engine_leave(context->engine);
}

static thimble_status perform_on_device(thimble_context *context, JobFunction *function, Job job,
                                        thimble_error *error) {
    TRY(gpu_check_capture(&context->engine->gpu, job.stream, &job.is_capturing, error));
    TRY(begin_turn(context, job.is_capturing, error));
    Needs needs = larger_needs(context->geometry.needs, context->reserved);
    thimble_status status =
        fit_memory(context, needs, job.is_capturing ? FOR_CAPTURE : FOR_RUN, error);
    if (status == THIMBLE_OK) {
        context_set_addresses(context);
        context->has_results = false;
        context->last_run = RUN_FINISHED;
        status = plan_grows(&context->engine->plan)
                     ? perform_growing(context, function, &job, error)
                     : function(context, &job, error);
    }
    end_turn(context);
    return status;
}

thimble_status context_perform(thimble_context *context, JobFunction *function, Job job,
                               thimble_error *error) {
    TRY(gpu_enter(&context->engine->gpu, error));
    thimble_status status = perform_on_device(context, function, job, error);
    gpu_leave(&context->engine->gpu);
    return status;
}

static thimble_status allocate_reservation(thimble_context *context, Needs needs,
                                           thimble_error *error) {
    TRY(begin_turn(context, false, error));
    thimble_status status = fit_memory(context, needs, FOR_RESERVATION, error);
    end_turn(context);
    return status;
}

thimble_status thimble_context_reserve(thimble_context *context, const thimble_usage *usage,
                                       thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    static const thimble_usage defaults;
    usage = usage ? usage : &defaults;
    Geometry *geometry = &context->geometry;
    Needs needs;
    TRY(leave_geometry(context, error));
    TRY(geometry_set_homes(geometry, usage, error));
    TRY(geometry_cover(geometry, geometry_shapes_of(geometry, usage), NULL, &needs, error));

    TRY(gpu_enter(&context->engine->gpu, error));
    thimble_status status = allocate_reservation(context, needs, error);
    gpu_leave(&context->engine->gpu);
    TRY(status);

    // Only now, so that a refusal leaves an earlier reservation whole.
    context->has_reservation = true;
    for (uint32_t i = 0; i < geometry->plan->input_count; i++) {
        context->own_inputs[i].reserved_bytes = geometry->ports[i].covered_bytes;
    }
    return geometry_cover(geometry, geometry_shapes_of(geometry, usage), context->reserved_orders,
                          &context->reserved, error);
}

void context_release_working_memory(thimble_context *context) {
    monitor_lock(&context->arena->turn);
    arena_vacate(context->arena, &context->tenant);
    monitor_unlock(&context->arena->turn);
    if (context->engine->backend->forget) {
        context->engine->backend->forget(context);
    }
    block_release(&context->engine->state->account, &context->io[THIMBLE_DEVICE]);
    outputs_release(context, THIMBLE_DEVICE);
}

static void enter_and_release_working_memory(thimble_context *context) {
    const thimble_engine *engine = context->engine;
    bool has_entered = gpu_enter_to_clean_up(&engine->gpu);
    engine_enter(engine, RESIDENCY_AS_IT_IS, NULL);
    context_release_working_memory(context);
    engine_leave(engine);
    gpu_leave_if(&engine->gpu, has_entered);
    context->held.arena = 0;
    context->held.io[THIMBLE_DEVICE] = 0;
}

// The memory for the last shapes may be in the way of an input for the next, under a budget.
static thimble_status make_room_for_inputs(thimble_context *context, uint64_t bytes,
                                           thimble_error *error) {
    Needs needs = context->held;
    needs.inputs = bytes;
    if (!geometry_allows(&context->geometry, needs)) {
        Needs kept = {.io[THIMBLE_HOST] = context->io[THIMBLE_HOST].bytes, .inputs = bytes};
        TRY(budget_check(&context->geometry, kept, error));
        enter_and_release_working_memory(context);
    }
    return THIMBLE_OK;
}

thimble_status context_size_own_input(thimble_context *context, uint32_t input, uint64_t bytes,
                                      thimble_error *error) {
    Account *account = &context->engine->state->account;
    OwnInput *own = &context->own_inputs[input];
    bytes = align_up(bytes, ARENA_ALIGNMENT);
    BlockResize resize = {account, &own->block, larger_of(bytes, own->reserved_bytes), "an input"};
    if (changes_size(&resize)) {
        uint64_t all_inputs = resize.bytes;
        for (uint32_t i = 0; i < context->engine->plan.input_count; i++) {
            all_inputs += i == input ? 0 : context->own_inputs[i].block.bytes;
        }
        TRY(make_room_for_inputs(context, all_inputs, error));
        TRY(gpu_enter(&context->engine->gpu, error));
        thimble_status status = blocks_resize(&resize, 1, error);
        gpu_leave(&context->engine->gpu);
        if (status != THIMBLE_OK && status != THIMBLE_ERROR_OVER_CAP) {
            forget_own_input(context, input);
        }
        TRY(status);
    }
    own->bytes = bytes;
    return THIMBLE_OK;
}

void thimble_context_trim(thimble_context *context) {
    const thimble_engine *engine = context->engine;
    enter_and_release_working_memory(context);
    bool has_entered = gpu_enter_to_clean_up(&engine->gpu);
    for (uint32_t i = 0; i < engine->plan.input_count; i++) {
        forget_own_input(context, i);
        context->own_inputs[i].reserved_bytes = 0;
        block_release(&engine->state->account, &context->own_inputs[i].block);
    }
    block_release(&engine->state->account, &context->io[THIMBLE_HOST]);
    outputs_release(context, THIMBLE_HOST);
    growth_forget(context);
    gpu_leave_if(&engine->gpu, has_entered);
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        context->reserved_orders[profile].count = 0;
    }
    context->has_reservation = false;
    context->reserved = (Needs){0};
    context->held = (Needs){0};
    context->is_solved = false;
    context->has_results = false;
}
