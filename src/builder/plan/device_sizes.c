#include "builder/plan/device_sizes.h"

#include "builder/ir/checks.h"
#include "builder/ir/node.h"
#include "builder/ir/opaque_call.h"
#include "builder/ir/state.h"

#include <string.h>

Tensor *device_size_holder(const DeviceSizes *sizes, const Expr *x) {
    bool is_listed = x->op == OP_SYMBOL && x->value.integer < sizes->symbol_count;
    return is_listed ? sizes->holders[x->value.integer] : NULL;
}

static ExprList device_sizes_in(const DeviceSizes *sizes, const Expr *x) {
    ExprList parts = {0};
    if (sizes->symbol_count > 0 && x->contents & HAS_REPEAT_INDEX) {
        expr_collect(x, &parts);
    }
    int kept = 0;
    for (int i = 0; i < parts.count; i++) {
        if (device_size_holder(sizes, parts.items[i])) {
            parts.items[kept++] = parts.items[i];
        }
    }
    parts.count = kept;
    return parts;
}

bool has_device_size(const DeviceSizes *sizes, const Expr *x) {
    return device_sizes_in(sizes, x).count > 0;
}

// Returns whether it had any that were not the host's yet.
static bool give_to_host(DeviceSizes *sizes, const Expr *size) {
    ExprList symbols = device_sizes_in(sizes, size);
    for (int i = 0; i < symbols.count; i++) {
        sizes->holders[symbols.items[i]->value.integer] = NULL;
    }
    return symbols.count > 0;
}

static void give_shape_to_host(DeviceSizes *sizes, const Tensor *tensor) {
    for (int axis = 0; tensor && axis < tensor->shape.rank; axis++) {
        give_to_host(sizes, tensor->shape.dims[axis]);
    }
}

static void give_plugins_sizes_to_host(DeviceSizes *sizes, const Node *node) {
    const OpaqueCall *call = node->opaque;
    for (int i = 0; call->kernels.count == 0 && i < call->inputs.count; i++) {
        give_shape_to_host(sizes, call->inputs.items[i]);
    }
    for (int i = 0; call->kernels.count == 0 && i < node->output_count; i++) {
        give_shape_to_host(sizes, node->outputs[i]);
    }
    for (int i = 0; i < call->arguments.count; i++) {
        give_to_host(sizes, call->arguments.items[i]);
    }
    for (int i = 0; i < call->kernels.count; i++) {
        give_to_host(sizes, call->kernels.items[i].blocks);
    }
}

// The kernels of a branch are launched whether it is taken or not. That costs less than a wait and
// the loss of the CUDA graph, unless they are many, or the host has a part in its work.
static void give_counts_to_host(DeviceSizes *sizes, const Graph *graph) {
    enum {
        MOST_IDLE_NODES = 48,
        NODES_FOR_EACH_IDLE = 4
    };
    int *node_counts = WORK_NEW(graph->work, int, (size_t)graph->symbols.count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        bool needs_host = node->fetches_rows || (node->opaque && !node->opaque->algorithm);
        for (const Repeat *repeat = node->repeat; repeat; repeat = repeat->outer) {
            int count = ++node_counts[repeat->index->value.integer];
            needs_host |= !repeat->is_branch;
            if (needs_host ||
                (count > MOST_IDLE_NODES && count > graph->nodes.count / NODES_FOR_EACH_IDLE)) {
                give_to_host(sizes, repeat->count);
            }
        }
    }
}

// Then its grid and its buffers may follow any of its sizes; see expr_over_all_rounds.
static bool has_unbounded_size(const Node *node) {
    uint32_t contents = 0;
    for (int axis = 0; axis < node->axis_count; axis++) {
        contents |= node->extents[axis]->contents;
    }
    for (int i = 0; node->opaque && i < node->opaque->arguments.count; i++) {
        contents |= node->opaque->arguments.items[i]->contents;
    }
    return contents & HAS_UNBOUNDED_SIZE;
}

static void give_nodes_sizes_to_host(DeviceSizes *sizes, const Node *node) {
    if (has_unbounded_size(node)) {
        for (int axis = 0; axis < node->axis_count; axis++) {
            give_to_host(sizes, node->extents[axis]);
        }
        for (int i = 0; node->opaque && i < node->opaque->arguments.count; i++) {
            give_to_host(sizes, node->opaque->arguments.items[i]);
        }
    }
    if (node->opaque && !node->opaque->algorithm) {
        give_plugins_sizes_to_host(sizes, node);
    }
    // The host lists a fetch's rows, and may have to count a group's bands.
    for (int axis = 0; (node->fetches_rows || node->group) && axis < node->axis_count; axis++) {
        give_to_host(sizes, node->extents[axis]);
    }
}

