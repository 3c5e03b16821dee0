// A band's size is worked out when the shapes are set, so it needs no profile. It is as many whole
// matrices as fit, or else some rows of one, since each band reads its other operands again.
#include "builder/plan/group_bands.h"

#include "base/element.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

// Along each of the row axes.
typedef struct Bands {
    int axis_count;
    Window whole[MAX_RANK];
    const Expr *sizes[MAX_RANK];
    const Expr *counts[MAX_RANK];
    const Expr *most_elements; // NULL if there is one band
} Bands;

static BandLimits limits_for(const Node *node, const Target *target) {
    enum {
        FEWEST_ROWS = 8
    };
    BandLimits limits = target->band_limits;
    limits.elements >>= 2 * node->band_thrift;
    limits.rows >>= 2 * node->band_thrift;
    limits.rows = limits.rows > FEWEST_ROWS ? limits.rows : FEWEST_ROWS;
    return limits;
}

static const Expr *at_least_one(const Expr *size) {
    return expr_max(size, expr_integer(size->graph, 1));
}

// With the padding that the last member wants.
static const Expr *longest_row(const Node *node) {
    const Tensor *tensor = group_inner_tensor(node, node->group->members.count - 2);
    const Expr *length = expr_over_all_rounds(tensor->shape.dims[tensor->shape.rank - 1]);
    const Expr *alignment = expr_integer(tensor->graph, tensor->row_alignment);
    return at_least_one(expr_multiply(expr_ceil_divide(length, alignment), alignment));
}

static const Expr *most_rows(const Node *node) {
    const Expr *rows = expr_integer(node->outputs[0]->graph, 1);
    for (uint32_t axes = node->group->row_axes; axes; axes &= axes - 1) {
        Window window = node_window(node, __builtin_ctz(axes));
        rows = expr_multiply(rows, expr_over_all_rounds(window.extent));
    }
    return rows;
}

bool group_needs_bands(const Node *node, const Target *target) {
    BandLimits limits = limits_for(node, target);
    const Expr *rows = most_rows(node);
    // Two bands would save too little to repay their launches.
    return rows->max > 2 * limits.rows &&
           expr_multiply(rows, longest_row(node))->max > 2 * limits.elements;
}

static Bands choose_bands(const Node *node, const Target *target) {
    Graph *graph = node->outputs[0]->graph;
    Bands bands = {0};
    for (uint32_t axes = node->group->row_axes; axes; axes &= axes - 1) {
        bands.whole[bands.axis_count] = node_window(node, __builtin_ctz(axes));
        bands.counts[bands.axis_count++] = expr_integer(graph, 1);
    }
    if (!group_needs_bands(node, target)) {
        return bands;
    }
    BandLimits limits = limits_for(node, target);
    const Expr *fewest = expr_integer(graph, limits.rows);
    const Expr *least_room = expr_multiply(fewest, longest_row(node));
    const Expr *room = expr_max(expr_integer(graph, limits.elements), least_room);
    const Expr *rows = at_least_one(expr_floor_divide(room, longest_row(node)));
    for (int i = bands.axis_count - 1; i >= 0; i--) {
        const Expr *extent = at_least_one(expr_over_all_rounds(bands.whole[i].extent));
        // Parts of a matrix are whole tiles, and parts of a batch are as equal as they can be.
        const Expr *part =
            i == bands.axis_count - 1
                ? expr_multiply(at_least_one(expr_floor_divide(rows, fewest)), fewest)
                : expr_ceil_divide(extent, at_least_one(expr_ceil_divide(extent, rows)));
        const Expr *fits = expr_less_equal(extent, rows);
        bands.sizes[i] = expr_select(fits, extent, at_least_one(expr_min(part, extent)));
        if (bands.sizes[i] != extent) {
            bands.counts[i] = expr_ceil_divide(bands.whole[i].extent, bands.sizes[i]);
        }
        rows = at_least_one(expr_floor_divide(rows, bands.sizes[i]));
    }
    // Rounding makes a band's size rise and fall as the shapes grow, but memory may only rise.
    const Expr *exact =
        expr_multiply(expr_product(graph, bands.sizes, bands.axis_count), longest_row(node));
    const Expr *whole = expr_multiply(most_rows(node), longest_row(node));
    bands.most_elements = expr_is_constant(exact) ? exact : expr_min(room, whole);
    return bands;
}

