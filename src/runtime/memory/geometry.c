#include "runtime/memory/geometry.h"

#include "base/element.h"
#include "base/options.h"
#include "format/placement.h"
#include "runtime/engine.h"

Geometry geometry_carve(const thimble_engine *engine, Carver *carver) {
    const Plan *plan = &engine->plan;
    size_t work_bytes = 0;
    for (uint32_t profile = 0; profile < plan->profile_count; profile++) {
        work_bytes = larger_of(work_bytes, placement_work_bytes(&engine->programs[profile]));
    }
    Geometry geometry = {
        .plan = plan, .programs = engine->programs, .shares_buffers = engine->info.shares_buffers};
    geometry.sizes = sizes_carve(plan, engine->repeat_masks, carver);
    geometry.ports = CARVE(carver, PortGeometry, port_count(plan));
    geometry.buffer_bytes = CARVE(carver, uint64_t, engine->max_buffers);
    geometry.buffer_offsets = CARVE(carver, uint64_t, engine->max_buffers);
    geometry.placement_work = carve_bytes(carver, work_bytes, sizeof(uint64_t));
    geometry.spare_order = CARVE(carver, uint32_t, engine->max_buffers);
    geometry.usage_shapes =
        CARVE(carver, thimble_shape, plan->optional_count ? plan->input_count : 0);
    geometry.capacities = CARVE(carver, uint64_t, plan_grows(plan) ? engine->max_buffers : 0);
    return geometry;
}

thimble_status home_of_location(const Plan *plan, thimble_location location, PortHome *home,
                                thimble_error *error) {
    if (location != THIMBLE_HOST && location != THIMBLE_DEVICE) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%d is not a thimble_location", (int)location);
    }
    if (location == THIMBLE_DEVICE && plan->device != THIMBLE_DEVICE_CUDA) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a CPU engine cannot use device memory. Pass host memory, or build the engine "
                    "with `device=cuda`");
    }
    *home = location == THIMBLE_DEVICE ? HOME_DEVICE : HOME_HOST;
    return THIMBLE_OK;
}

static thimble_status home_of_inputs(const Plan *plan, const thimble_usage *usage, PortHome *home,
                                     thimble_error *error) {
    TRY(home_of_location(plan, usage->input_location, home, error));
    switch (usage->input_owner) {
    case THIMBLE_INPUT_OWNER_DEFAULT:
        *home = plan->device == THIMBLE_DEVICE_CPU ? HOME_CONTEXT : *home;
        return THIMBLE_OK;
    case THIMBLE_INPUT_OWNER_CALLER:
        return THIMBLE_OK;
    case THIMBLE_INPUT_OWNER_CONTEXT:
        if (*home == HOME_DEVICE) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "the input buffers that a context owns are on the host, not the device");
        }
        *home = HOME_CONTEXT;
        return THIMBLE_OK;
    default:
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%d is not a thimble_input_owner",
                    (int)usage->input_owner);
    }
}

const thimble_shape *geometry_shapes_of(Geometry *geometry, const thimble_usage *usage) {
    const Plan *plan = geometry->plan;
    if (!usage->input_shapes || plan->optional_count == 0) {
        return usage->input_shapes;
    }
    uint32_t required = required_input_count(plan);
    for (uint32_t i = 0; i < plan->input_count; i++) {
        geometry->usage_shapes[i] =
            i < required ? usage->input_shapes[i] : (thimble_shape){THIMBLE_UNKNOWN};
        if (i >= required && usage->optional_input_shapes) {
            geometry->usage_shapes[i] = usage->optional_input_shapes[i - required];
        }
    }
    return geometry->usage_shapes;
}

thimble_status geometry_set_homes(Geometry *geometry, const thimble_usage *usage,
                                  thimble_error *error) {
    const Plan *plan = geometry->plan;
    PortHome input_home = HOME_HOST;
    PortHome output_home = HOME_CONTEXT;
    TRY(CHECK_OPTIONS(usage, error));
    TRY(home_of_inputs(plan, usage, &input_home, error));
    if (usage->caller_owns_outputs) {
        TRY(home_of_location(plan, usage->output_location, &output_home, error));
    }
    for (size_t i = 0; i < port_count(plan); i++) {
        geometry->ports[i].home = i < plan->input_count ? input_home : output_home;
    }
    return THIMBLE_OK;
}

static thimble_status refuse_extreme(const Geometry *geometry, const char *extreme,
                                     thimble_error *error) {
    error_set(error, THIMBLE_ERROR_SHAPE, "the model cannot run on ");
    append_input_shapes(&geometry->sizes, error);
    error_append(error, ": a tensor would be %s", extreme);
    return THIMBLE_ERROR_SHAPE;
}

static thimble_status refuse_too_large(const Geometry *geometry, thimble_error *error) {
    return refuse_extreme(geometry, "larger than any memory. Use smaller shapes", error);
}

