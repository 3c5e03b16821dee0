#include "runtime/memory/growth.h"

#include "runtime/memory/budget.h"
#include "runtime/memory/poison.h"
#include "runtime/outputs.h"

#include <string.h>

static bool is_on_gpu(const thimble_context *context) {
    return context->engine->backend->location == THIMBLE_DEVICE;
}

bool growth_gives_back(const thimble_context *context, uint64_t held, uint64_t wanted) {
    return !context->has_reservation && held - held / 4 > wanted;
}

thimble_status growth_wait(thimble_context *context, CudaStream stream, thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    if (stream) {
        TRY(cuda_check(driver, driver->cuStreamSynchronize(stream), "make room for a size", error));
    }
    return arena_wait(context->arena, error);
}

void growth_forget(thimble_context *context) {
    if (plan_grows(&context->engine->plan)) {
        memset(context->geometry.capacities, 0, context->engine->max_buffers * sizeof(uint64_t));
    }
}

static bool grows_in_arena(const Geometry *geometry, const PlanBuffer *buffer) {
    return buffer->kind == BUFFER_ARENA && buffer_grows(geometry, buffer);
}

// ---- Moving the arena ----

// Places the buffers for their capacities, and says what the arena must become.
static thimble_status plan_arena(thimble_context *context, BlockResize *resize, uint64_t *bytes,
                                 thimble_error *error) {
    Geometry *geometry = &context->geometry;
    TRY(geometry_place(geometry, error));
    TRY(budget_check(geometry, geometry->needs, error));
    *bytes = larger_of(geometry->needs.arena, context->reserved.arena);
    return arena_plan_resize(context->arena, &context->tenant, *bytes, resize, error);
}

static thimble_status resize_arena(thimble_context *context, const BlockResize *resize,
                                   uint64_t bytes, thimble_error *error) {
    thimble_memory_use before = account_use(&context->engine->state->account);
    TRY(blocks_resize(resize, 1, error));
    context->tenant.bytes = bytes;
    context->held.arena = bytes;
    context->reserved.arena = context->has_reservation ? bytes : 0;
    context_set_addresses(context);
    engine_log_step(context->engine, "sized a context for its data", before);
    return THIMBLE_OK;
}

// Copies the live buffers to `aside`, one after another; or back from there.
static thimble_status move_live_buffers(thimble_context *context, const Block *aside,
                                        bool goes_back, CudaStream stream, thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    uintptr_t place = (uintptr_t)aside->memory;
    for (uint32_t i = 0; i < geometry_program(&context->geometry)->buffer_count; i++) {
        uint64_t bytes = context->kept_bytes[i];
        uintptr_t to = goes_back ? (uintptr_t)context->addresses[i] : place;
        uintptr_t from = goes_back ? place : (uintptr_t)context->addresses[i];
        if (bytes > 0 && is_on_gpu(context)) {
            TRY(cuda_check(driver, driver->cuMemcpyDtoDAsync_v2(to, from, bytes, stream),
                           "move a tensor", error));
        } else if (bytes > 0) {
            memcpy((void *)to, (const void *)from, bytes);
        }
        place += align_up(bytes, ARENA_ALIGNMENT);
    }
    return growth_wait(context, stream, error);
}

// Returns their sum.
static uint64_t note_live_buffers(const Launch *launch) {
    thimble_context *context = launch->context;
    const Geometry *geometry = &context->geometry;
    const PlanProgram *program = geometry_program(geometry);
    uint32_t step = (uint32_t)(launch->step - program->steps);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        bool has_begun = buffer->first_step < step + launch->is_repeated;
        bool is_live = buffer->kind == BUFFER_ARENA && has_begun && step <= buffer->last_step;
        uint64_t used =
            buffer_grows(geometry, buffer) ? context->wanted_bytes[i] : geometry->buffer_bytes[i];
        context->kept_bytes[i] = is_live ? used : 0;
        sum += align_up(context->kept_bytes[i], ARENA_ALIGNMENT);
    }
    return sum;
}

// What has grown within this run will go on growing, so it gets half as much again.
static void raise_capacities(thimble_context *context) {
    Geometry *geometry = &context->geometry;
    const PlanProgram *program = geometry_program(geometry);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        uint64_t bytes = 0;
        // Another step's size may be absurd only because not all its symbols are set.
        if (grows_in_arena(geometry, &program->buffers[i]) &&
            geometry_buffer_bytes(geometry, &program->buffers[i], &bytes, NULL) == THIMBLE_OK) {
            uint64_t earlier = context->wanted_bytes[i];
            bytes += earlier > 0 && bytes > earlier ? bytes / 2 : 0;
            geometry->capacities[i] = larger_of(geometry->capacities[i], bytes);
        }
    }
}

