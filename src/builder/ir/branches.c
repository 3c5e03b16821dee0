#include "builder/ir/branches.h"

#include "builder/ir/control.h"
#include "builder/ir/node.h"

typedef struct BranchKey {
    int condition;
    int outer;
} BranchKey;

static BranchKey key_of(const Expr *condition, const Repeat *outer) {
    return (BranchKey){condition->id, outer ? outer->index->id : -1};
}

static const Repeat *find_branch(const Expr *condition, const Repeat *outer) {
    const BranchKey key = key_of(condition, outer);
    return table_find(&condition->graph->branches, &key, sizeof key);
}

void graph_open_branch(Graph *graph, const Expr *condition) {
    const Repeat *known = find_branch(condition, graph->repeat);
    if (known) {
        graph->repeat = known;
        return;
    }
    const BranchKey key = key_of(condition, graph->repeat);
    Repeat *branch = (Repeat *)graph_open_repeat(graph, condition);
    branch->is_branch = true;
    table_put(&graph->branches, &key, sizeof key, branch);
}

const Expr *expr_inside(const Expr *x, const Repeat *repeat) {
    for (; repeat; repeat = repeat->outer) {
        if (repeat->is_branch) {
            x = expr_replace(x, repeat->count, expr_integer(x->graph, 1));
            x = expr_replace(x, expr_not(repeat->count), expr_integer(x->graph, 0));
        }
    }
    return x;
}

const Repeat *innermost_loop(const Repeat *repeat) {
    while (repeat && repeat->is_branch) {
        repeat = repeat->outer;
    }
    return repeat;
}

const Expr *branches_taken(Graph *graph, const Repeat *repeat) {
    const Expr *taken = expr_integer(graph, 1);
    for (; repeat && repeat->is_branch; repeat = repeat->outer) {
        taken = expr_and(repeat->count, taken);
    }
    return taken;
}

bool is_branch_of(const Repeat *inner, const Repeat *outer) {
    while (inner != outer && inner && inner->is_branch) {
        inner = inner->outer;
    }
    return inner == outer;
}

// ---- Merges ----

Tensor *graph_merge(const Expr *condition, Tensor *if_true, Tensor *if_false) {
    Shape shape = if_true->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = expr_select(condition, shape.dims[axis], if_false->shape.dims[axis]);
    }
    const Expr *indices[MAX_RANK];
    shape_indices(&shape, indices);
    const Expr *value = expr_select(condition, expr_load_if(if_true, indices, condition),
                                    expr_load_if(if_false, indices, expr_not(condition)));
    return graph_map(condition->graph, if_true->type, &shape, value);
}

static Tensor *copied_tensor(const Node *merge, const Repeat *branch, const Expr *value) {
    Tensor *tensor = value->op == OP_LOAD ? value->tensor : NULL;
    if (!tensor || tensor->is_constant || !tensor->producer || tensor->producer->repeat != branch ||
        tensor->shape.rank != merge->axis_count || !expr_is(value->arguments[0], 1)) {
        return NULL;
    }
    for (int axis = 0; axis < merge->axis_count; axis++) {
        const Expr *dim = tensor->shape.dims[axis];
        if (expr_inside(merge->extents[axis], branch) != expr_inside(dim, branch) ||
            (dim->max > 1 && value->arguments[1 + axis] != node_index(merge, axis))) {
            return NULL;
        }
    }
    return tensor;
}

static void collect_arms(const Node *merge, const Repeat *branch, const Expr *value,
                         MergeArmList *arms) {
    // A choice between a guarded load and 0 is only that load.
    const Expr *condition =
        value->op == OP_SELECT || value->op == OP_LOAD ? value->arguments[0] : NULL;
    bool may_branch = condition && expr_is_size(condition) && !expr_is_constant(condition);
    const Repeat *if_true = may_branch ? find_branch(condition, branch) : NULL;
    const Repeat *if_false = if_true ? find_branch(expr_not(condition), branch) : NULL;
    if (if_false) {
        collect_arms(merge, if_true, expr_inside(value, if_true), arms);
        collect_arms(merge, if_false, expr_inside(value, if_false), arms);
    } else if (branch != merge->repeat) {
        MergeArm arm = {branch, value, copied_tensor(merge, branch, value)};
        LIST_PUSH(value->graph->work, *arms, arm);
    }
}

MergeArmList merge_arms(const Node *node) {
    MergeArmList arms = {0};
    if (node->kind == NODE_MAP && !node->reduced && node->output_count == 1 &&
        !node->outputs[0]->is_frozen) {
        collect_arms(node, node->repeat, node->values[0], &arms);
    }
    return arms;
}
