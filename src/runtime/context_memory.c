// Keeps a context's memory in step with its shapes and its reservation.
#include "runtime/context.h"

// The address of a buffer that is empty, so that kernels never do arithmetic on NULL.
static _Alignas(ARENA_ALIGNMENT) const uint8_t NOTHING[1];

static void *address_in(const void *base, uint64_t offset) {
    return base ? (void *)((uintptr_t)base + offset) : (void *)NOTHING;
}

void *port_address_for_caller(const thimble_context *context, size_t port) {
    const PortGeometry *geometry = &context->geometry.ports[port];
    if (geometry->has_copy[THIMBLE_HOST]) {
        return address_in(context->io[THIMBLE_HOST].memory, geometry->copy_offsets[THIMBLE_HOST]);
    }
    return address_in(context->bindings[port].data, 0);
}

void *port_address_for_kernels(const thimble_context *context, size_t port) {
    const PortGeometry *geometry = &context->geometry.ports[port];
    if (geometry->has_copy[THIMBLE_DEVICE]) {
        return address_in(context->io[THIMBLE_DEVICE].memory,
                          geometry->copy_offsets[THIMBLE_DEVICE]);
    }
    return port_address_for_caller(context, port);
}

static void set_addresses(thimble_context *context) {
    const Geometry *geometry = &context->geometry;
    const PlanProgram *program = geometry_program(geometry);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        void **address = &context->addresses[i];
        if (buffer->kind == BUFFER_ARENA) {
            *address = address_in(context->arena->block.memory, geometry->buffer_offsets[i]);
        } else if (buffer->kind == BUFFER_WEIGHT) {
            *address = address_in(context->engine->state->weights_address, buffer->position);
        } else {
            *address = port_address_for_kernels(context, port_of_buffer(geometry->plan, buffer));
        }
    }
}

thimble_status context_solve(thimble_context *context, thimble_error *error) {
    if (context->is_solved) {
        return THIMBLE_OK;
    }
    Geometry *geometry = &context->geometry;
    const Plan *plan = geometry->plan;
    for (size_t i = 0; i < port_count(plan); i++) {
        if (i < plan->input_count && !context->bindings[i].is_set) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT, "input \"%s\" has not been set",
                        plan->inputs[i].name);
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

// Needs the arena's turn.
static thimble_status fit_memory(thimble_context *context, Needs needs, bool is_capturing,
                                 thimble_error *error) {
    Account *account = &context->engine->state->account;
    Resize resizes[] = {
        {account, &context->io[THIMBLE_HOST], needs.io[THIMBLE_HOST], "outputs"},
        {account, &context->io[THIMBLE_DEVICE], needs.io[THIMBLE_DEVICE], "inputs and outputs"},
        {0},
    };
    TRY(arena_plan_resize(context->arena, &context->tenant, needs.arena, &resizes[2], error));
    bool fits = true;
    for (size_t i = 0; i < COUNT_OF(resizes); i++) {
        fits &= resizes[i].bytes == resizes[i].block->bytes;
    }
    if (!fits) {
        if (is_capturing) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "the context cannot resize its memory while the stream is capturing. Run "
                        "once at these shapes before the capture, or reserve for them");
        }
        thimble_memory_use before = account_use(account);
        size_t output_bytes = context->io[THIMBLE_HOST].bytes;
        TRY(arena_wait(context->arena, error));
        thimble_status status = blocks_resize(resizes, COUNT_OF(resizes), error);
        context->has_results &= context->io[THIMBLE_HOST].bytes == output_bytes;
        TRY(status);
        engine_log_step(context->engine, "sized a context for its shapes", before);
    }
    context->tenant.bytes = needs.arena;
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
    thimble_status status = fit_memory(context, needs, job.is_capturing, error);
    if (status == THIMBLE_OK) {
        set_addresses(context);
        status = function(context, &job, error);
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
    thimble_status status = fit_memory(context, needs, false, error);
    end_turn(context);
    return status;
}

thimble_status thimble_context_reserve(thimble_context *context, const thimble_usage *usage,
                                       thimble_error *error) {
    static const thimble_usage defaults;
    usage = usage ? usage : &defaults;
    Geometry *geometry = &context->geometry;
    Needs needs;
    context->is_solved = false;
    TRY(geometry_set_homes(geometry, usage, error));
    TRY(geometry_cover(geometry, usage->input_shapes, NULL, &needs, error));

    TRY(gpu_enter(&context->engine->gpu, error));
    thimble_status status = allocate_reservation(context, needs, error);
    gpu_leave(&context->engine->gpu);
    TRY(status);

    // Only now, so that a refusal leaves an earlier reservation whole.
    return geometry_cover(geometry, usage->input_shapes, context->reserved_orders,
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
}

void thimble_context_trim(thimble_context *context) {
    const thimble_engine *engine = context->engine;
    bool has_entered = gpu_enter_to_clean_up(&engine->gpu);
    engine_enter(engine, RESIDENCY_AS_IT_IS, NULL);
    context_release_working_memory(context);
    engine_leave(engine);
    gpu_leave_if(&engine->gpu, has_entered);

    block_release(&engine->state->account, &context->io[THIMBLE_HOST]);
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        context->reserved_orders[profile].count = 0;
    }
    context->reserved = (Needs){0};
    context->is_solved = false;
    context->has_results = false;
}