static thimble_status move_through(const Launch *launch, Block *aside, CudaStream stream,
                                   thimble_error *error) {
    thimble_context *context = launch->context;
    const BlockResize room = {&context->engine->state->account, aside, note_live_buffers(launch),
                              "the activations that are kept while their memory grows"};
    BlockResize resize;
    uint64_t bytes = 0;
    raise_capacities(context);
    TRY(plan_arena(context, &resize, &bytes, error));
    TRY(blocks_resize(&room, 1, error));
    TRY(move_live_buffers(context, aside, false, stream, error));
    TRY(resize_arena(context, &resize, bytes, error));
    return move_live_buffers(context, aside, true, stream, error);
}

static thimble_status grow_arena(const Launch *launch, CudaStream stream, thimble_error *error) {
    thimble_context *context = launch->context;
    Block aside = {.location = context->arena->block.location};
    if (!is_on_gpu(context)) {
        poison_arena(context, false);
    }
    thimble_status status = move_through(launch, &aside, stream, error);
    if (status != THIMBLE_OK) {
        growth_wait(context, stream, NULL);
        growth_forget(context);
        context->is_solved = false;
    }
    block_release(&context->engine->state->account, &aside);
    if (!is_on_gpu(context)) {
        poison_arena(context, true);
    }
    return status;
}

// ---- A run ----

static thimble_status make_room_for(const Launch *launch, uint32_t index, CudaStream stream,
                                    thimble_error *error) {
    thimble_context *context = launch->context;
    const Geometry *geometry = &context->geometry;
    const PlanBuffer *buffer = &geometry_program(geometry)->buffers[index];
    uint64_t bytes = 0;
    TRY(geometry_buffer_bytes(geometry, buffer, &bytes, error));
    if (buffer->kind == BUFFER_ARENA) {
        if (bytes > geometry->capacities[index]) {
            TRY(grow_arena(launch, stream, error));
        }
        context->wanted_bytes[index] = larger_of(context->wanted_bytes[index], bytes);
        return THIMBLE_OK;
    }
    const PortGeometry *port = &geometry->ports[port_of_buffer(geometry->plan, buffer)];
    if (port->lacks_bound) {
        TRY(output_fit(context, (uint32_t)buffer->position, stream, error));
    }
    if (bytes > port->bytes) {
        return FAIL(error, THIMBLE_ERROR_ENGINE,
                    "the engine's plan reaches past an output. Rebuild the engine");
    }
    return THIMBLE_OK;
}

thimble_status growth_make_room(const Launch *launch, CudaStream stream, thimble_error *error) {
    const Geometry *geometry = &launch->context->geometry;
    for (uint32_t i = 0; plan_grows(geometry->plan) && i < launch->step->operand_count; i++) {
        uint32_t index = launch->step->operands[i];
        if (buffer_grows(geometry, &geometry_program(geometry)->buffers[index])) {
            TRY(make_room_for(launch, index, stream, error));
        }
    }
    return THIMBLE_OK;
}

static void begin_run(thimble_context *context) {
    Geometry *geometry = &context->geometry;
    if (geometry->capacity_profile != geometry->profile) {
        growth_forget(context);
        geometry->capacity_profile = geometry->profile;
    }
    memset(context->wanted_bytes, 0, context->engine->max_buffers * sizeof(uint64_t));
    for (uint32_t i = 0; i < geometry->plan->symbol_count; i++) {
        if (geometry->plan->symbols[i].is_unbounded) {
            sizes_set_index(&geometry->sizes, i, 0);
        }
    }
}

static thimble_status shrink_arena(thimble_context *context, thimble_error *error) {
    Geometry *geometry = &context->geometry;
    uint32_t count = geometry_program(geometry)->buffer_count;
    uint64_t held = 0;
    uint64_t wanted = 0;
    for (uint32_t i = 0; i < count; i++) {
        held += geometry->capacities[i];
        wanted += context->wanted_bytes[i];
    }
    if (!growth_gives_back(context, held, wanted)) {
        return THIMBLE_OK;
    }
    memcpy(geometry->capacities, context->wanted_bytes, count * sizeof(uint64_t));
    BlockResize resize;
    uint64_t bytes = 0;
    TRY(plan_arena(context, &resize, &bytes, error));
    TRY(growth_wait(context, NULL, error));
    return resize_arena(context, &resize, bytes, error);
}

thimble_status perform_growing(thimble_context *context, JobFunction *function, const Job *job,
                               thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    begin_run(context);
    TRY(function(context, job, error));
    for (uint32_t i = 0; i < plan->output_count; i++) { // no step writes one that is always empty
        if (context->geometry.ports[plan->input_count + i].lacks_bound) {
            TRY(output_fit(context, i, NULL, error));
        }
    }
    return shrink_arena(context, error);
}
