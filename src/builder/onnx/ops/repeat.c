#include "builder/onnx/ops/repeat.h"

#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/values/carried.h"
#include "builder/onnx/values/choice.h"
#include "builder/onnx/values/sequence.h"

// What no guess about the carried values can mend.
typedef enum Obstacle {
    OBSTACLE_NONE,
    OBSTACLE_CHOICE,  // a value's rank depends on a condition from before the loop
    OBSTACLE_UNEVEN,  // what is collected may change its shape
    OBSTACLE_CHANGING // a carried value changes its rank or kind, or the body needs its shape fixed
} Obstacle;

typedef struct LoopAttempt {
    const Rounds *rounds;
    LoopFacts loop;
    Carried *carried;
    Obstacle obstacle;
    const Expr *condition; // of OBSTACLE_CHOICE
    thimble_status status;
    Tensor **results; // NULL unless it succeeded
} LoopAttempt;

// ---- One attempt ----

static _Noreturn void give_up(LoopAttempt *attempt, Obstacle obstacle) {
    attempt->obstacle = obstacle;
    call_refuse(attempt->rounds->call,
                "a value changes its rank or kind after the first step, so the steps must be few "
                "and their number known while building; reshape it to one rank");
}

static void check_collected(LoopAttempt *attempt, const Tensor *value) {
    bool is_even = !value->compound;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        is_even &= is_loop_invariant(&attempt->loop, value->shape.dims[axis]);
    }
    if (!is_even) {
        give_up(attempt, OBSTACLE_UNEVEN);
    }
    plan_for_growth(&attempt->loop, value->type, &value->shape);
}

// Ends the attempt if it has shown a guess to be wrong.
static void check_results(LoopAttempt *attempt, const RoundResults *results) {
    const Rounds *rounds = attempt->rounds;
    LoopFacts *loop = &attempt->loop;
    // Exporters give a counted loop a condition that is always true. Watching that would cost a GPU
    // a wait in every round.
    if (rounds->starts && !loop->can_end_itself && !expr_is(results->goes_on, 1)) {
        loop->can_end_itself = loop->needs_attempt = true;
    }
    for (int i = 0; i < rounds->carried + rounds->collected; i++) {
        Tensor *value = results->values[i] = settled_value(results->values[i]);
        if (value_is(value, COMPOUND_CHOICE) &&
            is_loop_invariant(loop, value->compound->condition)) {
            attempt->condition = value->compound->condition;
            give_up(attempt, OBSTACLE_CHOICE);
        }
        if (i >= rounds->carried) {
            check_collected(attempt, value);
        } else if (!check_carried(&attempt->carried[i], value)) {
            give_up(attempt, OBSTACLE_CHANGING);
        }
    }
    if (loop->needs_attempt) {
        call_refuse(rounds->call, "its loops nest too deep for their shapes to be worked out; keep "
                                  "the shapes the same in each step");
    }
}

// `counter` has their number if a condition could end them.
static const Expr *count_rounds(const LoopFacts *loop, Tensor *counter) {
    const Expr *count = counter ? load_in_place(variable_read(counter)) : loop->limit;
    return loop->is_open_ended ? graph_read_changing_size(count->graph->origin, count, NULL)
                               : graph_read_size(count, loop->limit);
}

