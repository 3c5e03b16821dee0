// If, Loop and Scan. They become repeats of the plan. A short loop is written out instead, and so
// is one whose values change their shapes.
#include "builder/ir/control.h"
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

// Gives a result that is sizes in both branches as sizes, so that it can still decide a shape.
static Tensor *choose_elements(const Expr *condition, const Tensor *if_true,
                               const Tensor *if_false) {
    const Expr *elements[MAX_FOLDED_ELEMENTS];
    for (int64_t i = 0; i < shape_element_count(condition->graph, &if_true->shape)->max; i++) {
        elements[i] = expr_select(condition, if_true->elements[i], if_false->elements[i]);
    }
    return graph_from_elements(condition->graph, if_true->type, &if_true->shape, elements);
}

static Tensor *state_for_either(const Call *call, const Expr *condition, const Tensor *if_true,
                                const Tensor *if_false) {
    if (if_true->type != if_false->type) {
        call_fail(call, "its branches give different types");
    }
    if (if_true->shape.rank != if_false->shape.rank) {
        known_integer(call, 0); // fails, and says how to make the condition known
        call_refuse(call, "its branches give different ranks");
    }
    if (if_true->elements && if_false->elements && are_alike(if_true, if_false)) {
        return NULL;
    }
    Shape shape = if_true->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = expr_select(condition, shape.dims[axis], if_false->shape.dims[axis]);
    }
    return state_create(call->graph, if_true->type, &shape);
}

typedef struct Branch {
    const Repeat *repeat;
    NodeList nodes;
    Tensor **results;
} Branch;

// Keeps the branch's nodes apart, since where its results go depends on the other's shapes.
static Branch set_branch_aside(const Call *call, const Expr *runs, bool condition) {
    Graph *graph = call->graph;
    NodeList before = graph->nodes;
    graph->nodes = (NodeList){0};
    Branch branch = {graph_open_repeat(graph, runs)};
    branch.results = lower_branch(call, condition);
    graph_close_repeat(graph);
    branch.nodes = graph->nodes;
    graph->nodes = before;
    return branch;
}

static void add_branch(const Call *call, const Branch *branch, Tensor *const *states) {
    Graph *graph = call->graph;
    for (int i = 0; i < branch->nodes.count; i++) {
        LIST_PUSH(graph->work, graph->nodes, branch->nodes.items[i]);
    }
    graph->repeat = branch->repeat;
    for (int i = 0; i < call->output_count; i++) {
        if (states[i]) {
            state_write(states[i], branch->results[i]);
        }
    }
    graph_close_repeat(graph);
}

static void lower_if(Call *call) {
    Graph *graph = call->graph;
    const Expr *condition = graph_read_size(scalar_input(call, 0), expr_integer(graph, 1));
    if (expr_is_constant(condition)) {
        call->outputs = lower_branch(call, !expr_is(condition, 0));
        return;
    }
    Branch if_true = set_branch_aside(call, condition, true);
    Branch if_false = set_branch_aside(call, expr_not(condition), false);
    Tensor **states = WORK_NEW(graph->work, Tensor *, call->output_count);
    for (int i = 0; i < call->output_count; i++) {
        states[i] = state_for_either(call, condition, if_true.results[i], if_false.results[i]);
    }
    add_branch(call, &if_true, states);
    add_branch(call, &if_false, states);
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i,
                   states[i] ? state_read(states[i])
                             : choose_elements(condition, if_true.results[i], if_false.results[i]));
    }
}

// ---- Rounds: what Loop and Scan share ----

typedef struct Rounds {
    const Call *call;
    int carried;
    int collected;
    Tensor **states; // for what is carried, then for what is collected
} Rounds;

static Rounds begin_rounds(const Call *call, Tensor *const *initial, int carried) {
    Rounds rounds = {call, carried, call->output_count - carried,
                     WORK_NEW(call->graph->work, Tensor *, call->output_count)};
    for (int i = 0; i < carried; i++) {
        rounds.states[i] = state_from(initial[i]);
    }
    return rounds;
}

static void read_carried(const Rounds *rounds, Tensor **values) {
    for (int i = 0; i < rounds->carried; i++) {
        values[i] = state_read(rounds->states[i]);
    }
}

