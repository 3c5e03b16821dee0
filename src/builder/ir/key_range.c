// An operator hides a key by a choice of minus infinity, whose condition is read off. An export
// adds a mask that it builds in many steps, so there each comparison of a key's position is tried
// as a boundary. Such a mask is finite, and a row that is all masked is an even mix of every key.
// So its boundaries hold only in rows that have an unmasked key to show.
#include "builder/ir/key_range.h"

#include "builder/ir/node.h"

#include <math.h>

enum {
    MASKED = -65000,   // float16's lowest value is below this
    UNMASKED = -30000, // and a score above this leaves such a one no weight
    DEEPEST_MASK = 64, // in operations
    MOST_BOUNDARIES = 8
};

typedef struct Keys {
    int axis;
    const Expr *count;
} Keys;

// The first key at which a comparison has its other result, or NULL. `holds_before` is its side.
static const Expr *boundary_of(const Expr *x, Keys keys, bool *holds_before) {
    const Expr *rest = NULL;
    const Expr *stride = NULL;
    if (x->op != OP_LESS || x->arguments[0]->type != VALUE_INTEGER ||
        !expr_split_linear(expr_subtract(x->arguments[0], x->arguments[1]), keys.axis, &rest,
                           &stride) ||
        !(expr_is(stride, 1) || expr_is(stride, -1))) {
        return NULL;
    }
    *holds_before = expr_is(stride, 1);
    return *holds_before ? expr_times(rest, -1) : expr_plus(rest, 1);
}

static void narrow(KeyRange *range, const Expr *boundary, bool is_end) {
    if (is_end) {
        range->end = expr_min(range->end, boundary);
    } else {
        range->first = expr_max(range->first, boundary);
    }
}

// ---- Choices of minus infinity ----

// Returns what the range does not cover of the condition.
static const Expr *take_boundaries(KeyRange *range, const Expr *is_seen, Keys keys) {
    if (is_seen->op == OP_AND && is_seen->arguments[0]->min >= 0 &&
        is_seen->arguments[0]->max <= 1 && is_seen->arguments[1]->min >= 0 &&
        is_seen->arguments[1]->max <= 1) {
        const Expr *rest = take_boundaries(range, is_seen->arguments[0], keys);
        return expr_and(rest, take_boundaries(range, is_seen->arguments[1], keys));
    }
    bool holds_before = false;
    const Expr *boundary = boundary_of(is_seen, keys, &holds_before);
    if (!boundary) {
        return is_seen;
    }
    narrow(range, boundary, holds_before);
    return expr_integer(is_seen->graph, 1);
}

static void read_choice(KeyRange *range, Keys keys) {
    const Expr *choice = range->score;
    for (int hidden = 1; choice->op == OP_SELECT && hidden <= 2; hidden++) {
        if (expr_is(choice->arguments[hidden], -INFINITY)) {
            const Expr *condition = choice->arguments[0];
            const Expr *is_seen = hidden == 1 ? expr_not(condition) : condition;
            range->score = expr_select(take_boundaries(range, is_seen, keys),
                                       choice->arguments[3 - hidden], choice->arguments[hidden]);
        }
    }
}

// ---- Masks that are added ----

typedef struct Expansion {
    int depth;
    const Expr *assumed; // that no axis of the mask is broadcast
} Expansion;

static const Expr *expand(const Expr *part, void *user) {
    Expansion *expansion = user;
    if (part->op == OP_LESS && expr_is_size(part) && expr_is(part->arguments[0], 1)) {
        expansion->assumed = expr_and(expansion->assumed, part);
        return expr_integer(part->graph, 1);
    }
    const Node *map = part->op == OP_LOAD ? part->tensor->producer : NULL;
    if (!map || map->kind != NODE_MAP || map->reduced || map->output_count != 1 ||
        map->outputs[0] != part->tensor || part->tensor->is_frozen ||
        expansion->depth + map->values[0]->depth > DEEPEST_MASK) {
        return part;
    }
    expansion->depth += map->values[0]->depth;
    const Expr *value = expr_rewrite(inline_load(part), expand, expansion);
    expansion->depth -= map->values[0]->depth;
    return value;
}

