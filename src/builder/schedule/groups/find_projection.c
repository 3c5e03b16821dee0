// Finds the groups of ir/projection.h.
#include "builder/ir/group.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/groups/groups.h"

static bool is_gated_by(const Node *first, const Node *second, const NodeList *readers) {
    Tensor *result = first->outputs[0];
    if (first->kind != NODE_MATMUL || second->kind != NODE_MATMUL || first->left != second->left ||
        readers[result->id].count != 1 || readers[result->id].items[0] != second ||
        !may_be_inner_member(first) || first->repeat != second->repeat ||
        !shape_equal(&result->shape, &second->outputs[0]->shape) || is_operand_of(second, result)) {
        return false;
    }
    const Expr *elsewhere = expr_replace(second->values[0], load_in_place(result),
                                         expr_number(result->graph, first->values[0]->type, 1));
    return !value_reads(elsewhere, result);
}

// Whether the matmul reads whole rows of it, as its left side alone.
static bool multiplies_rows(const Node *matmul, const Node *norm) {
    Tensor *rows = norm->outputs[0];
    if (matmul->kind != NODE_MATMUL || matmul->left->tensor != rows ||
        matmul->repeat != norm->repeat || value_reads(matmul->right, rows) ||
        value_reads(matmul->values[0], rows)) {
        return false;
    }
    int last = rows->shape.rank - 1;
    int depth = matmul->axis_count - 1;
    const Expr *const *indices = matmul->left->arguments + 1;
    bool is_plain = expr_is(matmul->left->arguments[0], 1) &&
                    indices[last] == node_index(matmul, depth) &&
                    rows->shape.dims[last] == matmul->extents[depth];
    for (int axis = 0; axis < last; axis++) {
        is_plain &=
            !(indices[axis]->axes & matmul->reduced) && !(indices[axis]->contents & HAS_LOAD);
    }
    return is_plain;
}

static bool found_members(Node *first, const NodeList *rest, FoundGroup *found) {
    Work *work = first->outputs[0]->graph->work;
    LIST_PUSH(work, found->replaced, first);
    for (int i = 0; i < rest->count; i++) {
        LIST_PUSH(work, found->replaced, rest->items[i]);
    }
    found->node = group_node(GROUP_PROJECTION, found->replaced, 0);
    return true;
}

bool find_normalized_projection(Node *first, const NodeList *readers, FoundGroup *found) {
    const Tensor *rows = first->outputs[0];
    const NodeList *matmuls = &readers[rows->id];
    bool is_norm = first->kind == NODE_MAP && first->axis_count == rows->shape.rank &&
                   first->axis_count > 0 && first->reduced == 1U << (first->axis_count - 1) &&
                   !node_shrinks(first) && may_be_inner_member(first);
    if (!is_norm || matmuls->count < 1 || matmuls->count > 2) {
        return false;
    }
    for (int i = 0; i < matmuls->count; i++) {
        if (!multiplies_rows(matmuls->items[i], first)) {
            return false;
        }
    }
    return (matmuls->count == 1 || is_gated_by(matmuls->items[0], matmuls->items[1], readers)) &&
           found_members(first, matmuls, found);
}

bool find_gated_projection(Node *first, const NodeList *readers, FoundGroup *found) {
    const NodeList *next = &readers[first->outputs[0]->id];
    return next->count == 1 && is_gated_by(first, next->items[0], readers) &&
           found_members(first, next, found);
}