static void write_carried(const Rounds *rounds, Tensor *const *values) {
    for (int i = 0; i < rounds->carried; i++) {
        Tensor *state = rounds->states[i];
        if (values[i]->type != state->type || values[i]->shape.rank != state->shape.rank) {
            call_refuse(rounds->call, "a value changes its type or rank from one step to the next");
        }
        for (int axis = 0; axis < state->shape.rank; axis++) {
            graph_require_equal(state->graph, values[i]->shape.dims[axis], state->shape.dims[axis],
                                "the sizes of a carried value before and after a step");
        }
        state_write(state, values[i]);
    }
}

static void collect(const Rounds *rounds, int index, const Expr *most, const Expr *row,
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
    *state = state_create(graph, value->type, &shape);
    state_write_row(*state, row, value);
}

// Calls `lower`. If that fails, undoes it and returns the status, with the message in work_error.
static thimble_status try_lowering(Graph *graph, void (*lower)(void *argument), void *argument) {
    Graph before = *graph;
    thimble_status status = work_run(graph->work, lower, argument, work_error(graph->work));
    // A lack of memory says nothing about the model, so it must not choose another lowering.
    if (status == THIMBLE_ERROR_MEMORY) {
        work_check(graph->work, status);
    }
    if (status != THIMBLE_OK) {
        graph->nodes = before.nodes;
        graph->constraints = before.constraints;
        graph->repeat = before.repeat;
        graph->origin = before.origin;
    }
    return status;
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

static void unroll_loop(Call *call) {
    Graph *graph = call->graph;
    const OnnxGraph *body = graph_attribute(call, "body");
    int carried = call->input_count > 2 ? call->input_count - 2 : 0;
    int collected = call->output_count - carried;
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

typedef struct LoopAttempt {
    Call *call;
    bool watches_condition;
} LoopAttempt;

// The most steps that a loop may take. What it collects needs that to be a size.
static const Expr *step_limit(const Call *call, bool collects) {
    Graph *graph = call->graph;
    const Expr *endless = expr_integer(graph, (int64_t)1 << 60);
    const Expr *given = !call_input(call, 0) ? endless
                        : collects           ? known_size(call, 0)
                                             : scalar_input(call, 0);
    const Expr *limit = graph_read_size(clamped(given, expr_integer(graph, 0), endless), endless);
    if (collects && limit->min > MAX_DIMENSION) {
        call_refuse(call,
                    "it collects a value in every step, so it needs a maximum number of steps");
    }
    return limit;
}

static void repeat_loop(void *argument) {
    const LoopAttempt *attempt = argument;
    Call *call = attempt->call;
    Graph *graph = call->graph;
    int carried = call->input_count > 2 ? call->input_count - 2 : 0;
    const Expr *limit = step_limit(call, call->output_count > carried);
    Rounds rounds = begin_rounds(call, carried ? call->inputs + 2 : NULL, carried);
    const Expr *runs = expr_integer(graph, 1);
    Tensor *done = NULL;
    if (attempt->watches_condition) {
        done = state_from(scalar_of(THIMBLE_INT64, expr_integer(graph, 0)));
        runs = graph_read_flag(condition_value(call, call->inputs[1], true));
    }

    const Expr *step = graph_open_repeat(graph, expr_multiply(runs, limit))->index;
    Tensor **arguments = WORK_NEW(graph->work, Tensor *, 2 + carried);
    arguments[0] = scalar_of(THIMBLE_INT64, step);
    arguments[1] = scalar_of(THIMBLE_BOOL, expr_integer(graph, 1));
    read_carried(&rounds, arguments + 2);
    Tensor **results = lower_subgraph(call, graph_attribute(call, "body"), arguments, 2 + carried,
                                      1 + call->output_count);
    write_carried(&rounds, results + 1);
    for (int i = 0; i < rounds.collected; i++) {
        collect(&rounds, i, limit, step, results[1 + carried + i]);
    }
    if (done) {
        state_write(done, scalar_of(THIMBLE_INT64, expr_plus(step, 1)));
        graph_read_again(runs, condition_value(call, results[0], true));
    } else if (call_input(call, 1) && !expr_is(condition_value(call, results[0], true), 1)) {
        call_refuse(call, "its condition can end it");
    }
    graph_close_repeat(graph);

    const Expr *count =
        done && rounds.collected ? graph_read_size(load_in_place(state_read(done)), limit) : limit;
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i,
                   i < carried ? state_read(rounds.states[i])
                               : state_read_rows(rounds.states[i], count));
    }
}

// Short loops inside one another multiply, so a graph that is large already takes no more of them.
static bool is_better_unrolled(const Expr *count) {
    enum {
        MOST_TENSORS = 1 << 13
    };
    return count->max <= MOST_STEPS_BETTER_UNROLLED && count->graph->tensor_count < MOST_TENSORS;
}

