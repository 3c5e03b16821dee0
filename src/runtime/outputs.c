#include "runtime/outputs.h"

#include "base/element.h"
#include "base/shape.h"
#include "runtime/forecast.h"
#include "runtime/memory/growth.h"

#include <inttypes.h>

uint64_t port_room(const thimble_context *context, size_t port) {
    const Binding *binding = &context->bindings[port];
    uint64_t bytes = context->geometry.ports[port].bytes;
    bool is_callers = port >= context->engine->plan.input_count && binding->home != HOME_CONTEXT;
    return is_callers ? smaller_of(bytes, binding->capacity) : bytes;
}

static bool ports_overlap(const thimble_context *context, size_t first, size_t second) {
    const Binding *bindings = context->bindings;
    uintptr_t a = (uintptr_t)bindings[first].data;
    uintptr_t b = (uintptr_t)bindings[second].data;
    uint64_t a_bytes = port_room(context, first);
    uint64_t b_bytes = port_room(context, second);
    return bindings[first].home == bindings[second].home && a_bytes > 0 && b_bytes > 0 &&
           a < b + b_bytes && b < a + a_bytes;
}

// Steps write outputs while inputs and other outputs are still being read.
static thimble_status check_no_overlap(const thimble_context *context, uint32_t output, size_t end,
                                       thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    size_t port = (size_t)plan->input_count + output;
    for (size_t other = 0; other < end; other++) {
        if (other != port && ports_overlap(context, port, other)) {
            return FAIL(
                error, THIMBLE_ERROR_ARGUMENT,
                "the buffer of output \"%s\" overlaps that of \"%s\". Give it one of its own",
                plan->outputs[output].name, declared_port(plan, other)->name);
        }
    }
    return THIMBLE_OK;
}

static thimble_status ask_allocator(Binding *binding, const PlanPort *declared, uint32_t output,
                                    const thimble_shape *shape, uint64_t bytes,
                                    thimble_error *error) {
    const thimble_output_request request = {binding->allocator.user, (int)output, *shape, bytes};
    binding->data = binding->allocator.allocate(&request);
    binding->capacity = bytes;
    if (!binding->data && bytes > 0) {
        return FAIL(error, THIMBLE_ERROR_MEMORY,
                    "the allocator of output \"%s\" gave no memory for its %s", declared->name,
                    size_text((int64_t)bytes).text);
    }
    return THIMBLE_OK;
}

// Those before `end` are the ports that it must not overlap.
static thimble_status take_callers_buffer(thimble_context *context, uint32_t output, size_t end,
                                          thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    const PlanPort *declared = &plan->outputs[output];
    const Sizes *sizes = &context->geometry.sizes;
    Binding *binding = &context->bindings[plan->input_count + output];
    uint64_t bytes = context->geometry.ports[plan->input_count + output].bytes;
    if (binding->home == HOME_CONTEXT) {
        return THIMBLE_OK;
    }
    thimble_shape shape = {(int)declared->rank};
    for (uint32_t axis = 0; axis < declared->rank; axis++) {
        shape.dims[axis] = sizes_integer(sizes, sizes_largest_dim(sizes, declared, axis));
    }
    if (binding->allocator.allocate) {
        TRY(ask_allocator(binding, declared, output, &shape, bytes, error));
        TRY(context_check_data(context, declared, binding->data, binding->allocator.location,
                               error));
    }
    if (binding->capacity < bytes && !sizes_lack_bound(sizes, declared)) {
        TRY(forecast_shape(context, declared, &shape, error));
        bytes = (uint64_t)shape_elements(&shape) * type_size(declared->type);
    }
    if (binding->capacity < bytes) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "output \"%s\" is %s and takes %" PRIu64 " bytes, but its buffer has %zu",
                    declared->name, written_shape(&shape).text, bytes, binding->capacity);
    }
    return check_no_overlap(context, output, end, error);
}

thimble_status outputs_prepare(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    for (uint32_t i = 0; i < plan->output_count; i++) {
        size_t port = (size_t)plan->input_count + i;
        if (context->geometry.ports[port].lacks_bound) {
            context->geometry.ports[port].bytes = 0;
            context->own_outputs[i].is_ready = false;
        } else {
            TRY(take_callers_buffer(context, i, port, error));
        }
    }
    return THIMBLE_OK;
}

thimble_status output_fit(thimble_context *context, uint32_t output, CudaStream stream,
                          thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    PortGeometry *port = &context->geometry.ports[plan->input_count + output];
    OwnOutput *own = &context->own_outputs[output];
    uint64_t bytes = 0;
    TRY(geometry_port_bytes(&context->geometry, (size_t)plan->input_count + output, &bytes, error));
    if (own->is_ready && bytes <= port->bytes) {
        return THIMBLE_OK;
    }
    port->bytes = bytes;
    TRY(take_callers_buffer(context, output, port_count(plan), error));
    for (int location = 0; location < LOCATION_COUNT; location++) {
        Block *block = &own->blocks[location];
        block->location = (thimble_location)location;
        uint64_t wanted = port->has_copy[location] ? align_up(bytes, ARENA_ALIGNMENT) : 0;
        if (wanted > block->bytes || growth_gives_back(context, block->bytes, wanted)) {
            TRY(growth_wait(context, stream, error));
            BlockResize resize = {&context->engine->state->account, block, wanted, "an output"};
            TRY(blocks_resize(&resize, 1, error));
        }
    }
    own->is_ready = true;
    context_set_addresses(context);
    return THIMBLE_OK;
}

void outputs_release(thimble_context *context, thimble_location location) {
    const Plan *plan = &context->engine->plan;
    for (uint32_t i = 0; plan_grows(plan) && i < plan->output_count; i++) {
        block_release(&context->engine->state->account, &context->own_outputs[i].blocks[location]);
    }
}
