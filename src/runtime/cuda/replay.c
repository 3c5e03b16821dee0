#include "runtime/cuda/replay.h"

#include "runtime/cuda/run.h"
#include "runtime/read_size.h"

enum {
    // The driver takes about 10 KiB for each node, outside the memory that we predict.
    MAX_GRAPH_NODES = 4096,
    // Room for port nodes must not depend on the shapes. Beyond it, new pointers mean a new graph.
    ROUNDS_WITH_ROOM = 64
};

static bool uses_port(const PlanProgram *program, const PlanStep *step) {
    for (uint32_t i = 0; i < step->operand_count; i++) {
        if (buffer_is_port(&program->buffers[step->operands[i]])) {
            return true;
        }
    }
    return false;
}

static size_t room_for_port_nodes(const PlanProgram *program) {
    size_t room = 0;
    uint64_t repeated_until = 0;
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (step->kind == STEP_REPEAT) {
            repeated_until = larger_of(repeated_until, (uint64_t)i + 1 + step->body_steps);
        } else if (step->kind == STEP_LAUNCH && uses_port(program, step)) {
            room += i < repeated_until ? ROUNDS_WITH_ROOM : 1;
        }
    }
    return smaller_of(room, MAX_GRAPH_NODES);
}

Replay replay_carve(const thimble_engine *engine, Carver *carver) {
    Replay replay = {0};
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        size_t room = room_for_port_nodes(&engine->programs[profile]);
        replay.port_node_capacity = larger_of(replay.port_node_capacity, room);
    }
    replay.port_addresses = CARVE(carver, void *, port_count(&engine->plan));
    replay.port_nodes = CARVE(carver, CudaGraphNode, replay.port_node_capacity);
    return replay;
}

void replay_forget(Replay *replay, const CudaDriver *driver) {
    chain_destroy(&replay->chain, driver);
    replay->has_given_up = false;
    replay->solution_count = 0;
}

static void remember_ports(Replay *replay, const thimble_context *context) {
    for (size_t port = 0; port < port_count(&context->engine->plan); port++) {
        replay->port_addresses[port] = port_address_for_kernels(context, port);
    }
}

// ---- Making the graph ----

static thimble_status add_node(const Launch *launch, void *user, thimble_error *error) {
    Replay *replay = user;
    if (launch_is_empty(launch)) {
        return THIMBLE_OK;
    }
    if (replay->chain.length == MAX_GRAPH_NODES) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "a run has more than %d launches",
                    MAX_GRAPH_NODES);
    }
    TRY(chain_append(&replay->chain, launch, error));
    if (uses_port(geometry_program(&launch->context->geometry), launch->step)) {
        if (replay->port_node_count < replay->port_node_capacity) {
            replay->port_nodes[replay->port_node_count] = replay->chain.last;
        }
        replay->port_node_count++;
    }
    return THIMBLE_OK;
}

static thimble_status check_graph_suits(const thimble_context *context, thimble_error *error) {
    const thimble_engine *engine = context->engine;
    if (program_reads_sizes(geometry_program(&context->geometry))) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "the host must wait for a size in it");
    }
    if (states_steer_launches(context)) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "its steps depend on a state's length");
    }
    if (engine_streams(engine)) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "the engine streams weights");
    }
    if (engine->plan.process_budget > 0) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "the driver's memory for it would be outside the process's budget");
    }
    return THIMBLE_OK;
}

// A graph only saves time, so a run goes ahead without one that cannot be made.
static void make_graph(Replay *replay, thimble_context *context) {
    const thimble_engine *engine = context->engine;
    thimble_error error;
    replay->port_node_count = 0;
    thimble_status status = check_graph_suits(context, &error);
    if (status == THIMBLE_OK) {
        status = for_each_launch(context, add_node, replay, &error);
    }
    if (status == THIMBLE_OK) {
        status = chain_instantiate(&replay->chain, engine->gpu.driver, &error);
    }
    if (status != THIMBLE_OK) {
        bool is_expected = status == THIMBLE_ERROR_UNSUPPORTED || status == THIMBLE_ERROR_CANCELLED;
        log_message(&engine->logger, is_expected ? THIMBLE_LOG_VERBOSE : THIMBLE_LOG_WARNING,
                    "running without a CUDA graph: %s", error.message);
        chain_destroy(&replay->chain, engine->gpu.driver);
    }
    replay->has_given_up = !replay->chain.executable && status != THIMBLE_ERROR_CANCELLED;
    remember_ports(replay, context);
}

// ---- Following the caller's pointers ----

typedef struct Update {
    Replay *replay;
    size_t next_node;
} Update;

static bool port_has_moved(const Replay *replay, const thimble_context *context, size_t port) {
    return replay->port_addresses[port] != port_address_for_kernels(context, port);
}

static thimble_status update_node(const Launch *launch, void *user, thimble_error *error) {
    Update *update = user;
    const thimble_context *context = launch->context;
    const PlanProgram *program = geometry_program(&context->geometry);
    if (launch_is_empty(launch) || !uses_port(program, launch->step)) {
        return THIMBLE_OK;
    }
    CudaGraphNode node = update->replay->port_nodes[update->next_node++];
    bool is_stale = false;
    for (uint32_t i = 0; i < launch->step->operand_count; i++) {
        const PlanBuffer *buffer = &program->buffers[launch->step->operands[i]];
        is_stale |=
            buffer_is_port(buffer) &&
            port_has_moved(update->replay, context, port_of_buffer(&context->engine->plan, buffer));
    }
    if (!is_stale) {
        return THIMBLE_OK;
    }
    KernelCall call;
    TRY(kernel_call_describe(launch, &call, error));
    const CudaDriver *driver = context->engine->gpu.driver;
    CudaResult result =
        driver->cuGraphExecKernelNodeSetParams(update->replay->chain.executable, node, &call.node);
    return cuda_check(driver, result, "update a graph", error);
}

// Returns false if the graph must be made anew.
static bool follow_ports(Replay *replay, thimble_context *context) {
    bool any_has_moved = false;
    for (size_t port = 0; port < port_count(&context->engine->plan); port++) {
        any_has_moved |= port_has_moved(replay, context, port);
    }
    if (!any_has_moved) {
        return true;
    }
    Update update = {.replay = replay};
    if (replay->port_node_count > replay->port_node_capacity ||
        for_each_launch(context, update_node, &update, NULL) != THIMBLE_OK) {
        return false;
    }
    remember_ports(replay, context);
    return true;
}

thimble_status replay_queue(Replay *replay, thimble_context *context, CudaStream stream,
                            thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    const void *arena = context->arena->block.memory;
    if (replay->solution_count != context->solution_count || replay->arena != arena) {
        replay_forget(replay, driver);
        replay->solution_count = context->solution_count;
        replay->arena = arena;
        return queue_plainly(context, stream, error);
    }
    if (replay->chain.executable && !follow_ports(replay, context)) {
        chain_destroy(&replay->chain, driver);
    }
    if (!replay->chain.executable && !replay->has_given_up) {
        make_graph(replay, context);
    }
    return replay->chain.executable ? chain_launch(&replay->chain, driver, stream, error)
                                    : queue_plainly(context, stream, error);
}
