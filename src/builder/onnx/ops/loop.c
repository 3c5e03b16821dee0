// Loop. It becomes a repeat of the plan. A short one is written out instead, and so is one whose
// values change their shapes.
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/ops/shared.h"

static Tensor *choose(const Expr *condition, Tensor *if_true, Tensor *if_false) {
    return map_like(if_true,
                    expr_select(condition, load_in_place(if_true), load_in_place(if_false)));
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

static int carried_count(const Call *call) {
    return call->input_count > 2 ? call->input_count - 2 : 0;
}

// ---- Written out ----

static void unroll_loop(Call *call, bool has_alternative) {
    Graph *graph = call->graph;
    const OnnxGraph *body = graph_attribute(call, "body");
    int carried = carried_count(call);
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
    Meter meter = start_meter(graph);
    for (int64_t step = 0; step < most_steps && !expr_is(runs, 0); step++) {
        unrolled_steps(call, expr_integer(graph, step + 1));
        pay_for_rounds(call, meter);
        int constraint_count = graph->constraints.count;
        arguments[0] = scalar_of(THIMBLE_INT64, expr_integer(graph, step));
        arguments[1] = scalar_of(THIMBLE_BOOL, expr_integer(graph, 1));
        Tensor **results =
            lower_subgraph(call, body, arguments, 2 + carried, 1 + call->output_count);
        // What it asks of the shapes would have to hold even in a run that stops before it.
        if (has_alternative && !expr_is(runs, 1) && graph->constraints.count > constraint_count) {
            call_refuse(call, "a step that may not run restricts the shapes");
        }
        for (int i = 0; i < carried; i++) {
            Tensor *next = results[1 + i];
            if (!expr_is(runs, 1) && !tensors_are_alike(next, arguments[2 + i])) {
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

static void unroll_attempt(void *call) {
    unroll_loop(call, true);
}

// ---- As a repeat ----

typedef struct LoopAttempt {
    Call *call;
    bool watches_condition;
} LoopAttempt;

// The most steps that a loop may take. What it collects needs that to be a size.
static const Expr *step_limit(const Call *call, bool collects) {
    Graph *graph = call->graph;
    const Expr *endless = expr_integer(graph, (int64_t)1 << 60);
    const Expr *given = endless;
    if (call_input(call, 0)) {
        given = collects ? known_size(call, 0) : scalar_input(call, 0);
    }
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
    int carried = carried_count(call);
    const Expr *limit = step_limit(call, call->output_count > carried);
    Rounds rounds = begin_rounds(call, carried ? call->inputs + 2 : NULL, carried);
    const Expr *runs = expr_integer(graph, 1);
    Tensor *done = NULL;
    if (attempt->watches_condition) {
        done = variable_from(scalar_of(THIMBLE_INT64, expr_integer(graph, 0)));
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
        collect_row(&rounds, i, limit, step, results[1 + carried + i]);
    }
    if (done) {
        variable_write(done, scalar_of(THIMBLE_INT64, expr_plus(step, 1)));
        graph_read_again(runs, condition_value(call, results[0], true));
    } else if (call_input(call, 1) && !expr_is(condition_value(call, results[0], true), 1)) {
        call_refuse(call, "its condition can end it");
    }
    graph_close_repeat(graph);

    const Expr *count = done && rounds.collected
                            ? graph_read_size(load_in_place(variable_read(done)), limit)
                            : limit;
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i,
                   i < carried ? variable_read(rounds.states[i])
                               : variable_read_rows(rounds.states[i], count));
    }
}

// ---- Choosing between them ----

void lower_loop(Call *call) {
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
    bool may_count = !call_input(call, 1) ||
                     (count && expr_is(scalar_input(call, 1), 1) && has_ration_left(graph));
    thimble_status status = THIMBLE_ERROR_UNSUPPORTED;
    if (may_count) {
        status = try_lowering(graph, repeat_loop, &(LoopAttempt){call, .watches_condition = false});
    }
    if (status != THIMBLE_OK && call_input(call, 1)) {
        status = try_lowering(graph, repeat_loop, &(LoopAttempt){call, .watches_condition = true});
    }
    if (status != THIMBLE_OK && count && count->min <= MAX_UNROLLED_STEPS) {
        unroll_loop(call, false);
    } else {
        work_check(graph->work, status);
    }
}
