// From input shapes to the size and place of every buffer. Prediction reports what
// geometry_measure finds and a context allocates it, so the two cannot differ.
#ifndef THIMBLE_RUNTIME_MEMORY_GEOMETRY_H
#define THIMBLE_RUNTIME_MEMORY_GEOMETRY_H

#include "runtime/memory/account.h"
#include "runtime/shapes.h"

// Where the data of an input or output is, as the caller sees it.
typedef enum PortHome {
    HOME_CONTEXT, // in the context's host memory
    HOME_HOST,
    HOME_DEVICE
} PortHome;

typedef struct PortGeometry {
    PortHome home;
    uint64_t bytes;
    bool lacks_bound;       // then its bytes and its memory come during the run; see outputs.h
    uint64_t covered_bytes; // of an input's own block, as geometry_cover last found it
    // The copies that the context owns, as offsets in its two blocks for them. An input in the
    // context's host memory is not among these: its data must outlast their resizing.
    bool has_copy[LOCATION_COUNT];
    uint64_t copy_offsets[LOCATION_COUNT];
} PortGeometry;

// The bytes that depend on the shapes.
typedef struct Needs {
    uint64_t arena;
    uint64_t io[LOCATION_COUNT];
    uint64_t inputs; // those in the context's host memory, each in a block of its own
} Needs;

static inline uint64_t needs_sum(Needs needs) {
    return needs.arena + needs.io[THIMBLE_HOST] + needs.io[THIMBLE_DEVICE] + needs.inputs;
}

// More than any machine has, yet small enough that sums of byte counts cannot overflow.
static const int64_t MAX_BYTES = INT64_C(1) << 48;

// For each profile, the arena buffers in the order of their offsets at the reserved shapes.
typedef struct PlacementOrder {
    uint32_t count;
    uint32_t *buffers;
} PlacementOrder;

typedef struct Geometry {
    const Plan *plan;
    const PlanProgram *programs; // of one target, by profile
    bool shares_buffers;         // see thimble_engine_info

    // Set by the owner, with each port's `home`.
    int threads;
    int only_profile;
    uint64_t fixed_bytes; // what the engine and the context take whatever the shapes

    Sizes sizes;
    int profile;
    PortGeometry *ports; // inputs, then outputs
    uint64_t *buffer_bytes;
    uint64_t *buffer_offsets;
    void *placement_work;
    uint32_t *spare_order;
    thimble_shape *usage_shapes; // see geometry_shapes_of
    // The room for each buffer that grows, if the profile is this one; see growth.h.
    uint64_t *capacities;
    int capacity_profile;
    Needs needs;
} Geometry;

Geometry geometry_carve(const thimble_engine *engine, Carver *carver);

static inline const PlanProgram *geometry_program(const Geometry *geometry) {
    return &geometry->programs[geometry->profile];
}

static inline bool plan_grows(const Plan *plan) {
    return plan->unbounded_count > 0;
}

static inline bool buffer_grows(const Geometry *geometry, const PlanBuffer *buffer) {
    return geometry->sizes.repeat_masks[buffer->bytes] != 0;
}

// How many row numbers a STEP_FETCH_ROWS is given.
static inline uint64_t geometry_listed_rows(const Geometry *geometry, const PlanStep *step) {
    return geometry->buffer_bytes[step->operands[1]] / sizeof(int64_t);
}

static inline size_t port_count(const Plan *plan) {
    return (size_t)plan->input_count + plan->output_count;
}

static inline const PlanPort *declared_port(const Plan *plan, size_t port) {
    return port < plan->input_count ? &plan->inputs[port]
                                    : &plan->outputs[port - plan->input_count];
}

static inline bool buffer_is_port(const PlanBuffer *buffer) {
    return buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT;
}

// The index in Geometry.ports of an input or output buffer.
static inline size_t port_of_buffer(const Plan *plan, const PlanBuffer *buffer) {
    return buffer->position + (buffer->kind == BUFFER_OUTPUT ? plan->input_count : 0);
}

static inline bool geometry_allows(const Geometry *geometry, Needs needs) {
    uint64_t budget = geometry->plan->budget;
    return budget == 0 || geometry->fixed_bytes + needs_sum(needs) <= budget;
}

thimble_status home_of_location(const Plan *plan, thimble_location location, PortHome *home,
                                thimble_error *error);
// A shape for each input, the optional ones too; or NULL if the usage gives none.
const thimble_shape *geometry_shapes_of(Geometry *geometry, const thimble_usage *usage);
thimble_status geometry_set_homes(Geometry *geometry, const thimble_usage *usage,
                                  thimble_error *error);

// What a buffer or a port takes at the sizes as they are now.
thimble_status geometry_buffer_bytes(const Geometry *geometry, const PlanBuffer *buffer,
                                     uint64_t *bytes, thimble_error *error);
thimble_status geometry_port_bytes(const Geometry *geometry, size_t port, uint64_t *bytes,
                                   thimble_error *error);
// Sizes and places the program's buffers.
thimble_status geometry_place(Geometry *geometry, thimble_error *error);
// Sizes and places everything, given the evaluated sizes and the profile.
thimble_status geometry_measure(Geometry *geometry, thimble_error *error);
// Accepts the shapes, and measures.
thimble_status geometry_solve(Geometry *geometry, const thimble_shape *shapes,
                              thimble_error *error);
// Places the arena's buffers in this order instead, if that takes less room.
void geometry_try_order(Geometry *geometry, const PlacementOrder *order);

// Finds room enough for all shapes up to `limits`, or for all allowed shapes if that is NULL.
// `orders`, unless NULL, receives what makes smaller shapes fit in that room.
thimble_status geometry_cover(Geometry *geometry, const thimble_shape *limits,
                              PlacementOrder *orders, Needs *needs, thimble_error *error);

Needs larger_needs(Needs a, Needs b);

#endif