// Multiplies `bytes` by a size, unless the result would be absurd.
static thimble_status scale_by_size(const Geometry *geometry, SizeId id, uint64_t *bytes,
                                    thimble_error *error) {
    int64_t factor = sizes_integer(&geometry->sizes, id);
    if (geometry->sizes.has_wrapped[id] || factor > MAX_BYTES / (int64_t)larger_of(*bytes, 1)) {
        return refuse_too_large(geometry, error);
    }
    if (factor < 0) {
        return refuse_extreme(geometry, "of negative size. Use larger shapes", error);
    }
    *bytes *= (uint64_t)factor;
    return THIMBLE_OK;
}

static uint64_t own_input_bytes(const Geometry *geometry, size_t port) {
    bool is_own = port < geometry->plan->input_count && geometry->ports[port].home == HOME_CONTEXT;
    return is_own ? align_up(geometry->ports[port].bytes, ARENA_ALIGNMENT) : 0;
}

thimble_status geometry_port_bytes(const Geometry *geometry, size_t port, uint64_t *bytes,
                                   thimble_error *error) {
    const PlanPort *declared = declared_port(geometry->plan, port);
    *bytes = type_size(declared->type);
    for (uint32_t axis = 0; axis < declared->rank; axis++) {
        TRY(scale_by_size(geometry, sizes_largest_dim(&geometry->sizes, declared, axis), bytes,
                          error));
    }
    return THIMBLE_OK;
}

thimble_status geometry_buffer_bytes(const Geometry *geometry, const PlanBuffer *buffer,
                                     uint64_t *bytes, thimble_error *error) {
    *bytes = buffer->per_thread ? (uint64_t)geometry->threads : 1;
    return scale_by_size(geometry, buffer->bytes, bytes, error);
}

static bool is_absent(const Geometry *geometry, size_t port) {
    return port < geometry->plan->input_count && geometry->sizes.is_absent[port];
}

static thimble_status measure_ports(Geometry *geometry, thimble_error *error) {
    const Plan *plan = geometry->plan;
    for (size_t i = 0; i < port_count(plan); i++) {
        PortGeometry *port = &geometry->ports[i];
        port->bytes = 0;
        port->lacks_bound = sizes_lack_bound(&geometry->sizes, declared_port(plan, i));
        if (!port->lacks_bound && !is_absent(geometry, i)) {
            TRY(geometry_port_bytes(geometry, i, &port->bytes, error));
        }
        geometry->needs.inputs += own_input_bytes(geometry, i);
        port->has_copy[THIMBLE_HOST] = port->home == HOME_CONTEXT && i >= plan->input_count;
        // Managed memory is lent to the GPU before the run, so it must exist by then.
        bool is_shared =
            port->home == HOME_CONTEXT && geometry->shares_buffers && !port->lacks_bound;
        bool is_in_place = port->home == HOME_DEVICE || is_shared;
        port->has_copy[THIMBLE_DEVICE] = plan->device == THIMBLE_DEVICE_CUDA && !is_in_place;
        for (int location = 0; location < LOCATION_COUNT; location++) {
            uint64_t *used = &geometry->needs.io[location];
            port->copy_offsets[location] = *used;
            *used += port->has_copy[location] ? align_up(port->bytes, ARENA_ALIGNMENT) : 0;
            if (larger_of(*used, geometry->needs.inputs) > (uint64_t)MAX_BYTES) {
                return refuse_too_large(geometry, error);
            }
        }
    }
    return THIMBLE_OK;
}

static thimble_status measure_buffers(Geometry *geometry, thimble_error *error) {
    const PlanProgram *program = geometry_program(geometry);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        uint64_t *bytes = &geometry->buffer_bytes[i];
        if (buffer_grows(geometry, buffer)) {
            *bytes = geometry->profile == geometry->capacity_profile ? geometry->capacities[i] : 0;
        } else if (buffer_is_port(buffer) &&
                   is_absent(geometry, port_of_buffer(geometry->plan, buffer))) {
            *bytes = 0;
        } else {
            TRY(geometry_buffer_bytes(geometry, buffer, bytes, error));
        }
        sum += *bytes;
        if (sum > INT64_MAX / 4) {
            return refuse_too_large(geometry, error);
        }
        if (buffer_is_port(buffer) &&
            *bytes > geometry->ports[port_of_buffer(geometry->plan, buffer)].bytes) {
            return FAIL(error, THIMBLE_ERROR_ENGINE,
                        "the engine's plan reaches past an input or output. Rebuild the engine");
        }
    }
    return THIMBLE_OK;
}

static thimble_status check_listed_rows_fit(const Geometry *geometry, thimble_error *error) {
    const PlanProgram *program = geometry_program(geometry);
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (step->kind == STEP_FETCH_ROWS &&
            geometry_listed_rows(geometry, step) >
                geometry->buffer_bytes[step->operands[0]] / step->row_bytes) {
            return FAIL(error, THIMBLE_ERROR_ENGINE,
                        "the engine's plan fetches more rows than fit. Rebuild the engine");
        }
    }
    return THIMBLE_OK;
}

