#include "builder/ir/computed_sizes.h"

#include "base/text.h"
#include "builder/ir/branches.h"
#include "builder/ir/control.h"
#include "builder/ir/expr_store.h"
#include "builder/ir/node.h"
#include "builder/ir/polynomial.h"
#include "builder/ir/value_limits.h"
#include "builder/ir/views.h"

#include <inttypes.h>
#include <string.h>

enum {
    TYPICAL_READ_SIZE = 256,
    MOST_TRACED_LOADS = 256,
    DEEPEST_TRACED = 48,
    MOST_TRACED_TERMS = 8
};

static const char NEGATIVE_SIZE[] = "the amount by which a size is negative";

// That `data` equals `size`, wherever the repeat runs.
typedef struct ReadSize {
    const Expr *data;
    const Expr *size;
    const Repeat *repeat;
    const struct ReadSize *earlier;
} ReadSize;

static bool is_inside(const Graph *graph, const Repeat *repeat) {
    const Repeat *around = graph->repeat;
    while (around && around != repeat) {
        around = around->outer;
    }
    return around == repeat;
}

static const Expr *size_read_for(const Expr *data) {
    for (const ReadSize *read = data->graph->read_sizes; read; read = read->earlier) {
        if (read->data == data && is_inside(data->graph, read->repeat)) {
            return read->size;
        }
    }
    return NULL;
}

static void remember(const Expr *data, const Expr *size) {
    Graph *graph = data->graph;
    ReadSize *read = WORK_NEW(graph->work, ReadSize, 1);
    *read = (ReadSize){data, size, graph->repeat, graph->read_sizes};
    graph->read_sizes = read;
}

static bool is_name_for(const char *given, const char *name) {
    return starts_with(name, given) && strchr("[#", name[strlen(given)]);
}

// Whether the caller has bounded what has this name, or a part of it.
static bool is_named_by_caller(const Graph *graph, const char *name) {
    for (int i = 0; name && name[0] && i < graph->bounds.count; i++) {
        if (is_name_for(name, graph->bounds.items[i].name)) {
            return true;
        }
    }
    return false;
}

// ---- Tracing a value back ----

// Whether its elements are few enough, or cheap enough, to be computed again for a size. A profile
// can make them so, and must not take away a name that the caller learned without it.
static bool can_look_through(const Tensor *tensor) {
    const Node *map = tensor->producer;
    if (!map || map->kind != NODE_MAP || tensor->is_frozen || tensor->is_constant ||
        !is_inside(tensor->graph, map->repeat) || map->values[0]->depth > DEEPEST_TRACED ||
        is_named_by_caller(tensor->graph, tensor->name)) {
        return false;
    }
    const Expr *terms = node_extent_product(map, map->reduced);
    if (!expr_is_constant(terms) || terms->max > MOST_TRACED_TERMS) {
        return false;
    }
    return shape_element_count(tensor->graph, &tensor->shape)->max <= MAX_FOLDED_ELEMENTS ||
           (!map->reduced && value_is_view(map->values[0]));
}

static const Expr *trace_part(const Expr *part, void *user) {
    int *loads_left = user;
    const Expr *size = part->type == VALUE_INTEGER ? size_read_for(part) : NULL;
    if (size || part->op != OP_LOAD || !can_look_through(part->tensor) || --*loads_left < 0) {
        return size ? size : part;
    }
    const Node *map = part->tensor->producer;
    const Expr *value = expr_substitute(node_unroll(map, map->values[0]), part->arguments + 1,
                                        part->tensor->shape.rank);
    value = expr_rewrite(expr_guard(value, part->arguments[0]), trace_part, user);
    return value->depth > DEEPEST_TRACED ? part : value;
}

static const Expr *trace(const Expr *value) {
    if (!(value->contents & HAS_REPEAT_INDEX) && expr_is_size(value)) {
        return value;
    }
    return expr_rewrite(value, trace_part, &(int){MOST_TRACED_LOADS});
}

const Expr *graph_element_value(Tensor *tensor, int64_t position) {
    const Expr *indices[MAX_RANK];
    unflatten_index(expr_integer(tensor->graph, position), tensor->shape.dims, tensor->shape.rank,
                    indices);
    return trace(expr_load(tensor, indices));
}

