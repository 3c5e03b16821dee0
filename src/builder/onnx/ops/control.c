// If, Loop and Scan. Their graphs are written out in place, so that the engine has no branches.
#include "builder/onnx/formula.h"

static const OnnxGraph *graph_attribute(const Call *call, const char *name) {
    return required_attribute(call, name, ATTRIBUTE_GRAPH)->graph;
}

static bool are_alike(const Tensor *a, const Tensor *b) {
    return a->type == b->type && shape_equal(&a->shape, &b->shape);
}

static Tensor *choose(const Expr *condition, Tensor *if_true, Tensor *if_false) {
    return map_like(if_true,
                    expr_select(condition, load_in_place(if_true), load_in_place(if_false)));
}

// ---- If ----

static Tensor **lower_branch(const Call *call, bool condition) {
    const OnnxGraph *branch = graph_attribute(call, condition ? "then_branch" : "else_branch");
    return lower_subgraph(call, branch, NULL, 0, call->output_count);
}

static void lower_if(Call *call) {
    const Expr *condition = scalar_input(call, 0);
    if (expr_is_constant(condition)) {
        call->outputs = lower_branch(call, !expr_is(condition, 0));
        return;
    }
    // Computing the branch that is not taken does no harm: nothing has a side effect, and no index
    // is followed out of range.
    Tensor **if_true = lower_branch(call, true);
    Tensor **if_false = lower_branch(call, false);
    for (int i = 0; i < call->output_count; i++) {
        if (are_alike(if_true[i], if_false[i])) {
            set_output(call, i, choose(condition, if_true[i], if_false[i]));
        } else {
            set_output(call, i, known_integer(call, 0) ? if_true[i] : if_false[i]);
        }
    }
}

// ---- Loop ----

static Tensor *stack_steps(const Call *call, TensorList steps, int axis) {
    if (steps.count == 0) {
        call_refuse(call, "it runs no step, so the shape of what it collects is unknown");
    }
    return view_stack(call, steps, axis);
}

// The truth of a condition. It may stay unknown until the run only if `may_vary`.
static const Expr *condition_value(const Call *call, Tensor *condition, bool may_vary) {
    if (condition->type != THIMBLE_BOOL ||
        !expr_is(shape_element_count(call->graph, &condition->shape), 1)) {
        call_fail(call, "its condition must be one bool");
    }
    int count;
    return may_vary ? load_in_place(condition)
                    : graph_known_elements(call->graph, condition, true, &count)[0];
}

static Tensor *scalar_of(thimble_type type, const Expr *value) {
    return graph_map(value->graph, type, &(Shape){0}, value);
}

static void lower_loop(Call *call) {
    Graph *graph = call->graph;
    const OnnxGraph *body = graph_attribute(call, "body");
    int carried = call->input_count > 2 ? call->input_count - 2 : 0;
    int collected = call->output_count - carried;
    if (collected < 0) {
        call_fail(call, "it has fewer outputs than values that it carries");
    }
    int64_t most_steps = call_input(call, 0) ? known_integer(call, 0) : INT64_MAX;
    // A loop that collects nothing can run all its steps, and ignore those after it should stop.
    bool may_vary = collected == 0 && most_steps <= MAX_UNROLLED_STEPS;
    bool has_condition = call_input(call, 1);
    const Expr *runs =
        has_condition ? condition_value(call, call->inputs[1], may_vary) : expr_integer(graph, 1);

    Tensor **arguments = WORK_NEW(graph->work, Tensor *, 2 + carried);
    TensorList *steps = WORK_NEW(graph->work, TensorList, collected);
    for (int i = 0; i < carried; i++) {
        arguments[2 + i] = call->inputs[2 + i];
    }
    for (int64_t step = 0; step < most_steps && !expr_is(runs, 0); step++) {
        unrolled_steps(call, expr_integer(graph, step + 1));
        arguments[0] = scalar_of(THIMBLE_INT64, expr_integer(graph, step));
        arguments[1] = scalar_of(THIMBLE_BOOL, expr_integer(graph, 1));
        Tensor **results =
            lower_subgraph(call, body, arguments, 2 + carried, 1 + call->output_count);
        for (int i = 0; i < carried; i++) {
            Tensor *next = results[1 + i];
            if (!expr_is(runs, 1) && !are_alike(next, arguments[2 + i])) {
                call_refuse(call,
                            "a value changes its shape, and data decides the number of steps");
            }
            arguments[2 + i] = expr_is(runs, 1) ? next : choose(runs, next, arguments[2 + i]);
        }
        for (int i = 0; i < collected; i++) {
            LIST_PUSH(graph->work, steps[i], results[1 + carried + i]);
        }
        if (has_condition) {
            const Expr *goes_on = expr_and(runs, condition_value(call, results[0], may_vary));
            runs = load_in_place(scalar_of(THIMBLE_BOOL, goes_on));
        }
    }
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i,
                   i < carried ? arguments[2 + i] : stack_steps(call, steps[i - carried], 0));
    }
}

// ---- Scan ----