// The host checks a constraint when it sets the last of its symbols, so it must have the others.
static bool give_constraints_to_host(DeviceSizes *sizes, const Graph *graph) {
    bool has_given = false;
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        int trigger = constraint_trigger(constraint);
        if (trigger >= 0 && !sizes->holders[trigger]) {
            has_given |= give_to_host(sizes, constraint->left);
            has_given |= give_to_host(sizes, constraint->right);
        }
    }
    return has_given;
}

DeviceSizes find_device_sizes(Graph *graph) {
    int count = graph->symbols.count;
    DeviceSizes sizes = {count, WORK_NEW(graph->work, Tensor *, (size_t)count)};
    // A size that is set twice has no one holder.
    bool *is_set = WORK_NEW(graph->work, bool, (size_t)count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->sets_symbol) {
            int64_t symbol = node->sets_symbol->value.integer;
            sizes.holders[symbol] = is_set[symbol] ? NULL : node->outputs[0];
            is_set[symbol] = true;
        }
    }
    give_counts_to_host(&sizes, graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        give_nodes_sizes_to_host(&sizes, node);
        if (node->sets_symbol) {
            // A symbol without a bound is its own.
            give_to_host(&sizes, graph->symbols.items[node->sets_symbol->value.integer].bound);
        }
    }
    while (give_constraints_to_host(&sizes, graph)) {
    }
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        sizes.is_stopped_in_loops |=
            constraint->repeat && sizes.holders[constraint_trigger(constraint)];
    }
    for (int i = 0; i < count; i++) {
        const Tensor *holder = sizes.holders[i];
        sizes.is_stopped_in_loops |=
            holder && holder->lasts_one_round && graph->symbols.items[i].is_checked;
    }
    // The host knows a state's length too, but one graph of launches must serve every length.
    for (int i = graph->states.count - 1; i >= 0; i--) {
        const State *state = graph->states.items[i];
        if (state->length) {
            sizes.holders[state->length->value.integer] = state->holder;
        }
    }
    return sizes;
}

// Whether the symbol, with this value, breaks one of the constraints that it makes due.
static const Expr *breaks_constraint(const Expr *symbol, const Expr *value) {
    Graph *graph = symbol->graph;
    const Expr *holds = expr_integer(graph, 1);
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        if (constraint_trigger(constraint) == symbol->value.integer) {
            Operation comparison = constraint->kind == CONSTRAINT_EQUAL ? OP_EQUAL : OP_LESS_EQUAL;
            holds = expr_and(holds, expr_binary(comparison, constraint->left, constraint->right));
        }
    }
    return expr_not(expr_replace(holds, symbol, value));
}

// The kernel does not tell which of them it has broken.
static const char *constraint_subjects(const Expr *symbol) {
    const Graph *graph = symbol->graph;
    const char *text = "";
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        if (constraint_trigger(constraint) == symbol->value.integer && strlen(text) < 200) {
            text = work_format(graph->work, "%s\n  at node \"%s\": %s", text, constraint->node,
                               constraint->subject);
        }
    }
    return text;
}

static void add_output(Node *node, Tensor *output, const Expr *value) {
    node->outputs[node->output_count] = output;
    node->values[node->output_count++] = value;
}

Node device_size_setter(const DeviceSizes *sizes, const Node *node, Tensor **told, Tensor **stop) {
    const Expr *symbol = node->sets_symbol;
    Graph *graph = symbol->graph;
    const char *name = node->outputs[0]->name;
    const Expr *bound = graph->symbols.items[symbol->value.integer].bound;
    const Expr *value = expr_min(expr_max(node->values[0], expr_integer(graph, 0)), bound);
    Node setter = *node;
    setter.values[0] = value;
    // Slots are told apart by their subjects, and one node may give several sizes.
    const char *subject = work_format(graph->work, "%d", (int)symbol->value.integer);
    *told = node->repeat ? NULL : check_slot(graph, CHECK_SIZE, name, subject);
    const Expr *is_wrong = breaks_constraint(symbol, value);
    const Expr *given = value;
    if (graph->symbols.items[symbol->value.integer].is_checked) {
        given = node->values[0];
        is_wrong = expr_or(is_wrong, expr_not(expr_in_range(given, expr_plus(bound, 1))));
    }
    if (*told) {
        add_output(&setter, *told, slot_code(given));
    }

    *stop = sizes->stop;
    if (!expr_is(is_wrong, 0)) {
        *stop = *stop ? *stop : graph_tensor(graph, THIMBLE_INT64, &(Shape){0});
        add_output(&setter, *stop, is_wrong);
        add_output(&setter, check_slot(graph, CHECK_SHAPE, name, constraint_subjects(symbol)),
                   is_wrong);
    }
    return setter;
}

Node *device_stop_clearer(Graph *graph) {
    Tensor *stop = graph_tensor(graph, THIMBLE_INT64, &(Shape){0});
    stop->name = "sizes in loops";
    return graph_map_node(stop, expr_integer(graph, 0));
}
