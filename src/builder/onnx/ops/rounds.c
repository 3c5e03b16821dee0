#include "builder/onnx/ops/rounds.h"

enum {
    RATION_MIB = 128,
    // Looking up an expression takes no memory, but about as long as building this much of a graph.
    BYTES_PER_EXPR_REQUEST = 48
};

// ---- As a repeat ----

Rounds begin_rounds(const Call *call, Tensor *const *initial, int carried) {
    Rounds rounds = {call, carried, call->output_count - carried,
                     WORK_NEW(call->graph->work, Tensor *, call->output_count)};
    for (int i = 0; i < carried; i++) {
        rounds.states[i] = variable_from(initial[i]);
    }
    return rounds;
}

void read_carried(const Rounds *rounds, Tensor **values) {
    for (int i = 0; i < rounds->carried; i++) {
        values[i] = variable_read(rounds->states[i]);
    }
}

void write_carried(const Rounds *rounds, Tensor *const *values) {
    for (int i = 0; i < rounds->carried; i++) {
        Tensor *state = rounds->states[i];
        if (values[i]->type != state->type || values[i]->shape.rank != state->shape.rank) {
            call_refuse(rounds->call, "a value changes its type or rank from one step to the next");
        }
        for (int axis = 0; axis < state->shape.rank; axis++) {
            graph_require_equal(state->graph, values[i]->shape.dims[axis], state->shape.dims[axis],
                                "the sizes of a carried value before and after a step");
        }
        variable_write(state, values[i]);
    }
}

void collect_row(const Rounds *rounds, int index, const Expr *most, const Expr *row,
                 Tensor *value) {
    Graph *graph = value->graph;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const Expr *dim = value->shape.dims[axis];
        if (constraint_trigger(&(Constraint){dim, dim}) >= graph->repeat->index->value.integer) {
            call_refuse(rounds->call,
                        "what it collects changes its shape from one step to the next");
        }
    }
    Shape shape = stacked_shape(rounds->call, most, &value->shape);
    Tensor **state = &rounds->states[rounds->carried + index];
    *state = variable_create(graph, value->type, &shape);
    variable_write_row(*state, row, value);
}

// ---- Written out ----

// Short loops inside one another multiply, so a graph that is large already takes no more of them.
bool is_better_unrolled(const Expr *count) {
    enum {
        MOST_TENSORS = 1 << 13
    };
    const Graph *graph = count->graph;
    return count->max <= MOST_STEPS_BETTER_UNROLLED && graph->tensor_count < MOST_TENSORS &&
           has_ration_left(graph);
}

Tensor *stack_steps(const Call *call, TensorList steps, int axis) {
    if (steps.count == 0) {
        call_refuse(call, "it runs no step, so the shape of what it collects is unknown");
    }
    return view_stack(call, steps, axis);
}

// ---- Lowering a body more than once ----

// It bounds both memory and time, and unlike a clock it gives every build the same answer.
static int64_t effort_so_far(const Graph *graph) {
    return (int64_t)work_allocated(graph->work) + BYTES_PER_EXPR_REQUEST * graph->expr_requests;
}

Meter start_meter(const Graph *graph) {
    return (Meter){.effort = effort_so_far(graph), .loop_effort = graph->loop_effort};
}

// This replaces what inner loops have charged meanwhile, so nothing counts twice.
static void charge(Graph *graph, Meter meter) {
    graph->loop_effort = meter.loop_effort + effort_so_far(graph) - meter.effort;
}

bool has_ration_left(const Graph *graph) {
    return graph->loop_effort <= (int64_t)RATION_MIB << 20;
}

void pay_for_rounds(const Call *call, Meter meter) {
    charge(call->graph, meter);
    if (!has_ration_left(call->graph)) {
        call_refuse(call,
                    "it can only be written out step by step, and that is beyond the limit of %d "
                    "MiB for all loops; take fewer steps, or keep the shapes the same in each",
                    RATION_MIB);
    }
}

thimble_status try_lowering(Graph *graph, void (*lower)(void *argument), void *argument) {
    Graph before = *graph;
    Meter meter = start_meter(graph);
    thimble_status status = work_run(graph->work, lower, argument, work_error(graph->work));
    // A lack of memory says nothing about the model, so it must not choose another lowering.
    if (status == THIMBLE_ERROR_MEMORY) {
        work_check(graph->work, status);
    }
    if (status != THIMBLE_OK) {
        graph->nodes = before.nodes;
        graph->constraints = before.constraints;
        graph->read_sizes = before.read_sizes;
        graph->repeat = before.repeat;
        graph->origin = before.origin;
        charge(graph, meter);
    }
    return status;
}