static void unroll_attempt(void *call) {
    unroll_loop(call);
}

static void lower_loop(Call *call) {
    Graph *graph = call->graph;
    if (call->output_count < call->input_count - 2) {
        call_fail(call, "it has fewer outputs than values that it carries");
    }
    if (!call_input(call, 0) && !call_input(call, 1)) {
        call_fail(call, "it has neither a number of steps nor a condition, so it never ends");
    }
    const Expr *count = scalar_input(call, 0);
    bool is_short = count && is_better_unrolled(count);
    if (is_short && try_lowering(graph, unroll_attempt, call) == THIMBLE_OK) {
        return;
    }
    // Exporters give a counted loop a condition that is always true. Watching that would cost a GPU
    // a wait in every step.
    bool may_count = !call_input(call, 1) || (count && expr_is(scalar_input(call, 1), 1));
    thimble_status status = THIMBLE_ERROR_UNSUPPORTED;
    if (may_count) {
        status = try_lowering(graph, repeat_loop, &(LoopAttempt){call, false});
    }
    if (status != THIMBLE_OK && call_input(call, 1)) {
        status = try_lowering(graph, repeat_loop, &(LoopAttempt){call, true});
    }
    if (status != THIMBLE_OK && count && count->min <= MAX_UNROLLED_STEPS) {
        unroll_loop(call);
    } else {
        work_check(graph->work, status);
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

static const Expr *scan_position(const Call *call, const char *directions, int index, int count,
                                 const Expr *length, const Expr *step) {
    bool is_reversed = scan_setting(call, directions, index, count);
    return is_reversed ? expr_subtract(expr_plus(length, -1), step) : step;
}

static Tensor **repeat_scan(const Call *call, Tensor *const *inputs, int carried, int scanned,
                            const int *axes, const Expr *length) {
    Graph *graph = call->graph;
    Rounds rounds = begin_rounds(call, inputs, carried);
    const Expr *step = graph_open_repeat(graph, length)->index;
    Tensor **arguments = WORK_NEW(graph->work, Tensor *, carried + scanned);
    read_carried(&rounds, arguments);
    const char *directions = call->opset >= 9 ? "scan_input_directions" : "directions";
    for (int i = 0; i < scanned; i++) {
        const Expr *position = scan_position(call, directions, i, scanned, length, step);
        arguments[carried + i] = view_at_size(inputs[carried + i], axes[i], position);
    }
    Tensor **results = lower_subgraph(call, graph_attribute(call, "body"), arguments,
                                      carried + scanned, call->output_count);
    write_carried(&rounds, results);
    for (int i = 0; i < rounds.collected; i++) {
        const Expr *row =
            scan_position(call, "scan_output_directions", i, rounds.collected, length, step);
        collect(&rounds, i, length, row, results[carried + i]);
    }
    graph_close_repeat(graph);

    read_carried(&rounds, results);
    for (int i = 0; i < rounds.collected; i++) {
        Tensor *rows = state_read(rounds.states[carried + i]);
        int64_t axis = scan_setting(call, "scan_output_axes", i, rounds.collected);
        results[carried + i] = view_first_axis_at(rows, checked_axis(call, axis, rows->shape.rank));
    }
    return results;
}

// `inputs` has the states, then what is scanned. Returns the call's outputs.
static Tensor **scan(const Call *call, Tensor *const *inputs, int input_count) {
    Graph *graph = call->graph;
    int scanned = (int)count_attribute(call, "num_scan_inputs", 0);
    int carried = input_count - scanned;
    if (scanned < 1 || carried < 0 || carried > call->output_count) {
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
    if (!expr_is_constant(length) || !is_better_unrolled(length) || length->max == 0) {
        return repeat_scan(call, inputs, carried, scanned, axes, length);
    }
    int step_count = (int)length->max;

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
     .limits = "Unless the condition is known while building, the branches give the same ranks."},
    {"Loop", 1, lower_loop, "integer? bool? any*", "body",
     .limits =
         "Scan outputs need a maximum number of steps. Carried values may change their shapes "
         "only if that number is known while building, and at most 1024."},
    {"Scan", 8, lower_batched_scan, "integer? any any*", "body directions num_scan_inputs",
     .limits = "The batch size is fixed. No sequence_lens."},
    {"Scan", 9, lower_scan, "any any*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
};

const OperatorFamily CONTROL_OPERATORS = {"Control flow", ROWS, COUNT_OF(ROWS)};
