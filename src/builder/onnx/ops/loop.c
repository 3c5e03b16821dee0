// Loop. It becomes a repeat of the plan. A short one is written out instead, and so is one that
// cannot be a repeat.
#include "builder/onnx/ops/repeat.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/values/choice.h"

static Tensor *choose(const Expr *condition, Tensor *if_true, Tensor *if_false) {
    return map_like(if_true,
                    expr_select(condition, load_in_place(if_true), load_in_place(if_false)));
}

static Tensor *scalar_of(thimble_type type, const Expr *value) {
    return graph_map(value->graph, type, &(Shape){0}, value);
}

static Tensor *as_scalar(Tensor *condition, void *call) {
    if (condition->compound || condition->type != THIMBLE_BOOL) {
        call_fail(call, "its condition must be one bool");
    }
    Graph *graph = condition->graph;
    graph_require_equal(graph, shape_element_count(graph, &condition->shape),
                        expr_integer(graph, 1), "the number of elements of its condition and 1");
    return view_squeeze(condition, axis_range(0, condition->shape.rank));
}

static const Expr *condition_value(const Call *call, Tensor *condition) {
    return load_in_place(for_each_side(condition, as_scalar, (void *)call));
}

// The standard ignores the body's condition unless the node has one. But without a number of steps
// either, that is all that could end it.
static bool has_condition(const Call *call) {
    return call_input(call, 1) || !call_input(call, 0);
}

static const Expr *first_condition(const Call *call) {
    return call_input(call, 1) ? condition_value(call, call->inputs[1])
                               : expr_integer(call->graph, 1);
}

static int carried_count(const Call *call) {
    return call->input_count > 2 ? call->input_count - 2 : 0;
}

// ONNX Runtime gives the step's number and the condition one axis if the body declares that.
static Tensor *body_argument(const OnnxGraph *body, int index, thimble_type type,
                             const Expr *value) {
    bool is_vector = index < body->inputs.count && body->inputs.items[index].dims.count == 1;
    return view_unsqueeze(scalar_of(type, value), is_vector);
}

static RoundResults lower_body(const void *user, const Expr *step, Tensor *const *carried) {
    const Call *call = user;
    const OnnxGraph *body = graph_attribute(call, "body");
    int count = 2 + carried_count(call);
    Tensor **arguments = WORK_NEW(call->graph->work, Tensor *, count);
    arguments[0] = body_argument(body, 0, THIMBLE_INT64, step);
    arguments[1] = body_argument(body, 1, THIMBLE_BOOL, number_like(step, 1));
    for (int i = 2; i < count; i++) {
        arguments[i] = carried[i - 2];
    }
    Tensor **results = lower_subgraph(call, body, arguments, count, 1 + call->output_count);
    const Expr *goes_on = has_condition(call) ? condition_value(call, results[0]) : NULL;
    if (!call_input(call, 0) && !call_input(call, 1) && expr_is(goes_on, 1)) {
        call_fail(call, "it has no number of steps and its condition stays true, so it never ends");
    }
    return (RoundResults){results + 1, goes_on};
}

// ---- Written out ----

// Where data may have ended the loop, a step still runs and its results are ignored.
static void unroll_loop(void *argument) {
    Call *call = argument;
    Graph *graph = call->graph;
    int carried = carried_count(call);
    int collected = call->output_count - carried;
    const Expr *runs = first_condition(call);
    Tensor **values = WORK_NEW(graph->work, Tensor *, call->output_count);
    TensorList *steps = WORK_NEW(graph->work, TensorList, collected);
    for (int i = 0; i < carried; i++) {
        values[i] = call->inputs[2 + i];
    }
    Meter meter = start_meter(graph);
    int64_t most_steps = known_integer(call, 0);
    for (int64_t step = 0; step < most_steps && !expr_is(runs, 0); step++) {
        pay_for_rounds(call, meter);
        int constraint_count = graph->constraints.count;
        const RoundResults results = lower_body(call, expr_integer(graph, step), values);
        bool is_certain = expr_is(runs, 1);
        // What it asks of the shapes would have to hold even in a run that stops before it.
        bool can_be_ignored = collected == 0 && graph->constraints.count == constraint_count;
        for (int i = 0; i < carried; i++) {
            const Tensor *next = results.values[i];
            can_be_ignored &=
                !next->compound && !values[i]->compound && tensors_are_alike(next, values[i]);
        }
        if (!is_certain && !can_be_ignored) {
            call_refuse(call, "it must be written out step by step, but data decides their number");
        }
        for (int i = 0; i < carried; i++) {
            values[i] = is_certain ? results.values[i] : choose(runs, results.values[i], values[i]);
        }
        for (int i = 0; i < collected; i++) {
            LIST_PUSH(graph->work, steps[i], results.values[carried + i]);
        }
        if (results.goes_on) {
            runs = load_in_place(scalar_of(THIMBLE_BOOL, expr_and(runs, results.goes_on)));
        }
    }
    for (int i = carried; i < call->output_count; i++) {
        values[i] = stack_steps(call, steps[i - carried], 0);
    }
    call->outputs = values;
}

