#include "builder/onnx/values/choice.h"

#include "builder/ir/branches.h"
#include "builder/ir/opaque_call.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/values/sequence.h"

// ---- Merging ----

static bool can_merge_tensors(const Tensor *a, const Tensor *b) {
    if (a->type != b->type) {
        graph_fail(a->graph, THIMBLE_ERROR_MODEL, "its branches give %s and %s", type_name(a->type),
                   type_name(b->type));
    }
    // The length of a shape is a rank.
    bool are_shapes = a->elements && b->elements && a->shape.rank == 1 && !type_is_float(a->type);
    return are_shapes ? shape_equal(&a->shape, &b->shape) : a->shape.rank == b->shape.rank;
}

static bool can_merge_items(const Sequence *a, const Sequence *b) {
    bool can = !a->rows && !b->rows && a->items.count == b->items.count;
    for (int i = 0; can && i < a->items.count; i++) {
        can = can_merge_tensors(a->items.items[i], b->items.items[i]);
    }
    return can;
}

static Sequence pack_in_branch(const Expr *condition, const Sequence *sequence,
                               const Packing *packing) {
    graph_open_branch(condition->graph, condition);
    Sequence packed = sequence_pack(condition->graph, sequence, packing);
    graph_close_repeat(condition->graph);
    return packed;
}

// NULL if their items differ in rank.
static Tensor *merge_sequences(const Expr *condition, const Sequence *a, const Sequence *b) {
    Graph *graph = condition->graph;
    Sequence merged = {0};
    if (can_merge_items(a, b)) {
        for (int i = 0; i < a->items.count; i++) {
            Tensor *item = merge_values(condition, a->items.items[i], b->items.items[i]);
            LIST_PUSH(graph->work, merged.items, item);
        }
        return sequence_value(graph, merged);
    }
    if (!widen_packing(&merged.packing, a) || !widen_packing(&merged.packing, b)) {
        return NULL;
    }
    const Sequence if_true = pack_in_branch(condition, a, &merged.packing);
    const Sequence if_false = pack_in_branch(expr_not(condition), b, &merged.packing);
    merged.rows = graph_merge(condition, if_true.rows, if_false.rows);
    merged.table = if_true.table ? graph_merge(condition, if_true.table, if_false.table) : NULL;
    return sequence_value(graph, merged);
}

Tensor *merge_values(const Expr *condition, Tensor *if_true, Tensor *if_false) {
    if (if_true == if_false ||
        (value_is(if_true, COMPOUND_NONE) && value_is(if_false, COMPOUND_NONE))) {
        return if_true;
    }
    if (!if_true || !if_false) {
        return NULL;
    }
    if (!if_true->compound && !if_false->compound && can_merge_tensors(if_true, if_false)) {
        return graph_merge(condition, if_true, if_false);
    }
    Tensor *merged = NULL;
    if (value_is(if_true, COMPOUND_SEQUENCE) && value_is(if_false, COMPOUND_SEQUENCE)) {
        merged =
            merge_sequences(condition, &if_true->compound->sequence, &if_false->compound->sequence);
    }
    const Compound choice = {COMPOUND_CHOICE, .condition = condition, .sides = {if_false, if_true}};
    return merged ? merged : compound_value(condition->graph, choice);
}

// The constant that it must be here, if it must: by the open branches, or since a side has failed.
static const Expr *condition_here(const Expr *condition) {
    Graph *graph = condition->graph;
    const Expr *zero = expr_integer(graph, 0);
    if (graph_knows_at_most(graph, condition, zero)) {
        return zero;
    }
    return graph_knows_at_most(graph, expr_not(condition), zero)
               ? expr_not(zero)
               : expr_inside(condition, graph->repeat);
}

Tensor *settled_value(Tensor *value) {
    while (value_is(value, COMPOUND_CHOICE)) {
        const Expr *condition = condition_here(value->compound->condition);
        if (!expr_is_constant(condition)) {
            break;
        }
        value = value->compound->sides[!expr_is(condition, 0)];
    }
    return value;
}

// ---- Forks ----

typedef struct SideAttempt {
    const Fork *fork;
    bool side;
    const Expr *is_taken;
    Tensor **results;
} SideAttempt;

