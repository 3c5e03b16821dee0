// Collecting, rewriting and evaluating the parts of an expression.
#include "builder/ir/expr_map.h"
#include "builder/ir/expr_store.h"

static void collect(const Expr *x, bool only_loads, ExprMap *seen, ExprList *list) {
    if ((only_loads && !(x->contents & HAS_LOAD)) || expr_map_find(seen, x)) {
        return;
    }
    expr_map_put(seen, x);
    for (int i = 0; i < x->argument_count; i++) {
        collect(x->arguments[i], only_loads, seen, list);
    }
    if (!only_loads || x->tensor) {
        LIST_PUSH(x->graph->work, *list, x);
    }
}

static void collect_new(const Expr *x, bool only_loads, ExprList *list) {
    ExprMap seen = {0};
    for (int i = 0; i < list->count; i++) {
        expr_map_put(&seen, list->items[i]);
    }
    collect(x, only_loads, &seen, list);
}

void expr_collect(const Expr *x, ExprList *list) {
    collect_new(x, false, list);
}

void expr_collect_loads(const Expr *x, ExprList *list) {
    collect_new(x, true, list);
}

static bool varies(const Expr *x, uint32_t axes, ExprMap *steady) {
    if (!(x->axes & axes) || operation_is_reduction(x->op) || expr_map_find(steady, x)) {
        return false;
    }
    if (!(x->contents & HAS_REDUCTION)) {
        return true;
    }
    for (int i = 0; i < x->argument_count; i++) {
        if (varies(x->arguments[i], axes, steady)) {
            return true;
        }
    }
    expr_map_put(steady, x);
    return false;
}

bool expr_varies(const Expr *x, uint32_t axes) {
    if (!(x->contents & HAS_REDUCTION)) {
        return x->axes & axes;
    }
    ExprMap steady = {0};
    return varies(x, axes, &steady);
}

// ---- Rewriting ----

static const Expr *rebuild(const Expr *x, const Expr *const *arguments) {
    switch (x->op) {
    case OP_LOAD:
        return expr_load_if(x->tensor, arguments + 1, arguments[0]);
    case OP_READ:
        return expr_read(x->tensor, arguments[1], arguments[0]);
    case OP_SELECT:
        return expr_select(arguments[0], arguments[1], arguments[2]);
    case OP_CONVERT:
        return expr_convert(arguments[0], x->type);
    default:
        if (operation_is_reduction(x->op)) {
            return expr_reduce(x->op, arguments[0]);
        }
        return x->argument_count == 1 ? expr_unary(x->op, arguments[0])
                                      : expr_binary(x->op, arguments[0], arguments[1]);
    }
}

typedef struct Rewrite {
    ExprRewriter rewriter;
    void *user;
    ExprMap done;
} Rewrite;

static const Expr *rewrite_part(Rewrite *rewrite, const Expr *x) {
    const ExprMapEntry *done = expr_map_find(&rewrite->done, x);
    if (done) {
        return done->expr;
    }
    const Expr *arguments[MAX_RANK + 1] = {x, x, x};
    bool has_changed = false;
    for (int i = 0; i < x->argument_count; i++) {
        arguments[i] = rewrite_part(rewrite, x->arguments[i]);
        has_changed |= arguments[i] != x->arguments[i];
    }
    const Expr *result = has_changed ? rebuild(x, arguments) : x;
    // A part that was simplified to something else is made of parts that are already rewritten.
    bool is_argument = false;
    for (int i = 0; i < x->argument_count; i++) {
        is_argument |= result == arguments[i];
    }
    if (result->op == x->op && !is_argument) {
        result = rewrite->rewriter(result, rewrite->user);
    }
    expr_map_put(&rewrite->done, x)->expr = result;
    return result;
}

const Expr *expr_rewrite(const Expr *x, ExprRewriter rewriter, void *user) {
    Rewrite rewrite = {rewriter, user};
    return rewrite_part(&rewrite, x);
}

typedef struct Substitution {
    const Expr *const *indices;
    int count;
} Substitution;

static const Expr *substitute_index(const Expr *part, void *user) {
    const Substitution *substitution = user;
    if (part->op != OP_INDEX || part->value.integer >= substitution->count) {
        return part;
    }
    const Expr *replacement = substitution->indices[part->value.integer];
    return replacement ? replacement : part;
}

const Expr *expr_substitute(const Expr *x, const Expr *const *indices, int count) {
    return expr_rewrite(x, substitute_index, &(Substitution){indices, count});
}

static const Expr *keep(const Expr *part, void *user) {
    (void)user;
    return part;
}

const Expr *expr_replace(const Expr *x, const Expr *from, const Expr *to) {
    Rewrite rewrite = {keep};
    expr_map_put(&rewrite.done, from)->expr = to;
    return rewrite_part(&rewrite, x);
}

typedef struct Condition {
    const Expr *condition;
    uint32_t axes; // 0 for every load
} Condition;

static const Expr *guard_load(const Expr *part, void *user) {
    const Condition *guard = user;
    if (!part->tensor || (guard->axes && !(part->axes & guard->axes))) {
        return part;
    }
    const Expr *is_valid = expr_and(part->arguments[0], guard->condition);
    return part->op == OP_LOAD ? expr_load_if(part->tensor, part->arguments + 1, is_valid)
                               : expr_read(part->tensor, part->arguments[1], is_valid);
}

const Expr *expr_guard_loads(const Expr *x, const Expr *condition, uint32_t axes) {
    return expr_is(condition, 1) ? x : expr_rewrite(x, guard_load, &(Condition){condition, axes});
}