// ---- Names, and the bounds that the caller states for them ----

// That of the model's tensor whose element it is, or else that of the node which needs it.
static const char *name_for(const Expr *value) {
    Graph *graph = value->graph;
    while (value->op == OP_CONVERT || (value->op == OP_MAX && expr_is(value->arguments[1], 0))) {
        value = value->arguments[0];
    }
    if (value->op == OP_LOAD && value->tensor->name[0] &&
        (is_named_by_caller(graph, value->tensor->name) ||
         !is_named_by_caller(graph, graph->origin))) {
        const Shape *shape = &value->tensor->shape;
        const Expr *position =
            flatten_indices(graph, value->arguments + 1, shape->dims, shape->rank);
        bool is_one_of_several =
            expr_is_constant(position) && shape_element_count(graph, shape)->max > 1;
        return is_one_of_several
                   ? work_format(graph->work, "%s[%" PRId64 "]", value->tensor->name, position->max)
                   : value->tensor->name;
    }
    const char *node = graph->origin ? graph->origin : "size";
    int count = 1;
    for (int i = graph->symbols.count - 1;
         i >= 0 && is_name_for(node, graph->symbols.items[i].name); i--) {
        count += graph->symbols.items[i].takes_bound;
    }
    return count > 1 ? work_format(graph->work, "%s#%d", node, count) : node;
}

// The longest name that fits wins, so "size[0]" comes before "size".
static const Expr *stated_bound(Graph *graph, const char *name) {
    const SizeBound *best = NULL;
    for (int i = 0; i < graph->bounds.count; i++) {
        const SizeBound *bound = &graph->bounds.items[i];
        if (is_name_for(bound->name, name) && (!best || strlen(bound->name) > strlen(best->name))) {
            best = bound;
        }
    }
    return best ? expr_integer(graph, best->max) : NULL;
}

static void list_name(Work *work, NameList *names, const char *name) {
    for (int i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0) {
            return;
        }
    }
    LIST_PUSH(work, *names, name);
}

void list_unbounded_sizes(const Expr *size, NameList *names) {
    ExprList parts = {0};
    if (size->contents & HAS_UNBOUNDED_SIZE) {
        expr_collect(size, &parts);
    }
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_SYMBOL && part->contents & HAS_UNBOUNDED_SIZE) {
            list_name(size->graph->work, names,
                      size->graph->symbols.items[part->value.integer].name);
        }
    }
}

static _Noreturn void refuse_bound(Graph *graph, const char *given) {
    enum {
        MOST_LISTED = 16
    };
    NameList names = {0};
    for (int pass = 0; pass < 2; pass++) { // those without a bound first
        for (int i = 0; i < graph->symbols.count && names.count < MOST_LISTED; i++) {
            const Symbol *symbol = &graph->symbols.items[i];
            if (pass == 0 ? symbol->is_unbounded : symbol->takes_bound) {
                list_name(graph->work, &names, symbol->name);
            }
        }
    }
    Text list = {graph->work};
    for (int i = 0; i < names.count; i++) {
        text_append(&list, "%s\"%s\"", i ? ", " : "", names.items[i]);
    }
    work_fail(graph->work, THIMBLE_ERROR_ARGUMENT,
              "`bounds` names \"%s\", but no size that comes from data is called that. %s%s", given,
              names.count ? "The model's include " : "The model has none, so leave it out",
              names.count ? text_string(&list) : "");
}

void check_stated_bounds(Graph *graph) {
    for (int i = 0; i < graph->bounds.count; i++) {
        bool is_used = false;
        for (int k = 0; k < graph->symbols.count; k++) {
            const Symbol *symbol = &graph->symbols.items[k];
            is_used |=
                symbol->takes_bound && is_name_for(graph->bounds.items[i].name, symbol->name);
        }
        if (!is_used && !graph->bounds.items[i].is_offered) {
            refuse_bound(graph, graph->bounds.items[i].name);
        }
    }
}

// ---- Reading ----

// A size is set even if its branch is not taken, to 0, so that none is ever stale.
void graph_read_again(const Expr *symbol, const Expr *value) {
    Graph *graph = value->graph;
    const Repeat *repeat = graph->repeat;
    value = expr_guard(value, branches_taken(graph, repeat));
    graph->repeat = innermost_loop(repeat);
    Node *setter = graph_frozen_map(graph, THIMBLE_INT64, &(Shape){0}, value);
    setter->outputs[0]->name = graph->symbols.items[symbol->value.integer].name;
    setter->sets_symbol = symbol;
    graph->repeat = repeat;
}

