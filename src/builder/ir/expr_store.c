#include "builder/ir/expr_store.h"

#include "base/element.h"

#include <string.h>

struct ExprStore {
    Table interned;
};

static const Bounds UNBOUNDED = {INT64_MIN, INT64_MAX};

ExprStore *expr_store_create(Work *work) {
    ExprStore *store = WORK_NEW(work, ExprStore, 1);
    store->interned = (Table){work};
    return store;
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum)) {
        return a < 0 ? INT64_MIN : INT64_MAX;
    }
    return sum;
}

static int64_t saturating_multiply(int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || product == -INT64_MAX) {
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    }
    return product;
}

Bounds bounds_of(const Expr *x) {
    return (Bounds){x->min, x->max};
}

// A bound that has saturated stays so.
Bounds bounds_add(Bounds a, Bounds b) {
    Bounds sum = {saturating_add(a.min, b.min), saturating_add(a.max, b.max)};
    if (a.min == INT64_MIN || b.min == INT64_MIN) {
        sum.min = INT64_MIN;
    }
    if (a.max == INT64_MAX || b.max == INT64_MAX) {
        sum.max = INT64_MAX;
    }
    return sum;
}

static Bounds bounds_hull(Bounds a, Bounds b) {
    return (Bounds){smaller(a.min, b.min), larger(a.max, b.max)};
}

static Bounds bounds_between(int64_t a, int64_t b) {
    return (Bounds){smaller(a, b), larger(a, b)};
}

Bounds bounds_multiply(Bounds a, Bounds b) {
    return bounds_hull(
        bounds_between(saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max)),
        bounds_between(saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)));
}

static int64_t floor_quotient(int64_t a, int64_t positive) {
    return a / positive - (a % positive < 0);
}

static Bounds quotient_bounds(Bounds a, Bounds b) {
    if (b.min < 0 || b.max < 1) {
        return UNBOUNDED;
    }
    int64_t least = larger(b.min, 1);
    Bounds result =
        bounds_hull(bounds_between(floor_quotient(a.min, least), floor_quotient(a.min, b.max)),
                    bounds_between(floor_quotient(a.max, least), floor_quotient(a.max, b.max)));
    return b.min == 0 ? bounds_hull(result, (Bounds){0, 0}) : result;
}

static Bounds remainder_bounds(Bounds a, Bounds b) {
    if (b.min < 0) {
        return bounds_hull(b, (Bounds){0, 0});
    }
    int64_t most = larger(b.max - 1, 0);
    return (Bounds){0, a.min >= 0 ? smaller(a.max, most) : most};
}

Bounds element_bounds(thimble_type type) {
    int bits = 8 * (int)type_size(type);
    if (type == THIMBLE_BOOL) {
        return (Bounds){0, 1};
    }
    if (bits == 64 || bits == 0) {
        return UNBOUNDED;
    }
    int64_t count = (int64_t)1 << bits;
    bool is_signed = type == THIMBLE_INT8 || type == THIMBLE_INT16 || type == THIMBLE_INT32;
    return is_signed ? (Bounds){-count / 2, count / 2 - 1} : (Bounds){0, count - 1};
}

// Sizes are assumed to fit; data that may overflow wraps, and so can be anything.
static Bounds wrap_data(const Expr *x, Bounds bounds) {
    bool is_saturated = bounds.min == INT64_MIN || bounds.max == INT64_MAX;
    return is_saturated && expr_is_data(x) ? UNBOUNDED : bounds;
}

static Bounds binary_bounds(const Expr *x, Bounds a, Bounds b) {
    switch (x->op) {
    case OP_ADD:
        return wrap_data(x, bounds_add(a, b));
    case OP_MULTIPLY:
        return wrap_data(x, bounds_multiply(a, b));
    case OP_MIN:
        return (Bounds){smaller(a.min, b.min), smaller(a.max, b.max)};
    case OP_MAX:
        return (Bounds){larger(a.min, b.min), larger(a.max, b.max)};
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL:
        return (Bounds){0, 1};
    case OP_FLOOR_DIVIDE:
        return quotient_bounds(a, b);
    case OP_MODULO:
        return remainder_bounds(a, b);
    case OP_AND:
        return a.min >= 0 && b.min >= 0 ? (Bounds){0, smaller(a.max, b.max)} : UNBOUNDED;
    case OP_OR:
    case OP_XOR:
        return a.min >= 0 && b.min >= 0 && a.max <= 1 && b.max <= 1 ? (Bounds){0, 1} : UNBOUNDED;
    default:
        return UNBOUNDED;
    }
}