const Expr *expr_guard(const Expr *x, const Expr *condition) {
    const Expr *guarded = expr_guard_loads(x, condition, 0);
    if (x->tensor) {
        return guarded;
    }
    return expr_select(condition, guarded, expr_number(x->graph, x->type, 0));
}

// ---- Values ----

static Value value_of(const Expr *x, const SymbolValues *symbols, const int64_t *indices,
                      ExprMap *known) {
    if (x->op == OP_CONSTANT) {
        return x->value;
    }
    if (x->op == OP_SYMBOL) {
        int64_t number = x->value.integer;
        return (Value){.integer = symbols && number < symbols->count
                                      ? symbols->values[number]
                                      : x->graph->symbols.items[number].typical};
    }
    if (operation_arity(x->op) == 0) {
        return (Value){.integer = x->op == OP_INDEX && indices ? indices[x->value.integer] : 0};
    }
    const ExprMapEntry *entry = expr_map_find(known, x);
    if (entry) {
        return entry->value;
    }
    Value arguments[3];
    for (int i = 0; i < x->argument_count; i++) {
        arguments[i] = value_of(x->arguments[i], symbols, indices, known);
    }
    Value value =
        operation_apply(x->op, x->type, x->arguments[x->argument_count - 1]->type, arguments);
    expr_map_put(known, x)->value = value;
    return value;
}

int64_t expr_evaluate_at(const Expr *x, const SymbolValues *symbols, const int64_t *indices) {
    ExprMap known = {0};
    return value_of(x, symbols, indices, &known).integer;
}

int64_t expr_evaluate(const Expr *size, const SymbolValues *symbols) {
    return expr_is_constant(size) ? size->value.integer : expr_evaluate_at(size, symbols, NULL);
}

int64_t expr_typical(const Expr *size) {
    return expr_evaluate(size, NULL);
}

// A steady size that is at least as far from 0. It is loose, but follows the shapes.
static const Expr *magnitude_bound(const Expr *size) {
    if (!(size->contents & HAS_BOUNDED_SIZE) || size->op == OP_SYMBOL) {
        const Expr *steady = expr_over_all_rounds(size);
        return size->min >= 0 ? steady : expr_max(steady, expr_times(steady, -1));
    }
    const Expr *const *parts = size->arguments + (size->op == OP_SELECT);
    switch (size->op) {
    case OP_ADD:
    case OP_MULTIPLY:
        return expr_binary(size->op, magnitude_bound(parts[0]), magnitude_bound(parts[1]));
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
        return expr_max(magnitude_bound(parts[0]), magnitude_bound(parts[1]));
    case OP_FLOOR_DIVIDE:
        return magnitude_bound(parts[0]);
    case OP_MODULO:
        return magnitude_bound(parts[1]);
    default:
        return expr_max(expr_integer(size->graph, size->max),
                        expr_times(expr_integer(size->graph, size->min), -1));
    }
}

// For a size that need not grow with its parts.
static const Expr *loose_bound(const Expr *size, const Expr *a, const Expr *b) {
    const Expr *zero = expr_integer(size->graph, 0);
    if (size->op == OP_MULTIPLY && a->min >= 0 && b->max > 0) {
        return expr_multiply(expr_over_all_rounds(a), expr_max(expr_over_all_rounds(b), zero));
    }
    if (size->op == OP_MULTIPLY && b->min >= 0 && a->max > 0) {
        return loose_bound(size, b, a);
    }
    if (size->op == OP_FLOOR_DIVIDE && b->min >= 0) {
        return expr_floor_divide(expr_max(expr_over_all_rounds(a), zero),
                                 expr_integer(size->graph, b->min > 1 ? b->min : 1));
    }
    return magnitude_bound(size);
}

const Expr *expr_over_all_rounds(const Expr *size) {
    if (!(size->contents & HAS_BOUNDED_SIZE)) {
        return size;
    }
    if (size->op == OP_SYMBOL) {
        return size->graph->symbols.items[size->value.integer].bound;
    }
    if (size->op == OP_SELECT) {
        return expr_max(expr_over_all_rounds(size->arguments[1]),
                        expr_over_all_rounds(size->arguments[2]));
    }
    const Expr *a = size->argument_count == 2 ? size->arguments[0] : NULL;
    const Expr *b = size->argument_count == 2 ? size->arguments[1] : NULL;
    bool b_is_steady = b && !(b->contents & HAS_BOUNDED_SIZE);
    if (size->op == OP_MIN && b && (b_is_steady || !(a->contents & HAS_BOUNDED_SIZE))) {
        const Expr *limit = b_is_steady ? b : a;
        return expr_min(limit, expr_over_all_rounds(b_is_steady ? a : b));
    }
    bool grows_with_both = b && (size->op == OP_ADD || size->op == OP_MAX || size->op == OP_MIN ||
                                 (size->op == OP_MULTIPLY && a->min >= 0 && b->min >= 0));
    if (grows_with_both || (size->op == OP_FLOOR_DIVIDE && b_is_steady && b->min >= 0)) {
        return expr_binary(size->op, expr_over_all_rounds(a), expr_over_all_rounds(b));
    }
    // What follows one symbol's value can follow them all, which is better than a bound of 2^31.
    if (size->contents & HAS_UNBOUNDED_SIZE && size->max > 1) {
        return size;
    }
    const Expr *most = expr_integer(size->graph, size->max);
    return b && size->max > 1 ? expr_min(loose_bound(size, a, b), most) : most;
}
