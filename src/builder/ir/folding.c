#include "builder/ir/folding.h"

#include "builder/ir/interpreter.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

typedef struct Postponed {
    NodeList recipes; // each reads only those before it
    double steps;
} Postponed;

Constant *constant_of(const Tensor *tensor) {
    if (!tensor->constant) {
        ((Tensor *)tensor)->constant = WORK_NEW(tensor->graph->work, Constant, 1);
    }
    return tensor->constant;
}

bool is_view_recipe(const Tensor *tensor) {
    return tensor->producer && !tensor->producer->reduced &&
           value_is_view(tensor->producer->values[0]);
}

static const Expr *skip_views(const Expr *part, void *user) {
    if (part->op != OP_LOAD || !part->tensor->producer) {
        return part;
    }
    bool only_moves =
        (is_view_recipe(part->tensor) && part->tensor->producer->values[0]->op != OP_SELECT) ||
        constant_of(part->tensor)->field_bytes;
    return only_moves ? expr_rewrite(inline_load(part), skip_views, user) : part;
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

static bool take_from_ration(const Tensor *constant, double steps) {
    Graph *graph = constant->graph;
    bool must_wait = graph->postponed && constant_of(constant)->is_postponed;
    if (must_wait || steps > graph->import_steps_left) {
        return false;
    }
    graph->import_steps_left -= steps;
    return true;
}

bool take_import_steps(const Tensor *constant) {
    return take_from_ration(constant, folding_steps(constant));
}

void fold_recipe(Tensor *recipe) {
    Postponed *postponed = recipe->graph->postponed;
    double steps = folding_steps(recipe);
    if (!postponed || take_from_ration(recipe, steps)) {
        make_literal(recipe);
        return;
    }
    postponed->steps += steps;
    require_folding_steps(recipe, postponed->steps);
    LIST_PUSH(recipe->graph->work, postponed->recipes, recipe->producer);
    // Until then it passes for a literal, so that no walk over recipes goes deeper than this one.
    recipe->producer = NULL;
    constant_of(recipe)->recipe_count = 0;
    constant_of(recipe)->is_postponed = true;
}

void begin_postponing_constants(Graph *graph) {
    graph->postponed = WORK_NEW(graph->work, Postponed, 1);
}

typedef struct Tally {
    bool *is_counted; // by tensor
    double steps;
} Tally;

// A view is free, since its readers may read through it.
static void count_constants_read_by(const Node *node, Tally *tally) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        const Tensor *input = inputs.items[i];
        if (!input->is_constant || input->elements || tally->is_counted[input->id]) {
            continue;
        }
        tally->is_counted[input->id] = true;
        if (is_view_recipe(input)) {
            count_constants_read_by(input->producer, tally);
        } else {
            tally->steps += folding_steps(input);
            require_folding_steps(input, tally->steps);
        }
    }
}

void finish_postponed_constants(Graph *graph) {
    const Postponed *postponed = graph->postponed;
    Tally tally = {WORK_NEW(graph->work, bool, (size_t)graph->tensor_count), postponed->steps};
    for (int i = 0; i < graph->nodes.count; i++) {
        count_constants_read_by(graph->nodes.items[i], &tally);
    }

    graph->postponed = NULL;
    for (int i = 0; i < postponed->recipes.count; i++) {
        Node *recipe = postponed->recipes.items[i];
        recipe->outputs[0]->producer = recipe;
        make_literal(recipe->outputs[0]);
    }
}
