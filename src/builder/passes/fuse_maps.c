// Moves a map into its only reader, wherever that computes nothing twice. It goes from the outputs
// backwards, so the branches of a diamond have joined by the time that their common source is met.
//
// A reduction can move too. A reader of its shape takes over its reduced axes. A reader that
// broadcasts it back along them becomes a row kernel, if the row is short or contiguous:
//
//     m = max(x);  e = exp(x - m);  s = sum(e);  y = e / s  ->  one node that reduces twice
#include "builder/ir/branches.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    LONGEST_CONTIGUOUS_ROW = 16384,
    LONGEST_STRIDED_ROW = 64
};

// Padding and the like may read a little more than is stored.
static const double MOST_RECOMPUTED = 1.25;

static ExprList loads_of(const Node *reader, const Tensor *tensor) {
    ExprList loads = node_loads(reader);
    int kept = 0;
    for (int i = 0; i < loads.count; i++) {
        if (loads.items[i]->tensor == tensor) {
            loads.items[kept++] = loads.items[i];
        }
    }
    loads.count = kept;
    return loads;
}

// An axis that is typically 1 may be long in a run, and a reduction is costly to repeat along it.
static bool may_repeat_reduction(const Node *reader, const Expr *load) {
    const Expr *repeats = node_extent_product(reader, ~(load->axes | reader->reduced));
    return load->tensor->producer->reduced && repeats->max > 1;
}

static bool recomputes(const Node *reader, const ExprList *loads) {
    double evaluations = 0;
    for (int i = 0; i < loads->count; i++) {
        bool is_per_row = !expr_varies(loads->items[i], reader->reduced);
        uint32_t axes = is_per_row ? ~reader->reduced : ~0U;
        evaluations += (double)expr_typical(node_extent_product(reader, axes));
    }
    return evaluations > MOST_RECOMPUTED * typical_elements(loads->items[0]->tensor) ||
           may_repeat_reduction(reader, loads->items[0]);
}

static const Expr *inline_tensor(const Expr *part, void *user) {
    return part->op == OP_LOAD && part->tensor == user ? inline_load(part) : part;
}

static bool inline_map(Node *reader, const ExprList *loads) {
    if (recomputes(reader, loads)) {
        return false;
    }
    node_rewrite(reader, inline_tensor, loads->items[0]->tensor);
    return true;
}

static bool is_good_row(const Node *reduction) {
    int64_t length = expr_typical(node_extent_product(reduction, reduction->reduced));
    if (length <= LONGEST_STRIDED_ROW) {
        return true;
    }
    int order[MAX_AXES];
    node_loop_order(reduction, order);
    int place = reduction->axis_count - 1;
    while (place > 0 && expr_is(reduction->extents[order[place]], 1)) {
        place--;
    }
    return reduction->reduced >> order[place] & 1 && length <= LONGEST_CONTIGUOUS_ROW;
}

// Gives a reader with no reduced axes those that it needs to hold the reduction behind `load`.
static bool add_reduced_axes(Node *reader, const Node *reduction, const ExprList *loads) {
    if (recomputes(reader, loads)) {
        for (int axis = 0; axis < reader->axis_count; axis++) {
            bool is_broadcast = !(loads->items[0]->axes >> axis & 1);
            if (is_broadcast && !expr_is(reader->extents[axis], 1)) {
                reader->reduced |= 1U << axis;
            }
        }
        return is_good_row(reduction);
    }
    for (int axis = 0; axis < reduction->axis_count; axis++) {
        if (reduction->reduced >> axis & 1) {
            if (reader->axis_count == MAX_AXES) {
                return false;
            }
            reader->reduced |= 1U << reader->axis_count;
            reader->extents[reader->axis_count++] = reduction->extents[axis];
        }
    }
    return true;
}

// Pairs the reduction's reduced axes with the reader's, in order.
static bool match_reduced_axes(const Node *reader, const Node *reduction, const Expr **indices) {
    uint32_t theirs = reader->reduced;
    uint32_t ours = reduction->reduced;
    for (; ours && theirs; ours &= ours - 1, theirs &= theirs - 1) {
        int from = __builtin_ctz(ours);
        int to = __builtin_ctz(theirs);
        const Expr *extent = reduction->extents[from];
        if (!graph_knows_equal(extent->graph, extent, reader->extents[to])) {
            return false;
        }
        indices[from] = node_index(reader, to);
    }
    return ours == 0 && theirs == 0;
}

static bool nest_reduction(Node *reader, const Node *reduction, const ExprList *loads) {
    const Expr *load = loads->items[0];
    if (reader->kind != NODE_MAP || loads->count != 1 || !expr_is(load->arguments[0], 1) ||
        !node_shrinks(reduction) || load->contents & HAS_REDUCTION) {
        return false;
    }
    if (!reader->reduced && !add_reduced_axes(reader, reduction, loads)) {
        return false;
    }
    const Expr *indices[MAX_AXES] = {0};
    for (int axis = 0; axis < load->tensor->shape.rank; axis++) {
        indices[axis] = load->arguments[1 + axis];
    }
    if (load->axes & reader->reduced || recomputes(reader, loads) ||
        !match_reduced_axes(reader, reduction, indices)) {
        return false;
    }
    const Expr *value = expr_substitute(reduction->values[0], indices, reduction->axis_count);
    reader->values[0] = expr_replace(reader->values[0], load, value);
    return true;
}

static void replace_reader(NodeList *readers, const Node *old, Node *new) {
    int kept = 0;
    for (int i = 0; i < readers->count; i++) {
        if (readers->items[i] != old && readers->items[i] != new) {
            readers->items[kept++] = readers->items[i];
        }
    }
    readers->items[kept] = new;
    readers->count = kept + 1;
}

// Returns the node that took the map, or NULL.
static Node *fuse_into_reader(Node *map, NodeList *readers) {
    Tensor *output = map->outputs[0];
    if (map->kind != NODE_MAP || readers[output->id].count != 1 || output->is_frozen) {
        return NULL;
    }
    Node *reader = readers[output->id].items[0];
    ExprList loads = loads_of(reader, output);
    if (loads.count == 0 || reader->opaque || is_operand_of(reader, output) ||
        !is_branch_of(reader->repeat, map->repeat) || !is_shallow(reader) || !is_shallow(map)) {
        return NULL;
    }
    Node fused = *reader;
    bool has_moved =
        map->reduced ? nest_reduction(&fused, map, &loads) : inline_map(&fused, &loads);
    if (!has_moved || !is_within_fusion_limits(&fused)) {
        return NULL;
    }
    node_add_origins(&fused, map);
    *reader = fused;

    readers[output->id].count = 0;
    TensorList inputs = node_inputs(map);
    for (int i = 0; i < inputs.count; i++) {
        replace_reader(&readers[inputs.items[i]->id], map, reader);
    }
    return reader;
}

void fuse_maps(Graph *graph, const Target *target) {
    (void)target;
    NodeList *readers = find_readers(graph);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        // A reader that has just become a reduction may now be able to move on.
        Node *node = graph->nodes.items[i];
        while (node) {
            Node *reader = fuse_into_reader(node, readers);
            node = node->reduced ? reader : NULL;
        }
    }
}
