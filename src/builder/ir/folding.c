#include "builder/ir/folding.h"

#include "builder/ir/node.h"
#include "builder/ir/views.h"

bool is_view_recipe(const Tensor *tensor) {
    return tensor->producer && !tensor->producer->reduced &&
           value_is_view(tensor->producer->values[0]);
}

static const Expr *skip_views(const Expr *part, void *user) {
    if (part->op != OP_LOAD || !is_view_recipe(part->tensor) ||
        part->tensor->producer->values[0]->op == OP_SELECT) {
        return part;
    }
    return expr_rewrite(inline_load(part), skip_views, user);
}

const Expr *recipe_value(const Node *recipe) {
    return expr_rewrite(recipe->values[0], skip_views, NULL);
}

double folding_steps(const Tensor *constant) {
    if (!constant->producer) {
        return 0;
    }
    Node recipe = *constant->producer;
    recipe.values[0] = recipe_value(&recipe);
    ExprList parts = {0};
    expr_collect(recipe.values[0], &parts);
    double steps = parts.count;
    for (int axis = 0; axis < recipe.axis_count; axis++) {
        // Even an empty sum has a result to write.
        bool is_empty_sum = recipe.reduced >> axis & 1 && expr_is(recipe.extents[axis], 0);
        steps *= is_empty_sum ? 1 : (double)expr_typical(recipe.extents[axis]);
    }
    TensorList inputs = node_inputs(&recipe);
    for (int i = 0; i < inputs.count; i++) {
        steps += folding_steps(inputs.items[i]);
    }
    return steps;
}

void require_folding_steps(const Tensor *constant, double steps) {
    Graph *graph = constant->graph;
    if (steps > graph->folding_steps_left) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "computing the constants up to \"%s\" takes %.0f steps, and the limit on "
                   "constant folding leaves %.0f; store their values in the model instead",
                   constant->name, steps, graph->folding_steps_left);
    }
}
