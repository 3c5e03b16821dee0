// Symbols, constraints and shapes.
#include "builder/ir/branches.h"
#include "builder/ir/computed_sizes.h"
#include "builder/ir/expr_store.h"

const Expr *graph_add_symbol(Graph *graph, Symbol symbol) {
    int number = graph->symbols.count;
    LIST_PUSH(graph->work, graph->symbols, symbol);
    const Expr *expr = expr_intern(
        &(Expr){.graph = graph, .op = OP_SYMBOL, .type = VALUE_INTEGER, .value.integer = number});
    graph->symbols.items[number].expr = expr;
    graph->symbols.items[number].bound = symbol.is_unbounded ? expr : symbol.bound;
    return expr;
}

const Expr *graph_symbol(Graph *graph, const char *name, int64_t min, int64_t max,
                         int64_t typical) {
    return graph_add_symbol(graph, (Symbol){name, .min = min, .max = max, .typical = typical});
}

SymbolValues graph_symbol_values(const Graph *graph) {
    int count = graph->symbols.count;
    SymbolValues symbols = {count, WORK_NEW(graph->work, int64_t, (size_t)count)};
    for (int i = 0; i < count; i++) {
        symbols.values[i] = graph->symbols.items[i].typical;
    }
    return symbols;
}

int64_t budgeted_size(const Expr *size) {
    return expr_evaluate(size, &size->graph->budgeted);
}

const Repeat *graph_repeat(Graph *graph, const Expr *count) {
    const Expr *last = expr_max(expr_plus(expr_over_all_rounds(count), -1), expr_integer(graph, 0));
    Repeat *repeat = WORK_NEW(graph->work, Repeat, 1);
    repeat->count = count;
    Symbol index = {"round", .is_repeat_index = true, .max = last->max, .bound = last};
    repeat->index = graph_add_symbol(graph, index);
    repeat->outer = graph->repeat;
    return repeat;
}

int constraint_trigger(const Constraint *constraint) {
    // Symbols are numbered in the order in which a run first sets them.
    ExprList parts = {0};
    expr_collect(constraint->left, &parts);
    expr_collect(constraint->right, &parts);
    int64_t latest = constraint->repeat ? constraint->repeat->index->value.integer : -1;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_SYMBOL && part->contents & HAS_REPEAT_INDEX &&
            part->value.integer > latest) {
            latest = part->value.integer;
        }
    }
    return (int)latest;
}

typedef struct ConstraintKey {
    int left;
    int right;
    int is_equality; // the two kinds of limit say the same
    int repeat;
} ConstraintKey;

static ConstraintKey key_of(const Constraint *constraint) {
    return (ConstraintKey){constraint->left->id, constraint->right->id,
                           constraint->kind == CONSTRAINT_EQUAL,
                           constraint->repeat ? constraint->repeat->index->id : -1};
}

// A lowering that is undone shortens the list, so the place may hold another by now, or nothing.
static bool is_listed(const Graph *graph, const Constraint *wanted) {
    const ConstraintKey key = key_of(wanted);
    const int *place = table_find(&graph->constraint_places, &key, sizeof key);
    if (!place || *place >= graph->constraints.count) {
        return false;
    }
    const Constraint *known = &graph->constraints.items[*place];
    return known->left == wanted->left && known->right == wanted->right &&
           key_of(known).is_equality == key.is_equality && known->repeat == wanted->repeat;
}

// That of a branch compares zeros unless the branch is taken, so it can be checked outside.
static Constraint constraint_in(const Repeat *repeat, const Expr *a, const Expr *b,
                                ConstraintKind kind) {
    if (repeat && repeat->is_branch) {
        const Expr *taken = branches_taken(a->graph, repeat);
        a = expr_select(taken, a, expr_integer(a->graph, 0));
        b = expr_select(taken, b, expr_integer(a->graph, 0));
    }
    return (Constraint){a, b, kind, .repeat = innermost_loop(repeat)};
}

// Those of the current repeat, and of all around it, are in force.
static bool has_constraint(const Graph *graph, const Expr *a, const Expr *b, ConstraintKind kind) {
    for (const Repeat *repeat = graph->repeat;; repeat = repeat->outer) {
        const Constraint wanted = constraint_in(repeat, a, b, kind);
        if (is_listed(graph, &wanted)) {
            return true;
        }
        if (!repeat) {
            return false;
        }
    }
}

static void add_constraint(Graph *graph, const Expr *a, const Expr *b, ConstraintKind kind,
                           const char *subject) {
    if (!has_constraint(graph, a, b, kind)) {
        Constraint constraint = constraint_in(graph->repeat, a, b, kind);
        constraint.node = graph->origin ? graph->origin : "";
        constraint.subject = work_format(graph->work, "%s", subject);
        const ConstraintKey key = key_of(&constraint);
        int *place = WORK_NEW(graph->work, int, 1);
        *place = graph->constraints.count;
        table_put(&graph->constraint_places, &key, sizeof key, place);
        LIST_PUSH(graph->work, graph->constraints, constraint);
    }
}