static void attempt_repeat(void *argument) {
    LoopAttempt *attempt = argument;
    const Rounds *rounds = attempt->rounds;
    LoopFacts *loop = &attempt->loop;
    Graph *graph = rounds->call->graph;
    Tensor **values = WORK_NEW(graph->work, Tensor *, rounds->carried + rounds->collected);
    bool needs_count = rounds->collected > 0 || loop->is_open_ended;
    for (int i = 0; i < rounds->carried; i++) {
        carry_value(&attempt->carried[i]);
        needs_count |= value_needs_rounds(&attempt->carried[i]);
    }
    const Shape scalar = {0};
    Tensor *counter = loop->can_end_itself && needs_count
                          ? variable_from(map_filled(graph, THIMBLE_INT64, &scalar, 0))
                          : NULL;
    const Expr *flag =
        loop->can_end_itself ? graph_read_flag(rounds->starts) : expr_integer(graph, 1);
    const Expr *count = expr_multiply(flag, loop->limit);
    loop->round = (loop->is_open_ended ? graph_open_unbounded_repeat(graph, count)
                                       : graph_open_repeat(graph, count))
                      ->index;

    for (int i = 0; i < rounds->carried; i++) {
        values[i] = read_carried(&attempt->carried[i]);
    }
    const RoundResults results = rounds->lower(rounds->user, loop->round, values);
    check_results(attempt, &results);
    const Expr *done = expr_plus(loop->round, 1);
    for (int i = rounds->carried; i < rounds->carried + rounds->collected; i++) {
        const Shape room = stacked_shape(rounds->call, done, &results.values[i]->shape);
        values[i] = variable_create(graph, results.values[i]->type, &room);
        variable_write_row(values[i], loop->round, results.values[i]);
    }
    for (int i = 0; i < rounds->carried; i++) {
        write_carried(&attempt->carried[i]);
    }
    if (counter) {
        variable_write(counter, graph_map(graph, THIMBLE_INT64, &scalar, done));
    }
    if (loop->can_end_itself) {
        graph_read_again(flag, results.goes_on);
    }
    graph_close_repeat(graph);

    count = needs_count ? count_rounds(loop, counter) : NULL;
    for (int i = 0; i < rounds->carried; i++) {
        values[i] = last_carried(&attempt->carried[i], count);
    }
    for (int i = rounds->carried; i < rounds->carried + rounds->collected; i++) {
        Shape shape = values[i]->shape;
        shape.dims[0] = count;
        values[i] = variable_view(values[i], &shape);
    }
    attempt->results = values;
}

// The attempt that succeeded, or the last, which met an obstacle.
static LoopAttempt attempt_until_settled(const Rounds *rounds) {
    const Call *call = rounds->call;
    Graph *graph = call->graph;
    LoopAttempt attempt = {rounds,
                           {graph->symbols.count, rounds->limit},
                           WORK_NEW(graph->work, Carried, rounds->carried + 1)};
    attempt.loop.can_end_itself =
        rounds->starts && (!expr_is(rounds->starts, 1) || !has_ration_left(graph));
    for (int i = 0; i < rounds->carried; i++) {
        const char *name = wants_output(call, i) ? call->node->outputs.items[i] : graph->origin;
        attempt.carried[i] = (Carried){&attempt.loop, name, rounds->initial[i]};
    }
    for (bool is_first = true;; is_first = false) {
        attempt.loop.needs_attempt = false;
        attempt.status = try_lowering(graph, attempt_repeat, &attempt);
        bool may_go_on = has_ration_left(graph) || (is_first && attempt.loop.needs_attempt);
        if (attempt.results || (may_go_on && attempt.obstacle)) {
            return attempt;
        }
        if (!may_go_on || (is_first && !attempt.loop.needs_attempt)) {
            work_check(graph->work, attempt.status);
        }
        if (!attempt.loop.needs_attempt) {
            attempt.obstacle = OBSTACLE_CHANGING;
            return attempt;
        }
    }
}

// ---- Collecting in sequences ----

static Tensor *add_item(Tensor *item, void *sequence) {
    if (item->compound) {
        graph_fail(item->graph, THIMBLE_ERROR_MODEL, "what it collects is %s",
                   describe_value(item));
    }
    const Tensor *value = sequence;
    return sequence_value(item->graph, sequence_insert(&value->compound->sequence, item, NULL));
}

static Tensor *add_to_sequence(Tensor *sequence, void *item) {
    return for_each_side(item, add_item, sequence);
}

Tensor *with_item_added(Tensor *sequence, Tensor *item) {
    return for_each_side(sequence, add_to_sequence, item);
}

static Tensor *stack_items(Tensor *value, void *call) {
    const Sequence *sequence = &value->compound->sequence;
    return sequence->rows ? sequence_stack(sequence) : stack_steps(call, sequence->items, 0);
}

