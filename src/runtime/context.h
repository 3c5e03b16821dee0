// A context, as back ends see it.
#ifndef THIMBLE_RUNTIME_CONTEXT_H
#define THIMBLE_RUNTIME_CONTEXT_H

#include "runtime/engine.h"
#include "runtime/memory/arena.h"
#include "runtime/state.h"

#include <stdatomic.h>

// What the caller has said about an input or output.
typedef struct Binding {
    bool is_set; // of an input
    PortHome home;
    void *data;
    const thimble_plane *planes; // of an input, which each run gathers into the context's copy
    int plane_count;
    bool has_device_planes; // its home is the host all the same, so that it has that copy
    size_t capacity;        // of an output
    thimble_output_allocator allocator; // which then gives those two in each run
} Binding;

// The host memory that the context holds for an input. Its block has the larger of the two sizes.
typedef struct OwnInput {
    Block block;
    uint64_t bytes; // for the shape that is set; 0 if the caller has the data
    uint64_t reserved_bytes;
} OwnInput;

// The memory for an output that lacks a bound.
typedef struct OwnOutput {
    Block blocks[LOCATION_COUNT];
    bool is_ready; // in this run
} OwnOutput;

enum {
    SHARED_BLOCK_COUNT = 3 // the arena, and `io` on the host and on the device
};

// Unless a run has finished, the shapes of its results lack the sizes that stay on the GPU.
typedef enum RunState {
    RUN_FINISHED,
    RUN_QUEUED,
    RUN_CAPTURED // the caller launches it, any number of times
} RunState;

struct thimble_context {
    const thimble_engine *engine;
    thimble_context *next; // in the engine's list

    Binding *bindings; // inputs, then outputs
    thimble_shape *input_shapes;
    Geometry geometry;
    bool is_solved;          // the geometry is that of the bindings
    uint64_t solution_count; // tells a back end that its cache is for other shapes

    bool has_reservation;
    Needs reserved;
    PlacementOrder *reserved_orders;

    thimble_arena *arena;
    thimble_arena own_arena;
    ArenaTenant tenant;
    Block io[LOCATION_COUNT];
    OwnInput *own_inputs;
    OwnOutput *own_outputs; // only if the plan grows; and likewise, by buffer:
    uint64_t *wanted_bytes; // the most that this run has asked for
    uint64_t *kept_bytes;   // while the arena grows
    Needs held;             // as of the last resize
    BlockResize *resizes;   // room to list all the blocks above
    void **addresses;       // of the program's buffers, where the kernels run

    States states;

    // One for each of the plan's checks, which the back end provides.
    volatile int64_t *check_slots;
    void *check_slots_for_kernels;
    bool ignores_overflow;

    atomic_bool is_cancelled; // the one field that other threads may write
    const thimble_poll *poll; // during a run, or NULL
    bool has_results;
    RunState last_run;
    thimble_tensor *results;

    PluginInstances plugin_instances;
    void *backend_state;
    Block own_block;
};

// ---- context.c ----

// What a context takes whatever its shapes.
size_t context_own_bytes(const thimble_engine *engine, int threads);

// ---- context_ports.c ----

// Fills the context's host buffers from the caller's planes.
void context_gather_planes(const thimble_context *context);
// Checks what can be known of a caller's buffer from its address.
thimble_status context_check_data(const thimble_context *context, const PlanPort *port,
                                  const void *data, thimble_location location,
                                  thimble_error *error);

// ---- context_run.c ----

// Gives the results their shapes, for which it may have to wait for a queued run.
thimble_status context_settle_results(thimble_context *context, thimble_error *error);

// ---- context_memory.c ----

// Brings the geometry up to date with the bindings.
thimble_status context_solve(thimble_context *context, thimble_error *error);
// Allocates for the geometry, sets the addresses, and calls `function` in the context's turn.
thimble_status context_perform(thimble_context *context, JobFunction *function, Job job,
                               thimble_error *error);
// Gives an input's own block room for `bytes`, which is 0 once the caller has the data.
thimble_status context_size_own_input(thimble_context *context, uint32_t input, uint64_t bytes,
                                      thimble_error *error);
// Frees the activations and all that is on the device. Needs the CUDA context current.
void context_release_working_memory(thimble_context *context);

// Points each of the program's buffers at its memory.
void context_set_addresses(thimble_context *context);
// Where a port's data is for the caller, and where it is for the kernels.
void *port_address_for_caller(const thimble_context *context, size_t port);
void *port_address_for_kernels(const thimble_context *context, size_t port);

#endif