static Bounds find_bounds(const Expr *x) {
    if (x->type != VALUE_INTEGER) {
        return UNBOUNDED;
    }
    switch (x->op) {
    case OP_CONSTANT:
        return (Bounds){x->value.integer, x->value.integer};
    case OP_SYMBOL: {
        const Symbol *symbol = &x->graph->symbols.items[x->value.integer];
        return (Bounds){symbol->min, symbol->max};
    }
    case OP_INDEX:
        return (Bounds){0, x->extent->max == INT64_MAX ? INT64_MAX : larger(x->extent->max, 1) - 1};
    case OP_LOAD:
    case OP_READ:
        return x->tensor ? element_bounds(x->tensor->type) : UNBOUNDED;
    case OP_SELECT:
        return bounds_hull(bounds_of(x->arguments[1]), bounds_of(x->arguments[2]));
    default:
        return x->argument_count == 2
                   ? binary_bounds(x, bounds_of(x->arguments[0]), bounds_of(x->arguments[1]))
                   : UNBOUNDED;
    }
}

static void summarise(Expr *x) {
    x->axes = x->op == OP_INDEX ? 1U << x->value.integer : 0;
    x->contents = x->type == VALUE_INTEGER ? 0 : HAS_FLOAT;
    if (x->op == OP_SYMBOL) {
        const Symbol *symbol = &x->graph->symbols.items[x->value.integer];
        uint32_t kind = symbol->is_unbounded ? HAS_UNBOUNDED_SIZE : HAS_BOUNDED_SIZE;
        x->contents |= HAS_SYMBOL | (symbol->is_repeat_index ? HAS_REPEAT_INDEX | kind : 0);
    }
    x->contents |= x->tensor ? HAS_LOAD : 0;
    x->contents |= x->op == OP_ACCUMULATOR ? HAS_ACCUMULATOR : 0;
    x->contents |= operation_is_reduction(x->op) ? HAS_REDUCTION : 0;
    for (int i = 0; i < x->argument_count; i++) {
        x->axes |= x->arguments[i]->axes;
        x->contents |= x->arguments[i]->contents;
        x->depth = x->arguments[i]->depth >= x->depth ? x->arguments[i]->depth + 1 : x->depth;
    }
    Bounds bounds = find_bounds(x);
    x->min = bounds.min;
    x->max = bounds.max;
}

typedef struct ExprKey {
    Value value;
    int32_t op;
    int32_t type;
    int32_t owner; // the tensor of a load, or the extent of an index
    int32_t arguments[MAX_RANK + 1];
} ExprKey;

const Expr *expr_intern(const Expr *pattern) {
    Graph *graph = pattern->graph;
    graph->expr_requests++;
    ExprKey key = {.value = pattern->value, .op = pattern->op, .type = pattern->type};
    key.owner = pattern->tensor ? pattern->tensor->id : 0;
    key.owner = pattern->extent ? pattern->extent->id : key.owner;
    for (int i = 0; i < pattern->argument_count; i++) {
        key.arguments[i] = pattern->arguments[i]->id;
    }
    size_t key_size =
        offsetof(ExprKey, arguments) + sizeof(int32_t) * (size_t)pattern->argument_count;
    const Expr *found = table_find(&graph->store->interned, &key, key_size);
    if (found) {
        return found;
    }

    Expr *x = WORK_NEW(graph->work, Expr, 1);
    const Expr **arguments = WORK_NEW(graph->work, const Expr *, (size_t)pattern->argument_count);
    for (int i = 0; i < pattern->argument_count; i++) {
        arguments[i] = pattern->arguments[i];
    }
    *x = *pattern;
    x->arguments = arguments;
    x->depth = 0;
    summarise(x);
    if (x->depth > MAX_EXPR_DEPTH) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "a calculation is nested more than %d operations deep", MAX_EXPR_DEPTH);
    }
    if (x->min == x->max && x->op != OP_CONSTANT && x->op != OP_SYMBOL) {
        return expr_integer(graph, x->min);
    }
    x->id = graph->expr_count++;
    table_put(&graph->store->interned, &key, key_size, x);
    return x;
}

const Expr *expr_intern_binary(Operation op, ValueType type, const Expr *a, const Expr *b) {
    const Expr *arguments[] = {a, b};
    return expr_intern(&(Expr){
        .graph = a->graph, .op = op, .type = type, .argument_count = 2, .arguments = arguments});
}

void expr_limit_symbol(const Expr *symbol, Bounds bounds) {
    Symbol *entry = &symbol->graph->symbols.items[symbol->value.integer];
    entry->min = larger(entry->min, bounds.min);
    entry->max = smaller(entry->max, bounds.max);
    entry->typical = smaller(entry->typical, bounds.max);
    ((Expr *)symbol)->min = entry->min;
    ((Expr *)symbol)->max = entry->max;
}

bool expr_is_data(const Expr *x) {
    return x->contents & (HAS_LOAD | HAS_ACCUMULATOR | HAS_REDUCTION);
}

bool expr_may_wrap(const Expr *x) {
    const int64_t safe = (int64_t)1 << 61;
    bool is_large = x->min < -safe || x->max > safe;
    return is_large && (expr_is_data(x) || x->op == OP_CONSTANT);
}

bool expr_is_boolean(const Expr *x) {
    return x->min >= 0 && x->max <= 1;
}