static const Expr *tighter(const Expr *a, const Expr *b) {
    return a && b ? expr_min(a, b) : a ? a : b;
}

static const Expr *at_opt_value(const Expr *part, void *user) {
    (void)user;
    int element = input_element(part);
    const StatedValues *values = element >= 0 ? part->tensor->values : NULL;
    return values ? expr_number(part->graph, part->type, (double)values->range.opt.dims[element])
                  : part;
}

static int64_t typical_value(const Expr *value, const Expr *bound) {
    const Expr *at_opt = expr_rewrite(value, at_opt_value, NULL);
    int64_t typical = expr_is_size(at_opt) ? expr_typical(at_opt) : TYPICAL_READ_SIZE;
    int64_t most = bound ? expr_typical(bound) : MAX_DIMENSION;
    return typical < 0 ? 0 : typical < most ? typical : most;
}

static const Expr *read_symbol(const Expr *value, const Expr *bound, Symbol symbol) {
    Graph *graph = value->graph;
    symbol.name = symbol.name ? symbol.name : name_for(value);
    bound = bound ? expr_max(expr_over_all_rounds(bound), expr_integer(graph, 0)) : NULL;
    symbol.bound = tighter(bound, symbol.takes_bound ? stated_bound(graph, symbol.name) : NULL);
    symbol.is_checked |= symbol.bound != bound;
    symbol.is_repeat_index = true;
    symbol.is_unbounded = !symbol.bound;
    symbol.max = !symbol.bound ? MAX_DIMENSION : symbol.bound->max > 1 ? symbol.bound->max : 1;
    symbol.typical = typical_value(value, symbol.bound);
    const Expr *size = graph_add_symbol(graph, symbol);
    graph_read_again(size, value);
    return size;
}

static const Expr *inferred_bound(const Expr *value) {
    Graph *graph = value->graph;
    const Expr *high = limits_of(value).high;
    if (!high || high->min > MAX_DIMENSION) {
        return NULL;
    }
    high = expr_max(high, expr_integer(graph, 0));
    return high->contents & HAS_FLOAT ? expr_min(high, expr_integer(graph, MAX_DIMENSION)) : high;
}

// Nothing bounds what comes out of floats, unless it is read as a symbol of its own.
static bool serves_as_size(const Expr *value) {
    bool has_lost_bound = value->contents & HAS_FLOAT && value->contents & HAS_BOUNDED_SIZE &&
                          value->max > MAX_DIMENSION;
    return expr_is_size(value) && !has_lost_bound;
}

// value = data + rest, where `rest` is a size.
static const Expr *data_part(const Expr *value, const Expr **rest) {
    Polynomial sum;
    Polynomial sizes = {0};
    polynomial_of(value, &sum);
    for (int i = 0; i < sum.count; i++) {
        bool is_size = true;
        for (int k = 0; k < sum.terms[i].factor_count; k++) {
            is_size &= serves_as_size(sum.terms[i].factors[k]);
        }
        if (is_size) {
            polynomial_add_term(&sizes, &sum.terms[i]);
        }
    }
    *rest = polynomial_to_expr(value->graph, &sizes);
    return expr_subtract(value, *rest);
}

// Reads what others are most likely to share, so that n, 2n and n + 1 stay related.
static const Expr *read_new_size(const Expr *value, const Expr *bound) {
    Graph *graph = value->graph;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *size = size_read_for(expr_max(value, zero));
    if (size) {
        graph_require_at_most(graph, expr_times(value, -1), zero, NEGATIVE_SIZE);
        remember(value, size);
        return size;
    }
    if (!bound && value->op == OP_MULTIPLY && expr_is_constant(value->arguments[1]) &&
        value->arguments[1]->min > 0) {
        return expr_multiply(read_new_size(value->arguments[0], NULL), value->arguments[1]);
    }
    Symbol symbol = {
        .takes_bound = true, .is_checked = true, .value = graph->repeat ? NULL : value};
    size = read_symbol(value, tighter(bound, inferred_bound(value)), symbol);
    const Expr *rest = NULL;
    const Expr *data = data_part(value, &rest);
    remember(data, expr_subtract(size, rest));
    return size;
}