// ---- As a repeat ----

static Tensor *with_rank_of(Tensor *next, void *current) {
    if (!next->compound && next->shape.rank != ((const Tensor *)current)->shape.rank) {
        graph_fail(next->graph, THIMBLE_ERROR_MODEL, "a carried value changes its rank");
    }
    return next;
}

static bool may_keep_rank(const Tensor *next, const Tensor *current) {
    if (!value_is(next, COMPOUND_CHOICE)) {
        return !next->compound && next->shape.rank == current->shape.rank;
    }
    return may_keep_rank(next->compound->sides[0], current) ||
           may_keep_rank(next->compound->sides[1], current);
}

// For `break`, `continue` and `return`, PyTorch puts a scalar in place of each value that a branch
// leaves undefined, and never carries that on. So only the runs that would do so need fail.
static RoundResults lower_body_keeping_ranks(const void *user, const Expr *step,
                                             Tensor *const *carried) {
    const RoundResults results = lower_body(user, step, carried);
    for (int i = 0; i < carried_count(user); i++) {
        if (!carried[i]->compound && may_keep_rank(results.values[i], carried[i])) {
            results.values[i] = for_each_side(results.values[i], with_rank_of, carried[i]);
        }
    }
    return results;
}

static void lower_as_repeat(Call *call, bool keeps_ranks) {
    Graph *graph = call->graph;
    const Expr *endless = expr_integer(graph, (int64_t)1 << 60);
    const Expr *given = call_input(call, 0) ? scalar_input(call, 0) : endless;
    int carried = carried_count(call);
    call->outputs = lower_rounds(&(Rounds){
        .call = call,
        .limit = graph_read_size(clamped(given, expr_integer(graph, 0), endless), endless),
        .starts = has_condition(call) ? first_condition(call) : NULL,
        .carried = carried,
        .initial = carried ? call->inputs + 2 : NULL,
        .collected = call->output_count - carried,
        .lower = keeps_ranks ? lower_body_keeping_ranks : lower_body,
        .user = call});
}

static void repeat_loop(void *call) {
    lower_as_repeat(call, false);
}

// ---- Choosing between them ----

void lower_loop(Call *call) {
    Graph *graph = call->graph;
    if (call->output_count < call->input_count - 2) {
        call_fail(call, "it has fewer outputs than values that it carries");
    }
    const Expr *count = scalar_input(call, 0);
    bool is_known = count && expr_is_constant(count) && count->max <= MAX_UNROLLED_STEPS;
    bool is_short = is_known && is_better_unrolled(count);
    if (is_short && try_lowering(graph, unroll_loop, call) == THIMBLE_OK) {
        return;
    }
    thimble_status status = try_lowering(graph, repeat_loop, call);
    // With a number of steps that is not known yet, this says how to make it so.
    bool may_be_known = count && !expr_is_constant(count) && status == THIMBLE_ERROR_NEEDS_SHAPE;
    if (status != THIMBLE_OK && (may_be_known || (is_known && !is_short))) {
        unroll_loop(call);
    } else if (status == THIMBLE_ERROR_UNSUPPORTED && has_ration_left(graph)) {
        lower_as_repeat(call, true);
    } else {
        work_check(graph->work, status);
    }
}