static void lower_side(void *argument) {
    SideAttempt *attempt = argument;
    Graph *graph = attempt->is_taken->graph;
    graph_open_branch(graph, attempt->is_taken);
    attempt->results = attempt->fork->lower(attempt->fork->user, attempt->side);
    for (int i = 0; i < attempt->fork->count; i++) {
        attempt->results[i] = settled_value(attempt->results[i]);
    }
    graph_close_repeat(graph);
}

// NULL if no run may take that side.
static Tensor **try_side(const Fork *fork, bool side) {
    Graph *graph = fork->condition->graph;
    SideAttempt attempt = {fork, side, side ? fork->condition : expr_not(fork->condition)};
    thimble_status status = try_lowering(graph, lower_side, &attempt);
    if (status == THIMBLE_OK) {
        return attempt.results;
    }
    bool is_refused = fork->is_lenient && status == THIMBLE_ERROR_UNSUPPORTED;
    if ((status != THIMBLE_ERROR_MODEL && !is_refused) || !has_ration_left(graph)) {
        work_check(graph->work, status);
    }
    graph_forbid(attempt.is_taken,
                 work_format(graph->work, "this run takes a way that fails: %.300s",
                             work_error(graph->work)->message));
    return NULL;
}

Tensor **lower_fork(const Fork *fork) {
    const Expr *known = condition_here(fork->condition);
    if (expr_is_constant(known)) {
        return fork->lower(fork->user, !expr_is(known, 0));
    }
    Tensor **if_true = try_side(fork, true);
    if (!if_true) {
        return fork->lower(fork->user, false);
    }
    Tensor **if_false = try_side(fork, false);
    for (int i = 0; if_false && i < fork->count; i++) {
        if_true[i] = merge_values(fork->condition, if_true[i], if_false[i]);
    }
    return if_true;
}

typedef struct Application {
    const Tensor *choice;
    ValueFunction *function;
    void *user;
} Application;

static Tensor **apply_to_side(void *user, bool side) {
    const Application *application = user;
    Tensor **result = WORK_NEW(application->choice->graph->work, Tensor *, 1);
    *result = for_each_side(application->choice->compound->sides[side], application->function,
                            application->user);
    return result;
}

Tensor *for_each_side(Tensor *value, ValueFunction *function, void *user) {
    if (!value_is(value, COMPOUND_CHOICE)) {
        return function(value, user);
    }
    Application application = {value, function, user};
    return *lower_fork(&(Fork){value->compound->condition, 1, apply_to_side, &application});
}

bool value_may_be(const Tensor *value, CompoundKind kind) {
    if (!value_is(value, COMPOUND_CHOICE)) {
        return value_is(value, kind);
    }
    return value_may_be(value->compound->sides[0], kind) ||
           value_may_be(value->compound->sides[1], kind);
}

// ---- Outputs ----

// -1 if it is never a tensor.
static const Expr *rank_of(const Tensor *value) {
    if (!value_is(value, COMPOUND_CHOICE)) {
        return expr_integer(value->graph, value->compound ? -1 : value->shape.rank);
    }
    const Expr *if_true = rank_of(value->compound->sides[1]);
    const Expr *if_false = rank_of(value->compound->sides[0]);
    if (if_true->max < 0 || if_false->max < 0) {
        return if_true->max < 0 ? if_false : if_true;
    }
    return expr_select(value->compound->condition, if_true, if_false);
}

// With no elements of its own, so that it merges with one of any other length.
static Tensor *padded_to_rank(Tensor *value, void *rank) {
    if (value->compound) {
        graph_fail(value->graph, THIMBLE_ERROR_MODEL, "it is %s", describe_value(value));
    }
    Tensor *padded = view_unsqueeze(value, axis_range(value->shape.rank, *(int *)rank));
    return padded->elements ? plain_copy(padded) : padded;
}

Tensor *output_of_value(Graph *graph, const char *name, Tensor *value) {
    const Expr *rank = rank_of(value);
    if (rank->max < 0) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "output \"%s\" is %s, and an engine gives only tensors; export the model with "
                   "an output for each tensor",
                   name, describe_value(value));
    }
    if (value->compound) {
        graph->origin = name;
        value = for_each_side(value, padded_to_rank, &(int){(int)rank->max});
        graph->origin = NULL;
    }
    Tensor *output = graph_output(graph, name, value);
    output->varying_rank = expr_is_constant(rank) ? NULL : rank;
    return output;
}
