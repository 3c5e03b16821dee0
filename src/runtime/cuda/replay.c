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

static bool launches_on_port(const PlanProgram *program, const PlanStep *step) {
    return step->kind == STEP_LAUNCH && uses_port(program, step);
}

static bool calls_plugin(const PlanProgram *program, const PlanStep *step) {
    (void)program;
    return step->kind == STEP_PLUGIN;
}

static size_t room_for(const thimble_engine *engine,
                       bool (*counts)(const PlanProgram *program, const PlanStep *step)) {
    size_t most = 0;
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        const PlanProgram *program = &engine->programs[profile];
        size_t room = 0;
        uint64_t repeated_until = 0;
        for (uint32_t i = 0; i < program->step_count; i++) {
            const PlanStep *step = &program->steps[i];
            if (step->kind == STEP_REPEAT) {
                repeated_until = larger_of(repeated_until, (uint64_t)i + 1 + step->body_steps);
            } else if (counts(program, step)) {
                room += i < repeated_until ? ROUNDS_WITH_ROOM : 1;
            }
        }
        most = larger_of(most, room);
    }
    return smaller_of(most, MAX_GRAPH_NODES);
}

Replay replay_carve(const thimble_engine *engine, Carver *carver) {
    Replay replay = {.chain_capacity = room_for(engine, calls_plugin) + 1,
                     .port_node_capacity = room_for(engine, launches_on_port)};
    replay.chains = CARVE(carver, KernelChain, replay.chain_capacity);
    replay.port_addresses = CARVE(carver, void *, port_count(&engine->plan));
    replay.port_nodes = CARVE(carver, CudaGraphNode, replay.port_node_capacity);
    return replay;
}

static void destroy_graph(Replay *replay, const CudaDriver *driver) {
    for (; replay->chain_count > 0; replay->chain_count--) {
        chain_destroy(&replay->chains[replay->chain_count - 1], driver);
    }
}

void replay_forget(Replay *replay, const CudaDriver *driver) {
    destroy_graph(replay, driver);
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
    if (launch->step->kind == STEP_PLUGIN) {
        if (replay->chain_count == replay->chain_capacity) {
            return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "a long loop calls a plugin");
        }
        replay->chain_count++;
    }
    if (launch_is_empty(launch)) {
        return THIMBLE_OK;
    }
    if (replay->node_count++ == MAX_GRAPH_NODES) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "a run has more than %d launches",
                    MAX_GRAPH_NODES);
    }
    KernelChain *chain = &replay->chains[replay->chain_count - 1];
    TRY(chain_append(chain, launch, error));
    if (uses_port(geometry_program(&launch->context->geometry), launch->step)) {
        if (replay->port_node_count < replay->port_node_capacity) {
            replay->port_nodes[replay->port_node_count] = chain->last;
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
    replay->node_count = 0;
    replay->chain_count = 1;
    thimble_status status = check_graph_suits(context, &error);
    if (status == THIMBLE_OK) {
        status = for_each_launch(context, add_node, replay, &error);
    }
    for (size_t i = 0; status == THIMBLE_OK && i < replay->chain_count; i++) {
        status = chain_instantiate(&replay->chains[i], engine->gpu.driver, &error);
    }
    if (status != THIMBLE_OK) {
        bool is_expected = status == THIMBLE_ERROR_UNSUPPORTED || status == THIMBLE_ERROR_CANCELLED;
        log_message(&engine->logger, is_expected ? THIMBLE_LOG_VERBOSE : THIMBLE_LOG_WARNING,
                    "running without a CUDA graph: %s", error.message);
        destroy_graph(replay, engine->gpu.driver);
    }
    replay->has_given_up = replay->chain_count == 0 && status != THIMBLE_ERROR_CANCELLED;
    remember_ports(replay, context);
}

// ---- Following the caller's pointers ----

typedef struct Update {
    Replay *replay;
    size_t chain;
    size_t next_node;
} Update;

static bool port_has_moved(const Replay *replay, const thimble_context *context, size_t port) {
    return replay->port_addresses[port] != port_address_for_kernels(context, port);
}

static thimble_status update_node(const Launch *launch, void *user, thimble_error *error) {
    Update *update = user;
    const thimble_context *context = launch->context;
    const PlanProgram *program = geometry_program(&context->geometry);
    update->chain += launch->step->kind == STEP_PLUGIN;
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
    CudaResult result = driver->cuGraphExecKernelNodeSetParams(
        update->replay->chains[update->chain].executable, node, &call.node);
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

// ---- Launching ----

typedef struct Playback {
    const KernelChain *next;
    CudaStream stream;
} Playback;

static thimble_status launch_next(Playback *playback, const thimble_context *context,
                                  thimble_error *error) {
    const KernelChain *chain = playback->next++;
    return chain->executable
               ? chain_launch(chain, context->engine->gpu.driver, playback->stream, error)
               : THIMBLE_OK;
}

static thimble_status launch_through_plugin(const Launch *launch, void *user,
                                            thimble_error *error) {
    Playback *playback = user;
    if (launch->step->kind != STEP_PLUGIN) {
        return THIMBLE_OK;
    }
    TRY(launch_next(playback, launch->context, error));
    return queue_step(launch, playback->stream, error);
}

static thimble_status launch_graph(const Replay *replay, thimble_context *context,
                                   CudaStream stream, thimble_error *error) {
    Playback playback = {replay->chains, stream};
    if (replay->chain_count > 1) {
        TRY(for_each_launch(context, launch_through_plugin, &playback, error));
    }
    return launch_next(&playback, context, error);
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
    if (replay->chain_count > 0 && !follow_ports(replay, context)) {
        destroy_graph(replay, driver);
    }
    if (replay->chain_count == 0 && !replay->has_given_up) {
        make_graph(replay, context);
    }
    return replay->chain_count > 0 ? launch_graph(replay, context, stream, error)
                                   : queue_plainly(context, stream, error);
}