// A map reads each element of a row for the last time as it writes it.
static bool works_in_place(const Node *node, int member) {
    return member > 0 && node->group->members.items[member]->kind == NODE_MAP &&
           group_inner_tensor(node, member)->stored_type ==
               group_inner_tensor(node, member - 1)->stored_type;
}

BandCosts group_band_costs(const Node *node, const Target *target, const SymbolValues *symbols) {
    Graph *graph = node->outputs[0]->graph;
    Bands bands = choose_bands(node, target);
    int64_t elements =
        expr_evaluate(bands.most_elements ? bands.most_elements
                                          : expr_multiply(most_rows(node), longest_row(node)),
                      symbols);
    BandCosts costs = {
        .rounds = expr_evaluate(expr_product(graph, bands.counts, bands.axis_count), symbols)};
    for (int i = 0; i + 1 < node->group->members.count; i++) {
        int64_t size = (int64_t)type_size(group_inner_tensor(node, i)->stored_type);
        costs.bytes += works_in_place(node, i) ? 0 : elements * size;
    }
    return costs;
}

// Puts the group in a repeat of its own, with one band as its window.
static void enter_bands(Node *node, const Bands *bands) {
    Graph *graph = node->outputs[0]->graph;
    graph->repeat = node->repeat;
    node->repeat = graph_repeat(graph, expr_product(graph, bands->counts, bands->axis_count));
    node->typical_round = 0;
    graph->repeat = NULL;

    const Expr *counts[MAX_RANK];
    const Expr *steps[MAX_RANK];
    for (int i = 0; i < bands->axis_count; i++) {
        counts[i] = at_least_one(bands->counts[i]);
    }
    unflatten_index(node->repeat->index, counts, bands->axis_count, steps);
    uint32_t axes = node->group->row_axes;
    for (int i = 0; i < bands->axis_count; i++, axes &= axes - 1) {
        if (!expr_is(bands->counts[i], 1)) {
            Window whole = bands->whole[i];
            // The limits change nothing, but give bounds that hold in every round.
            const Expr *start = expr_min(expr_multiply(steps[i], bands->sizes[i]), whole.extent);
            const Expr *left = expr_max(expr_subtract(whole.extent, start), expr_integer(graph, 0));
            node->windows[__builtin_ctz(axes)] =
                (Window){expr_add(whole.begin, start), expr_min(left, bands->sizes[i])};
        }
    }
}

typedef struct Renaming {
    const Tensor *from;
    Tensor *to;
} Renaming;

static const Expr *read_renamed(const Expr *part, void *user) {
    const Renaming *renaming = user;
    bool is_renamed = part->op == OP_LOAD && part->tensor == renaming->from;
    return is_renamed ? expr_load_if(renaming->to, part->arguments + 1, part->arguments[0]) : part;
}

// Each target and profile has bands of its own, so each gets new inner tensors.
static Tensor *band_of(const Node *member, const Expr *most_elements, Tensor *overwritten) {
    const Tensor *whole = member->outputs[0];
    Tensor *tensor = graph_tensor_like(whole, &whole->shape);
    if (overwritten) {
        overwritten->row_alignment = tensor->row_alignment;
        store_as_slice(tensor, (Slice){overwritten, 0, expr_integer(whole->graph, 0)});
        return tensor;
    }
    Band *band = WORK_NEW(whole->graph->work, Band, 1);
    for (int axis = 0; axis < whole->shape.rank; axis++) {
        band->windows[axis] = node_window(member, axis);
    }
    band->most_elements = most_elements;
    tensor->band = band;
    tensor->lasts_one_round = true;
    return tensor;
}

NodeList group_in_bands(const Node *node, const Target *target) {
    Work *work = node->outputs[0]->graph->work;
    Bands bands = choose_bands(node, target);
    Node banded = *node;
    if (bands.most_elements) {
        enter_bands(&banded, &bands);
    }
    NodeList nodes = {0};
    Renaming previous = {0};
    for (int i = 0; i < node->group->members.count; i++) {
        Node *member = WORK_NEW(work, Node, 1);
        *member = group_member(&banded, i);
        node_rewrite(member, read_renamed, &previous);
        if (i + 1 < node->group->members.count) {
            Tensor *overwritten = works_in_place(node, i) ? previous.to : NULL;
            previous =
                (Renaming){member->outputs[0], band_of(member, bands.most_elements, overwritten)};
            member->outputs[0] = previous.to;
            previous.to->producer = member;
        }
        LIST_PUSH(work, nodes, member);
    }
    return nodes;
}