// The rounds from `first` on, which carry what they collect as sequences.
typedef struct LaterRounds {
    const Rounds *rounds;
    int64_t first;
} LaterRounds;

static RoundResults lower_later_round(const void *user, const Expr *round, Tensor *const *carried) {
    const LaterRounds *later = user;
    const Rounds *rounds = later->rounds;
    RoundResults results = rounds->lower(rounds->user, expr_plus(round, later->first), carried);
    for (int i = rounds->carried; i < rounds->carried + rounds->collected; i++) {
        results.values[i] = with_item_added(carried[i], results.values[i]);
    }
    return results;
}

static Rounds later_rounds(const LaterRounds *later, Tensor *const *values, const Expr *starts) {
    const Rounds *rounds = later->rounds;
    const Expr *limit = expr_plus(rounds->limit, -later->first);
    return (Rounds){rounds->call, expr_max(limit, number_like(limit, 0)),
                    starts,       rounds->carried + rounds->collected,
                    values,       .lower = lower_later_round,
                    later};
}

static Tensor **values_before_rounds(const Rounds *rounds) {
    Graph *graph = rounds->call->graph;
    Tensor **values = WORK_NEW(graph->work, Tensor *, rounds->carried + rounds->collected);
    for (int i = 0; i < rounds->carried + rounds->collected; i++) {
        values[i] = i < rounds->carried ? rounds->initial[i] : sequence_value(graph, (Sequence){0});
    }
    return values;
}

// ---- Around the obstacles ----

// What a model starts from is often of another form than what its rounds give: a scalar 0 for a
// sum, or no element. So the first round is written out.
static Tensor **peel_first_round(void *user, bool runs) {
    const Rounds *rounds = user;
    Graph *graph = rounds->call->graph;
    Tensor **values = values_before_rounds(rounds);
    if (!runs) {
        return values;
    }
    RoundResults first = lower_later_round(&(LaterRounds){rounds}, expr_integer(graph, 0), values);
    const LaterRounds later = {rounds, 1};
    const Rounds rest = later_rounds(&later, first.values, rounds->starts ? first.goes_on : NULL);
    for (int i = 0; i < rest.carried; i++) {
        first.values[i] = settled_value(first.values[i]);
        if (value_is(first.values[i], COMPOUND_CHOICE)) {
            give_up(&(LoopAttempt){rounds}, OBSTACLE_CHANGING);
        }
    }
    const LoopAttempt attempt = attempt_until_settled(&rest);
    work_check(graph->work, attempt.status);
    return attempt.results;
}

static Tensor **lower_rounds_on_side(void *rounds, bool side) {
    (void)side;
    return lower_rounds(rounds);
}

Tensor **lower_rounds(const Rounds *rounds) {
    LoopAttempt attempt = attempt_until_settled(rounds);
    if (attempt.results) {
        return attempt.results;
    }
    int count = rounds->carried + rounds->collected;
    if (attempt.obstacle == OBSTACLE_CHOICE) {
        return lower_fork(
            &(Fork){attempt.condition, count, lower_rounds_on_side, (void *)rounds, true});
    }
    Tensor **results = NULL;
    if (attempt.obstacle == OBSTACLE_UNEVEN) {
        const LaterRounds all = {rounds};
        const Rounds collecting = later_rounds(&all, values_before_rounds(rounds), rounds->starts);
        results = attempt_until_settled(&collecting).results;
    }
    if (!results) {
        const Expr *one = expr_integer(rounds->call->graph, 1);
        const Expr *runs =
            expr_and(rounds->starts ? rounds->starts : one, expr_less_equal(one, rounds->limit));
        results = lower_fork(
            &(Fork){graph_read_size(runs, one), count, peel_first_round, (void *)rounds});
    }
    for (int i = rounds->carried; i < count; i++) {
        results[i] = for_each_side(results[i], stack_items, (void *)rounds->call);
    }
    return results;
}