// An axis with which a constraint could never hold is not empty, and that simplifies much.
static void rule_out_empty_axes(const Expr *holds) {
    Graph *graph = holds->graph;
    ExprList parts = {0};
    if (!graph->repeat && !(holds->contents & HAS_REPEAT_INDEX)) {
        expr_collect(holds, &parts);
    }
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_SYMBOL && part->min == 0 && part->max > 1 &&
            expr_is(expr_replace(holds, part, expr_integer(graph, 0)), 0)) {
            expr_limit_symbol(part, (Bounds){1, part->max});
        }
    }
}

// Whether `clamped` is min(size, limit) and the limit is known to hold.
static bool is_needless_clamp(const Expr *clamped, const Expr *size) {
    return clamped->op == OP_MIN && clamped->arguments[0] == size &&
           size->max <= clamped->arguments[1]->min;
}

bool graph_knows_equal(const Graph *graph, const Expr *a, const Expr *b) {
    return a == b || is_needless_clamp(a, b) || is_needless_clamp(b, a) ||
           has_constraint(graph, a, b, CONSTRAINT_EQUAL) ||
           has_constraint(graph, b, a, CONSTRAINT_EQUAL);
}

bool graph_knows_at_most(const Graph *graph, const Expr *a, const Expr *limit) {
    return has_constraint(graph, a, limit, CONSTRAINT_AT_MOST);
}

const Expr *graph_require_equal(Graph *graph, const Expr *a, const Expr *b, const char *subject) {
    const Expr *are_equal = expr_equal(a, b);
    if (expr_is(are_equal, 0)) {
        graph_fail(graph, THIMBLE_ERROR_MODEL, "%s must be equal, but are %s and %s", subject,
                   expr_to_string(a), expr_to_string(b));
    }
    if (expr_is_data(a) || expr_is_data(b)) {
        graph_require_none(expr_max(expr_unary(OP_ABS, expr_subtract(a, b)), expr_not(are_equal)),
                           work_format(graph->work, "the difference between %s", subject));
        return expr_is_data(a) ? b : a;
    }
    if (!expr_is(are_equal, 1) && !graph_knows_equal(graph, a, b)) {
        add_constraint(graph, a, b, CONSTRAINT_EQUAL, subject);
        rule_out_empty_axes(are_equal);
    }
    return expr_is_constant(b) || b->depth < a->depth ? b : a;
}

static void require_limit(Graph *graph, const Expr *a, const Expr *limit, ConstraintKind kind,
                          const char *subject) {
    const Expr *fits = expr_less_equal(a, limit);
    if (expr_is(fits, 0)) {
        graph_fail(graph, THIMBLE_ERROR_MODEL, "%s must be at most %s, but is %s", subject,
                   expr_to_string(limit), expr_to_string(a));
    }
    if (expr_is(fits, 1)) {
        return;
    }
    if (expr_is_data(fits)) {
        const Expr *zero = expr_integer(graph, 0);
        const Expr *excess = expr_max(expr_subtract(a, limit), expr_plus(zero, 1));
        require_limit(graph, count_as_size(expr_select(fits, zero, excess)), zero, kind,
                      limit == zero ? subject
                                    : work_format(graph->work, "the excess of %s", subject));
        return;
    }
    add_constraint(graph, a, limit, kind, subject);
    rule_out_empty_axes(fits);
    bool always_holds = !graph->repeat && !(a->contents & HAS_REPEAT_INDEX);
    if (always_holds && a->op == OP_SYMBOL && expr_is_constant(limit)) {
        expr_limit_symbol(a, (Bounds){0, limit->max});
    }
}

void graph_require_at_most(Graph *graph, const Expr *a, const Expr *limit, const char *subject) {
    require_limit(graph, a, limit, CONSTRAINT_AT_MOST, subject);
}

void graph_require_none(const Expr *count, const char *subject) {
    graph_require_at_most(count->graph, count_as_size(count), expr_integer(count->graph, 0),
                          subject);
}

void graph_forbid(const Expr *condition, const char *reason) {
    Graph *graph = condition->graph;
    if (expr_is(condition, 1)) {
        graph_fail(graph, THIMBLE_ERROR_MODEL, "%s", reason);
    }
    require_limit(graph, condition, expr_integer(graph, 0), CONSTRAINT_FORBIDS, reason);
}

Shape shape_from_dims(Graph *graph, const int64_t *dims, int rank) {
    if (rank > MAX_RANK) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "a tensor has %d axes; the limit is %d", rank,
                   MAX_RANK);
    }
    Shape shape = {rank};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = expr_integer(graph, dims[axis]);
    }
    return shape;
}

const Expr *shape_element_count(Graph *graph, const Shape *shape) {
    return expr_product(graph, shape->dims, shape->rank);
}

bool shape_is_fixed(const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!expr_is_constant(shape->dims[axis])) {
            return false;
        }
    }
    return true;
}

bool shape_equal(const Shape *a, const Shape *b) {
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++) {
        if (a->dims[axis] != b->dims[axis]) {
            return false;
        }
    }
    return a->rank == b->rank;
}

void shape_indices(const Shape *shape, const Expr **indices) {
    for (int axis = 0; axis < shape->rank; axis++) {
        indices[axis] = expr_index(axis, shape->dims[axis]);
    }
}
