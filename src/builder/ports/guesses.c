#include "builder/ports/guesses.h"

enum {
    NOTHING = 4, // an axis shorter than this has shrunk to nothing
    AMPLE = 32,
    MOST_DOUBLINGS = 10,
    MOST_ELEMENTS = 1 << 23 // of any tensor, since a build may run the model at these sizes
};

static double most_elements(const Graph *graph, const SymbolValues *values) {
    double most = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Shape *shape = &graph->nodes.items[i]->outputs[0]->shape;
        double elements = 1;
        uint32_t contents = 0;
        for (int axis = 0; axis < shape->rank; axis++) {
            elements *= (double)expr_evaluate(shape->dims[axis], values);
            contents |= shape->dims[axis]->contents;
        }
        most = contents & HAS_SYMBOL && elements > most ? elements : most;
    }
    return most;
}

static bool holds(const Constraint *constraint, const SymbolValues *values) {
    int64_t left = expr_evaluate(constraint->left, values);
    int64_t right = expr_evaluate(constraint->right, values);
    return constraint_holds(constraint->kind, left, right);
}

// Returns false, and changes nothing, if the model does not allow it or it costs too much.
static bool double_guesses(const Graph *graph, const ExprList *symbols, SymbolValues *values) {
    bool is_allowed = true;
    for (int i = 0; i < symbols->count; i++) {
        int64_t number = symbols->items[i]->value.integer;
        values->values[number] *= 2;
        is_allowed &= values->values[number] <= graph->symbols.items[number].max;
    }
    for (int i = 0; is_allowed && i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        is_allowed = holds(constraint, values) || !holds(constraint, NULL);
    }
    is_allowed = is_allowed && most_elements(graph, values) <= MOST_ELEMENTS;
    for (int i = 0; !is_allowed && i < symbols->count; i++) {
        values->values[symbols->items[i]->value.integer] /= 2;
    }
    return is_allowed;
}

static SymbolValues guesses_times(Graph *graph, const ExprList *symbols, int64_t factor) {
    SymbolValues values = {graph->symbols.count,
                           WORK_NEW(graph->work, int64_t, (size_t)graph->symbols.count)};
    for (int i = 0; i < values.count; i++) {
        values.values[i] = graph->symbols.items[i].typical;
    }
    for (int i = 0; i < symbols->count; i++) {
        values.values[symbols->items[i]->value.integer] *= factor;
    }
    return values;
}

// The shortest of the axes that have shrunk to nothing but grow with the guesses, or NULL.
static const Expr *find_shrunk_axis(Graph *graph, const ExprList *symbols) {
    SymbolValues large = guesses_times(graph, symbols, 1 << MOST_DOUBLINGS);
    const Expr *shortest = NULL;
    int64_t least = INT64_MAX;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Shape *shape = &graph->nodes.items[i]->outputs[0]->shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const Expr *dim = shape->dims[axis];
            int64_t length = expr_typical(dim) < NOTHING ? expr_evaluate(dim, &large) : 0;
            if (length >= AMPLE && length < least) {
                shortest = dim;
                least = length;
            }
        }
    }
    return shortest;
}

void enlarge_guesses(Graph *graph, const ExprList *symbols) {
    const Expr *shrunk = symbols->count > 0 ? find_shrunk_axis(graph, symbols) : NULL;
    if (!shrunk) {
        return;
    }
    SymbolValues values = guesses_times(graph, symbols, 1);
    bool goes_on = true;
    for (int i = 0; goes_on && i < MOST_DOUBLINGS; i++) {
        goes_on = double_guesses(graph, symbols, &values) && expr_evaluate(shrunk, &values) < AMPLE;
    }
    for (int i = 0; i < values.count; i++) {
        graph->symbols.items[i].typical = values.values[i];
    }
}
