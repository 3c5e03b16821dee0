// Makes every map read through the views before it, and through cheap maps that are much larger
// than what they read, such as a mask or an outer product. Those are not worth storing, however
// many readers they have. A costlier one may be made cheap; see smaller_maps.h.
//
//     t = x[j, i];  y = exp(t[i, j])  ->  y = exp(x[j, i])
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/smaller_maps.h"
#include "builder/passes/usage.h"

#include <math.h>

enum {
    LEAST_EXPANSION = 3 // elements stored for each that is read
};

// Whether one of its indices runs along two axes, as a diagonal's does.
static bool has_joint_index(const Expr *load) {
    for (int i = 1; i < load->argument_count; i++) {
        const Expr *index = load->arguments[i];
        if (__builtin_popcount(index->axes) > 1 && !(index->contents & HAS_LOAD)) {
            return true;
        }
    }
    return false;
}

static double points_in(const Expr *const *extents, int count, uint32_t axes, bool at_most) {
    double points = 1;
    for (int axis = 0; axis < count; axis++) {
        if (axes >> axis & 1) {
            points *= (double)(at_most ? extents[axis]->max : expr_typical(extents[axis]));
        }
    }
    return points;
}

// At the largest shapes, or else at typical ones.
static bool expands_at(const Tensor *tensor, bool at_most) {
    const Shape *shape = &tensor->shape;
    ExprList loads = node_loads(tensor->producer);
    double read = 0;
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        const Shape *source = &load->tensor->shape;
        double reached = points_in(shape->dims, shape->rank, load->axes, at_most);
        double stored = points_in(source->dims, source->rank, ~0U, at_most);
        read += has_joint_index(load) ? fmin(reached, stored) : reached;
    }
    return LEAST_EXPANSION * read <= points_in(shape->dims, shape->rank, ~0U, at_most);
}

// A decoder is typically given one token, but its mask is a square for a long prompt.
static bool expands(const Tensor *tensor) {
    return expands_at(tensor, false) || expands_at(tensor, true);
}

static bool is_free(const Tensor *tensor) {
    if (!is_pointwise_result(tensor) || !is_shallow(tensor->producer) || leaves_engine(tensor)) {
        return false;
    }
    const Expr *value = tensor->producer->values[0];
    bool is_trifle = operation_rounds_to_16_bits(value->op) || value->op == OP_NEGATE;
    const Expr *moved = is_trifle ? value->arguments[0] : value;
    // Any other constant is better stored, in the order in which it is read.
    return (!tensor->is_constant && value_is_view(moved)) ||
           (value_is_cheap(value) && expands(tensor));
}

static const Expr *read_through(const Expr *part, void *user) {
    if (part->op != OP_LOAD || !is_free(part->tensor)) {
        return part;
    }
    if (!part->tensor->is_constant) {
        node_add_origins(user, part->tensor->producer);
        return inline_load(part);
    }
    // Recipes are not among the graph's nodes, so this pass has not yet seen what they read.
    return expr_rewrite(inline_load(part), read_through, user);
}

static void inline_into(Node *map) {
    Node fused = *map;
    node_rewrite(&fused, read_through, &fused);
    if (is_within_fusion_limits(&fused)) {
        *map = fused;
    }
}

// Returns the nodes that took over some of the map's work.
static NodeList make_free(Node *map) {
    const Tensor *output = map->outputs[0];
    if (!is_pointwise_result(output) || !is_shallow(map) || leaves_engine(output) ||
        is_free(output)) {
        return (NodeList){0};
    }
    NodeList smaller = split_off_diagonals(map);
    if (smaller.count > 0 || !expands(output)) {
        return smaller;
    }
    const Expr *whole = map->values[0];
    smaller = split_off_invariants(map);
    if (!is_free(output)) {
        map->values[0] = whole;
        smaller.count = 0;
    }
    return smaller;
}

void inline_views(Graph *graph, const Target *target) {
    (void)target;
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind == NODE_MAP && is_shallow(node)) {
            inline_into(node);
        }
        NodeList smaller = make_free(node);
        for (int k = 0; k < smaller.count; k++) {
            LIST_PUSH(graph->work, nodes, smaller.items[k]);
        }
        LIST_PUSH(graph->work, nodes, node);
    }
    graph->nodes = nodes;
}