static uint64_t place(Geometry *geometry, const PlanProgram *program) {
    return place_buffers(program, geometry->buffer_bytes, geometry->buffer_offsets,
                         geometry->placement_work);
}

thimble_status geometry_place(Geometry *geometry, thimble_error *error) {
    TRY(measure_buffers(geometry, error));
    TRY(check_listed_rows_fit(geometry, error));
    geometry->needs.arena = place(geometry, geometry_program(geometry));
    return THIMBLE_OK;
}

thimble_status geometry_measure(Geometry *geometry, thimble_error *error) {
    geometry->needs = (Needs){0};
    TRY(measure_ports(geometry, error));
    return geometry_place(geometry, error);
}

static thimble_status accept_and_measure(Geometry *geometry, const thimble_shape *shapes,
                                         thimble_error *error) {
    TRY(accept_shapes(&geometry->sizes, shapes, geometry->only_profile, &geometry->profile, error));
    return geometry_measure(geometry, error);
}

thimble_status geometry_solve(Geometry *geometry, const thimble_shape *shapes,
                              thimble_error *error) {
    TRY(accept_and_measure(geometry, shapes, error));
    if (geometry_allows(geometry, geometry->needs)) {
        return THIMBLE_OK;
    }
    // Packing is not monotonic, and the stored order may be for another number of threads. If the
    // largest shapes fit the budget, then so do these in the order found for those.
    PlacementOrder order = {.buffers = geometry->spare_order};
    if (evaluate_largest(&geometry->sizes, geometry->profile, NULL) &&
        geometry_measure(geometry, NULL) == THIMBLE_OK) {
        order.count = order_by_offset(geometry_program(geometry), geometry->buffer_offsets,
                                      order.buffers, geometry->placement_work);
    }
    TRY(accept_and_measure(geometry, shapes, error));
    geometry_try_order(geometry, &order);
    return THIMBLE_OK;
}

void geometry_try_order(Geometry *geometry, const PlacementOrder *order) {
    PlanProgram reordered = *geometry_program(geometry);
    reordered.placement_count = order->count;
    reordered.placement_order = order->buffers;
    uint64_t arena = place(geometry, &reordered);
    if (arena > geometry->needs.arena) {
        arena = place(geometry, geometry_program(geometry));
    }
    geometry->needs.arena = arena;
}

Needs larger_needs(Needs a, Needs b) {
    a.arena = larger_of(a.arena, b.arena);
    a.inputs = larger_of(a.inputs, b.inputs);
    for (int location = 0; location < LOCATION_COUNT; location++) {
        a.io[location] = larger_of(a.io[location], b.io[location]);
    }
    return a;
}

// Returns the sum of the inputs' blocks, once each is large enough for the present shapes too.
static uint64_t cover_inputs(Geometry *geometry) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < geometry->plan->input_count; i++) {
        PortGeometry *port = &geometry->ports[i];
        port->covered_bytes = larger_of(port->covered_bytes, own_input_bytes(geometry, i));
        sum += port->covered_bytes;
    }
    return sum;
}

thimble_status geometry_cover(Geometry *geometry, const thimble_shape *limits,
                              PlacementOrder *orders, Needs *needs, thimble_error *error) {
    Sizes *sizes = &geometry->sizes;
    if (limits) {
        TRY(geometry_solve(geometry, limits, error));
    }
    // Smaller shapes may belong to another profile, whose program has other buffers.
    *needs = (Needs){0};
    for (uint32_t i = 0; i < geometry->plan->input_count; i++) {
        geometry->ports[i].covered_bytes = 0;
    }
    for (int profile = 0; profile < (int)geometry->plan->profile_count; profile++) {
        if (geometry->only_profile != ANY_PROFILE && profile != geometry->only_profile) {
            continue;
        }
        if (!evaluate_largest(sizes, profile, limits)) {
            error_set(error, THIMBLE_ERROR_SHAPE, "there is no largest shape to reserve for: ");
            append_input_shapes(sizes, error);
            error_append(error, ". Give the shapes, or bound them with `profiles` when building");
            return THIMBLE_ERROR_SHAPE;
        }
        if (find_profile(sizes, profile) < 0) {
            continue; // its smallest shapes are beyond the limits
        }
        geometry->profile = profile;
        TRY(geometry_measure(geometry, error));
        *needs = larger_needs(*needs, geometry->needs);
        needs->inputs = cover_inputs(geometry);
        if (orders) {
            orders[profile].count =
                order_by_offset(geometry_program(geometry), geometry->buffer_offsets,
                                orders[profile].buffers, geometry->placement_work);
        }
    }
    return THIMBLE_OK;
}
