#include "runtime/geometry.h"

#include "base/element.h"
#include "format/placement.h"
#include "runtime/engine.h"

// More than any machine has, yet small enough that sums of byte counts cannot overflow.
static const int64_t MAX_BYTES = INT64_C(1) << 48;

Geometry geometry_carve(const thimble_engine *engine, Carver *carver) {
    const Plan *plan = &engine->plan;
    size_t work_bytes = 0;
    for (uint32_t profile = 0; profile < plan->profile_count; profile++) {
        work_bytes = larger_of(work_bytes, placement_work_bytes(&engine->programs[profile]));
    }
    Geometry geometry = {.plan = plan, .programs = engine->programs};
    geometry.sizes = sizes_carve(plan, engine->repeat_masks, carver);
    geometry.ports = CARVE(carver, PortGeometry, port_count(plan));
    geometry.buffer_bytes = CARVE(carver, uint64_t, engine->max_buffers);
    geometry.buffer_offsets = CARVE(carver, uint64_t, engine->max_buffers);
    geometry.placement_work = carve_bytes(carver, work_bytes, sizeof(uint64_t));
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
                    "with --device cuda");
    }
    *home = location == THIMBLE_DEVICE ? HOME_DEVICE : HOME_HOST;
    return THIMBLE_OK;
}

thimble_status geometry_set_homes(Geometry *geometry, const thimble_usage *usage,
                                  thimble_error *error) {
    const Plan *plan = geometry->plan;
    PortHome input_home = HOME_HOST;
    PortHome output_home = HOME_CONTEXT;
    TRY(home_of_location(plan, usage->input_location, &input_home, error));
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

static thimble_status measure_ports(Geometry *geometry, thimble_error *error) {
    const Plan *plan = geometry->plan;
    for (size_t i = 0; i < port_count(plan); i++) {
        const PlanPort *declared = declared_port(plan, i);
        PortGeometry *port = &geometry->ports[i];
        port->bytes = type_size(declared->type);
        for (uint32_t axis = 0; axis < declared->rank; axis++) {
            TRY(scale_by_size(geometry, declared->dims[axis], &port->bytes, error));
        }
        port->has_copy[THIMBLE_HOST] = port->home == HOME_CONTEXT;
        port->has_copy[THIMBLE_DEVICE] =
            plan->device == THIMBLE_DEVICE_CUDA && port->home != HOME_DEVICE;
        for (int location = 0; location < LOCATION_COUNT; location++) {
            uint64_t *used = &geometry->needs.io[location];
            port->copy_offsets[location] = *used;
            *used += port->has_copy[location] ? align_up(port->bytes, ARENA_ALIGNMENT) : 0;
            if (*used > (uint64_t)MAX_BYTES) {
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
        *bytes = buffer->per_thread ? (uint64_t)geometry->threads : 1;
        TRY(scale_by_size(geometry, buffer->bytes, bytes, error));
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

thimble_status geometry_measure(Geometry *geometry, thimble_error *error) {
    geometry->needs = (Needs){0};
    TRY(measure_ports(geometry, error));
    TRY(measure_buffers(geometry, error));
    TRY(check_listed_rows_fit(geometry, error));
    geometry->needs.arena = place(geometry, geometry_program(geometry));
    return THIMBLE_OK;
}

thimble_status geometry_solve(Geometry *geometry, const thimble_shape *shapes,
                              thimble_error *error) {
    TRY(accept_shapes(&geometry->sizes, shapes, geometry->only_profile, &geometry->profile, error));
    return geometry_measure(geometry, error);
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
    for (int location = 0; location < LOCATION_COUNT; location++) {
        a.io[location] = larger_of(a.io[location], b.io[location]);
    }
    return a;
}

thimble_status geometry_cover(Geometry *geometry, const thimble_shape *limits,
                              PlacementOrder *orders, Needs *needs, thimble_error *error) {
    Sizes *sizes = &geometry->sizes;
    if (limits) {
        TRY(geometry_solve(geometry, limits, error));
    }
    // Smaller shapes may belong to another profile, whose program has other buffers.
    *needs = (Needs){0};
    for (int profile = 0; profile < (int)geometry->plan->profile_count; profile++) {
        if (geometry->only_profile != ANY_PROFILE && profile != geometry->only_profile) {
            continue;
        }
        if (!evaluate_largest(sizes, profile, limits)) {
            error_set(error, THIMBLE_ERROR_SHAPE, "there is no largest shape to reserve for: ");
            append_input_shapes(sizes, error);
            error_append(error, ". Give the shapes, or build the engine with a --profile");
            return THIMBLE_ERROR_SHAPE;
        }
        if (find_profile(sizes, profile) < 0) {
            continue; // its smallest shapes are beyond the limits
        }
        geometry->profile = profile;
        TRY(geometry_measure(geometry, error));
        *needs = larger_needs(*needs, geometry->needs);
        if (orders) {
            orders[profile].count =
                order_by_offset(geometry_program(geometry), geometry->buffer_offsets,
                                orders[profile].buffers, geometry->placement_work);
        }
    }
    return THIMBLE_OK;
}