// A list with a value for each scanned input or output, all 0 if it is absent.
static int64_t scan_setting(const Call *call, const char *name, int index, int count) {
    IntegerList list = integers_attribute(call, name);
    if (list.count == 0) {
        return 0;
    }
    require_count(call, list.count, count, name);
    return list.items[index];
}

static TensorList reversed(Work *work, TensorList list) {
    TensorList result = {0};
    for (int i = list.count - 1; i >= 0; i--) {
        LIST_PUSH(work, result, list.items[i]);
    }
    return result;
}

// `inputs` has the states, then what is scanned. Returns the call's outputs.
static Tensor **scan(const Call *call, Tensor *const *inputs, int input_count) {
    Graph *graph = call->graph;
    int scanned = (int)count_attribute(call, "num_scan_inputs", 0);
    int carried = input_count - scanned;
    if (carried < 0 || carried > call->output_count) {
        call_fail(call, "num_scan_inputs does not fit the numbers of its inputs and outputs");
    }
    int collected = call->output_count - carried;
    int *axes = WORK_NEW(graph->work, int, scanned);
    const Expr *length = NULL;
    for (int i = 0; i < scanned; i++) {
        const Shape *shape = &inputs[carried + i]->shape;
        axes[i] =
            checked_axis(call, scan_setting(call, "scan_input_axes", i, scanned), shape->rank);
        const Expr *dim = shape->dims[axes[i]];
        length = length ? graph_require_equal(graph, length, dim, "the lengths of what is scanned")
                        : dim;
    }
    int step_count = unrolled_steps(call, length);

    Tensor **arguments = WORK_NEW(graph->work, Tensor *, input_count);
    TensorList *steps = WORK_NEW(graph->work, TensorList, collected);
    for (int i = 0; i < carried; i++) {
        arguments[i] = inputs[i];
    }
    const char *directions = call->opset >= 9 ? "scan_input_directions" : "directions";
    for (int step = 0; step < step_count; step++) {
        for (int i = 0; i < scanned; i++) {
            int position =
                scan_setting(call, directions, i, scanned) ? step_count - 1 - step : step;
            arguments[carried + i] = view_at(inputs[carried + i], axes[i], position);
        }
        Tensor **results = lower_subgraph(call, graph_attribute(call, "body"), arguments,
                                          input_count, call->output_count);
        for (int i = 0; i < carried; i++) {
            arguments[i] = results[i];
        }
        for (int i = 0; i < collected; i++) {
            LIST_PUSH(graph->work, steps[i], results[carried + i]);
        }
    }

    Tensor **outputs = WORK_NEW(graph->work, Tensor *, call->output_count);
    for (int i = 0; i < carried; i++) {
        outputs[i] = arguments[i];
    }
    for (int i = 0; i < collected; i++) {
        bool is_reversed = scan_setting(call, "scan_output_directions", i, collected);
        int rank = step_count > 0 ? steps[i].items[0]->shape.rank + 1 : MAX_RANK;
        int axis = checked_axis(call, scan_setting(call, "scan_output_axes", i, collected), rank);
        outputs[carried + i] =
            stack_steps(call, is_reversed ? reversed(graph->work, steps[i]) : steps[i], axis);
    }
    return outputs;
}

static void lower_scan(Call *call) {
    call->outputs = scan(call, call->inputs, call->input_count);
}

// At opset 8, every input and output has a batch axis in front.
static void lower_batched_scan(Call *call) {
    Work *work = call->graph->work;
    if (call_input(call, 0)) {
        call_refuse(call, "sequence_lens is not supported");
    }
    int input_count = call->input_count - 1;
    const Expr *batch = ranked_input(call, 1, 1, MAX_RANK)->shape.dims[0];
    TensorList *items = WORK_NEW(work, TensorList, call->output_count);
    Tensor **inputs = WORK_NEW(work, Tensor *, input_count);
    for (int item = 0; item < unrolled_steps(call, batch); item++) {
        for (int i = 0; i < input_count; i++) {
            Tensor *input = ranked_input(call, 1 + i, 1, MAX_RANK);
            graph_require_equal(call->graph, input->shape.dims[0], batch, "the batch sizes");
            inputs[i] = view_at(input, 0, item);
        }
        Tensor **outputs = scan(call, inputs, input_count);
        for (int i = 0; i < call->output_count; i++) {
            LIST_PUSH(work, items[i], outputs[i]);
        }
    }
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i, stack_steps(call, items[i], 0));
    }
}

static const Operator ROWS[] = {
    {"If", 1, lower_if, "bool", "else_branch then_branch",
     .limits = "Unless the condition is known while building, both branches run, and they must "
               "give the same shapes."},
    {"Loop", 1, lower_loop, "integer? bool? any*", "body",
     .limits = UNROLLED_LIMITS " Data may end a loop early only if it has no scan outputs."},
    {"Scan", 8, lower_batched_scan, "integer? any any*", "body directions num_scan_inputs",
     .limits = UNROLLED_LIMITS " No sequence_lens."},
    {"Scan", 9, lower_scan, "any any*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .limits = UNROLLED_LIMITS},
};

const OperatorFamily CONTROL_OPERATORS = {"Control flow", ROWS, COUNT_OF(ROWS)};