static bool is_masked(const Expr *x, int depth) {
    if (expr_is_constant(x)) {
        return x->value.real < MASKED;
    }
    if (depth == 0 || x->argument_count == 0) {
        return false;
    }
    const Expr *const *last = x->arguments + x->argument_count - 1;
    if (x->op == OP_ADD || x->op == OP_MIN) {
        return is_masked(last[0], depth - 1) || is_masked(last[-1], depth - 1);
    }
    if (x->op == OP_SELECT || x->op == OP_MAX) {
        return is_masked(last[0], depth - 1) && is_masked(last[-1], depth - 1);
    }
    return operation_rounds_to_16_bits(x->op) && is_masked(last[0], depth - 1);
}

static const Expr *at_key(const Expr *score, Keys keys, const Expr *key) {
    const Expr *indices[MAX_AXES] = {0};
    indices[keys.axis] = key;
    return expr_substitute(score, indices, MAX_AXES);
}

// Narrows the range to where the score is not provably masked.
static void try_boundaries(KeyRange *range, const Expr *score, Keys keys) {
    const int deepest = 12;
    const Expr *distance = expr_index(MAX_AXES, keys.count);
    ExprList parts = {0};
    expr_collect(score, &parts);
    int tried = 0;
    for (int i = 0; i < parts.count && tried < MOST_BOUNDARIES; i++) {
        bool side = false;
        const Expr *boundary = boundary_of(parts.items[i], keys, &side);
        if (!boundary || boundary->contents & HAS_LOAD) { // those tensors may be gone by then
            continue;
        }
        tried++;
        const Expr *before = expr_subtract(expr_plus(boundary, -1), distance);
        if (is_masked(at_key(score, keys, expr_add(boundary, distance)), deepest)) {
            narrow(range, boundary, true);
        } else if (is_masked(at_key(score, keys, before), deepest)) {
            narrow(range, boundary, false);
        }
    }
}

static void read_mask(KeyRange *range, const Expr *score, Keys keys) {
    Graph *graph = score->graph;
    Expansion expansion = {.assumed = expr_integer(graph, 1)};
    KeyRange likely = *range;
    try_boundaries(&likely, expr_rewrite(range->score, expand, &expansion), keys);
    if (likely.first == range->first && likely.end == range->end) {
        return;
    }
    const Expr *last = expr_plus(likely.end, -1);
    const Expr *exists = expr_less_equal(likely.first, last);
    const Expr *shown =
        expr_replace(at_key(score, keys, last), expr_accumulator(graph, VALUE_FLOAT),
                     expr_number(graph, VALUE_FLOAT, 0));
    const Expr *is_unmasked =
        expr_less(expr_number(graph, VALUE_FLOAT, UNMASKED), expr_guard_loads(shown, exists, 0));
    const Expr *holds = expr_and(expr_and(expansion.assumed, exists), is_unmasked);
    range->first = expr_select(holds, likely.first, range->first);
    range->end = expr_select(holds, likely.end, range->end);
}

KeyRange find_key_range(const SoftmaxAttention *attention) {
    const Node *scores = &attention->scores;
    int axis = attention_query_axis(attention) + 1;
    Keys keys = {axis, scores->extents[axis]};
    const Expr *zero = expr_integer(keys.count->graph, 0);
    KeyRange range = {zero, keys.count, scores->values[0]};
    read_choice(&range, keys);
    read_mask(&range, scores->values[0], keys);
    range.is_whole = range.first == zero && range.end == keys.count;
    range.first = expr_min(range.first, keys.count);
    range.end = expr_max(range.end, zero);
    return range;
}