const Expr *graph_read_size(const Expr *value, const Expr *bound) {
    Graph *graph = value->graph;
    if (bound && bound->max == 0) {
        return bound;
    }
    if (serves_as_size(value)) {
        return value;
    }
    value = trace(value);
    if (!serves_as_size(value)) {
        value = read_new_size(value, bound);
    }
    const Expr *zero = expr_integer(graph, 0);
    graph_require_at_most(graph, expr_times(value, -1), zero, NEGATIVE_SIZE);
    if (bound && expr_over_all_rounds(value) != bound) {
        graph_require_at_most(graph, value, bound, "a size that comes from data");
    }
    return expr_max(value, zero);
}

const Expr *graph_read_integer(const Expr *value) {
    value = trace(value);
    if (expr_is_size(value)) {
        return value;
    }
    const Expr *low = limits_of(value).low;
    if (low && low->min >= 0) {
        return graph_read_size(value, NULL);
    }
    const Expr *zero = expr_integer(value->graph, 0);
    const Expr *positive = graph_read_size(expr_max(value, zero), NULL);
    return expr_subtract(positive, graph_read_size(expr_max(expr_times(value, -1), zero), NULL));
}

Tensor *graph_leading_rows(Tensor *tensor, Tensor *count) {
    Shape shape = tensor->shape;
    const Expr *rows = load_in_place(count);
    if (shape.dims[0]->max > 0) {
        shape.dims[0] = expr_is_size(rows)
                            ? rows
                            : read_symbol(rows, shape.dims[0], (Symbol){.takes_bound = true});
    }
    const Expr *indices[MAX_RANK];
    shape_indices(&shape, indices);
    return graph_map(tensor->graph, tensor->type, &shape, expr_load(tensor, indices));
}

const Expr *graph_read_changing_size(const char *name, const Expr *value, const Expr *bound) {
    Symbol symbol = {name, .takes_bound = true};
    const Expr *size = read_symbol(value, bound, symbol);
    Symbol *added = &value->graph->symbols.items[size->value.integer];
    added->typical = typical_value(expr_integer(value->graph, TYPICAL_READ_SIZE),
                                   added->is_unbounded ? NULL : added->bound);
    return size;
}

const Expr *graph_read_flag(const Expr *value) {
    Graph *graph = value->graph;
    const Expr *flag = read_symbol(value, expr_integer(graph, 1),
                                   (Symbol){.name = graph->origin ? graph->origin : "flag"});
    graph->symbols.items[flag->value.integer].typical = 1;
    return flag;
}

void settle_round_bound(Repeat *repeat, bool is_open_ended) {
    Graph *graph = repeat->count->graph;
    const Expr *last = expr_over_all_rounds(repeat->index);
    bool has_bound =
        !is_open_ended && last->min <= MAX_DIMENSION && !(last->contents & HAS_UNBOUNDED_SIZE);
    Symbol index = {graph->origin ? graph->origin : "rounds", .is_repeat_index = true,
                    .takes_bound = true};
    // The caller may have bounded both the loop and the size that its count follows.
    const Expr *rounds = stated_bound(graph, index.name);
    if (has_bound && !rounds) {
        return;
    }
    index.is_unbounded = !rounds;
    index.max = rounds ? rounds->max : last->max; // one too many, so that the check is not proved
    index.bound = rounds ? tighter(expr_plus(rounds, -1), has_bound ? last : NULL) : NULL;
    repeat->index = graph_add_symbol(graph, index);
    if (rounds) {
        graph_require_at_most(graph, expr_plus(repeat->index, 1), rounds,
                              "the number of rounds, which `bounds` limits,");
    }
}

const Expr *count_as_size(const Expr *count) {
    Graph *graph = count->graph;
    count = trace(count);
    if (!expr_is_size(count)) {
        const Expr *most = expr_integer(graph, MAX_DIMENSION);
        const Symbol symbol = {.name = graph->origin ? graph->origin : "check",
                               .value = graph->repeat ? NULL : expr_min(count, most)};
        count = read_symbol(expr_min(count, most), most, symbol);
    }
    return count;
}
