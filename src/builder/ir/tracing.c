#include "builder/ir/tracing.h"

#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

enum {
    MOST_LOADS = 128, // that one trace looks through
    DEEPEST_VALUE = 32
};

// Compares elements, as they come, with first + the sum of index * step.
typedef struct Fit {
    int rank;
    int64_t dims[MAX_RANK];
    int64_t position[MAX_RANK];
    int64_t first;
    int64_t steps[MAX_RANK];
    bool holds;
} Fit;

static void fit_element(Fit *fit, int64_t element) {
    int64_t expected = fit->first;
    int64_t distance = 0;
    int moved = 0;
    for (int axis = 0; axis < fit->rank; axis++) {
        expected += fit->position[axis] * fit->steps[axis];
        distance += fit->position[axis];
        moved = fit->position[axis] ? axis : moved;
    }
    if (distance <= 1) {
        *(distance ? &fit->steps[moved] : &fit->first) = element - fit->first;
    } else {
        fit->holds = element == expected;
    }
    for (int axis = fit->rank - 1; axis >= 0 && ++fit->position[axis] == fit->dims[axis]; axis--) {
        fit->position[axis] = 0;
    }
}

static void fit_elements(void *user, const void *elements, size_t count) {
    Fit *fit = user;
    const int64_t *values = elements;
    for (size_t i = 0; i < count && fit->holds; i++) {
        fit->holds = values[i] >= -MAX_DIMENSION && values[i] <= MAX_DIMENSION;
        if (fit->holds) {
            fit_element(fit, values[i]);
        }
    }
}

// Only the elements that the load can reach need step evenly.
static const Expr *fit_constant(const Expr *load) {
    Graph *graph = load->graph;
    const Expr *const *arguments = load->arguments + 1;
    Shape shape = load->tensor->shape;
    Fit fit = {shape.rank, .holds = true};
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_fixed = expr_is_constant(arguments[axis]) && arguments[axis]->min >= 0 &&
                        arguments[axis]->max < shape.dims[axis]->max;
        shape.dims[axis] = is_fixed ? expr_integer(graph, 1) : shape.dims[axis];
        indices[axis] = is_fixed ? arguments[axis] : expr_index(axis, shape.dims[axis]);
        fit.dims[axis] = shape.dims[axis]->max;
    }
    Tensor *reached = graph_map(graph, THIMBLE_INT64, &shape, expr_load(load->tensor, indices));
    if (!take_import_steps(reached)) {
        return load;
    }
    evaluate_constant(reached, THIMBLE_INT64, fit_elements, &fit);
    const Expr *sum = expr_integer(graph, fit.first);
    for (int axis = 0; axis < shape.rank; axis++) {
        sum = expr_add(sum, expr_times(arguments[axis], fit.steps[axis]));
    }
    return fit.holds ? expr_guard(sum, load->arguments[0]) : load;
}

static const Expr *trace_load(const Expr *part, void *user) {
    int *loads_left = user;
    if (part->op != OP_LOAD || part->tensor->is_frozen || part->depth > DEEPEST_VALUE ||
        --*loads_left < 0) {
        return part;
    }
    const Node *map = part->tensor->producer;
    bool is_integer = part->type == VALUE_INTEGER;
    const Expr *value = map && map->kind == NODE_MAP && !map->reduced ? map->values[0] : NULL;
    if (!value || value->depth > DEEPEST_VALUE ||
        !(is_integer ? !(value->contents & HAS_FLOAT) : value_is_view(value))) {
        return is_integer && part->tensor->is_constant ? fit_constant(part) : part;
    }
    const Expr *traced = expr_rewrite(inline_load(part), trace_load, user);
    return traced->depth > DEEPEST_VALUE ? part : traced;
}

const Expr *trace_value(const Expr *value) {
    return expr_rewrite(value, trace_load, &(int){MOST_LOADS});
}
