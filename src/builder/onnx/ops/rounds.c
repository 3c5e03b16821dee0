#include "builder/onnx/ops/rounds.h"

#include "builder/onnx/values/compound.h"

enum {
    RATION_MIB = 128,
    // Looking up an expression takes no memory, but about as long as building this much of a graph.
    BYTES_PER_EXPR_REQUEST = 48
};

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
    for (int i = 0; i < steps.count; i++) {
        if (steps.items[i]->compound) {
            call_refuse(call, "what it collects is %s", describe_value(steps.items[i]));
        }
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
