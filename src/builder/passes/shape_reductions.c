// Gives every reduction one form: its output's axes, then the reduced ones, none of extent 1.
// A reduction of a few terms is written out, and from then on fuses like any other map.
//
//     over [n, c, 2, 2] reducing the last two: reduce_max(x)  ->  max(max(x0, x1), max(x2, x3))
#include "builder/ir/node.h"
#include "builder/passes/passes.h"

enum {
    MOST_UNROLLED_TERMS = 8
};

static void drop_reduced_axes(Node *node) {
    const Shape *shape = &node->outputs[0]->shape;
    node->reduced = 0;
    node->axis_count = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        node->extents[axis] = shape->dims[axis];
    }
}

static void move_reduced_axes_last(Node *node) {
    if (node->outputs[0]->shape.rank + __builtin_popcount(node->reduced) > MAX_AXES) {
        return;
    }
    Node old = *node;
    const Expr *indices[MAX_AXES] = {0};
    drop_reduced_axes(node);
    for (int axis = 0; axis < old.axis_count; axis++) {
        if (old.reduced >> axis & 1 && !expr_is(old.extents[axis], 1)) {
            indices[axis] = expr_index(node->axis_count, old.extents[axis]);
            node->reduced |= 1U << node->axis_count;
            node->extents[node->axis_count++] = old.extents[axis];
        }
    }
    node->values[0] = expr_substitute(old.values[0], indices, old.axis_count);
}

void shape_reductions(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind != NODE_MAP || (node->reduced && !node_shrinks(node))) {
            continue;
        }
        const Expr *terms = node_extent_product(node, node->reduced);
        bool is_tiny = expr_is_constant(terms) && terms->max <= MOST_UNROLLED_TERMS;
        if (is_tiny || !(node->values[0]->contents & HAS_REDUCTION)) {
            node->values[0] = node_unroll(node, node->values[0]);
            drop_reduced_axes(node);
        } else {
            move_reduced_axes_last(node);
        }
    }
}
