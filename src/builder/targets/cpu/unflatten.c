// A map that was fused with a reshape finds its inputs' indices by dividing its own, which hides
// their windows, pieces and runs from the launch. This gives it the inputs' axes again, and stores
// through a view of its output.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/polynomial.h"
#include "builder/targets/cpu/dense.h"
#include "builder/targets/cpu/lower.h"

enum {
    SHORTEST_PERIOD = 6 // a shorter axis makes poor strips, though that is better than no kernel
};

// Numbers the axes anew. `places` has the old index on each axis, in terms of the new ones.
static void change_axes(Node *map, const Shape *shape, const Expr **places) {
    Tensor *output = map->outputs[0];
    int rank = output->shape.rank;
    int added = shape->rank - rank;
    const Node old = *map;
    map->axis_count += added;
    map->reduced <<= added;
    for (int axis = 0; axis < map->axis_count; axis++) {
        map->extents[axis] = axis < shape->rank ? shape->dims[axis] : old.extents[axis - added];
    }
    for (int axis = rank; axis < old.axis_count; axis++) {
        places[axis] = node_index(map, axis + added);
    }
    map->values[0] = expr_substitute(old.values[0], places, MAX_AXES);
    map->outputs[0] = graph_tensor(output->graph, output->type, shape);
    map->outputs[0]->stored_type = output->stored_type;
    store_as_slice(map->outputs[0], (Slice){.whole = output, .indices = places});
}

static const Expr **new_places(const Node *map) {
    return WORK_NEW(map->outputs[0]->graph->work, const Expr *, MAX_AXES);
}

// NULL if there is a remainder.
static const Expr *exact_quotient(const Expr *a, const Expr *b) {
    Polynomial dividend;
    Polynomial divisor;
    Polynomial quotient;
    Polynomial rest;
    polynomial_of(a, &dividend);
    polynomial_of(b, &divisor);
    if (dividend.overflowed || divisor.overflowed || divisor.count == 0) {
        return NULL;
    }
    polynomial_divide(&dividend, &divisor, &quotient, &rest);
    bool is_exact = rest.count == 0 && !rest.overflowed && !quotient.overflowed;
    return is_exact ? polynomial_to_expr(a->graph, &quotient) : NULL;
}

static bool divides_an_index(const Expr *part) {
    return (part->op == OP_MODULO || part->op == OP_FLOOR_DIVIDE) &&
           part->arguments[0]->op == OP_INDEX && expr_is_size(part->arguments[1]);
}

// index = outer * period + inner
typedef struct AxisSplit {
    int axis;
    const Expr *period;
    const Expr *outer;
    const Expr *inner;
} AxisSplit;

// Substitution alone would leave these divisions wherever the period is a sum of symbols.
static const Expr *undo_division(const Expr *part, void *user) {
    const AxisSplit *split = user;
    bool is_of_axis = divides_an_index(part) && part->arguments[0]->value.integer == split->axis;
    const Expr *periods = is_of_axis ? exact_quotient(part->arguments[1], split->period) : NULL;
    if (!periods) {
        return part;
    }
    if (part->op == OP_FLOOR_DIVIDE) {
        return expr_floor_divide(split->outer, periods);
    }
    return expr_add(expr_multiply(expr_modulo(split->outer, periods), split->period), split->inner);
}

static void split_axis(Node *map, int axis, const Expr *count, const Expr *period) {
    // Until the axes are numbered anew, the two parts have the next numbers.
    int spare = map->axis_count;
    AxisSplit split = {axis, period, expr_index(spare, count), expr_index(spare + 1, period)};
    node_rewrite(map, undo_division, &split);

    const Shape *old = &map->outputs[0]->shape;
    Shape shape = {old->rank + 1};
    const Expr **places = new_places(map);
    for (int i = 0; i < old->rank; i++) {
        shape.dims[i + (i > axis)] = old->dims[i];
        places[i] = expr_index(i + (i > axis), old->dims[i]);
    }
    shape.dims[axis] = count;
    shape.dims[axis + 1] = period;
    places[spare] = expr_index(axis, count);
    places[spare + 1] = expr_index(axis + 1, period);
    places[axis] = expr_add(expr_multiply(places[spare], period), places[spare + 1]);
    change_axes(map, &shape, places);
}

static bool feeds_several_axes(const ExprList *loads, int axis) {
    for (int i = 0; i < loads->count; i++) {
        int count = 0;
        for (int place = 1; place < loads->items[i]->argument_count; place++) {
            count += (int)(loads->items[i]->arguments[place]->axes >> axis & 1);
        }
        if (count > 1) {
            return true;
        }
    }
    return false;
}

static bool split_an_axis(Node *map, Operation division) {
    const ExprList loads = node_loads(map);
    ExprList parts = {0};
    expr_collect(map->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op != division || !divides_an_index(part)) {
            continue;
        }
        int axis = (int)part->arguments[0]->value.integer;
        const Expr *period = part->arguments[1];
        const Expr *count = exact_quotient(map->extents[axis], period);
        if (count && axis < map->outputs[0]->shape.rank && feeds_several_axes(&loads, axis) &&
            (map->reduced || expr_typical(period) >= SHORTEST_PERIOD)) {
            split_axis(map, axis, count, period);
            return true;
        }
    }
    return false;
}

// The pooling kernel wants each axis of its input at the same place in the result.
static void follow_pooled_input(Node *map) {
    const Shape *old = &map->outputs[0]->shape;
    const ExprList loads = node_loads(map);
    const Expr *load = NULL;
    for (int i = 0; i < loads.count; i++) {
        load = loads.items[i]->axes & map->reduced ? loads.items[i] : load;
    }
    Shape shape = {load ? load->argument_count - 1 : 0};
    const Expr **places = new_places(map);
    bool slides = false;
    bool is_same = shape.rank == old->rank;
    for (int place = 0; place < shape.rank; place++) {
        uint32_t axes = load->arguments[1 + place]->axes;
        uint32_t kept = axes & ~map->reduced;
        int axis = kept ? __builtin_ctz(kept) : -1;
        if (kept & (kept - 1) || (kept && places[axis])) {
            return;
        }
        shape.dims[place] = kept ? old->dims[axis] : expr_integer(load->graph, 1);
        slides |= kept && axes != kept;
        is_same = is_same && (kept ? axis == place : expr_is(old->dims[place], 1));
        if (kept) {
            places[axis] = expr_index(place, old->dims[axis]);
        }
    }
    for (int axis = 0; axis < old->rank; axis++) {
        if (!places[axis] && !expr_is(old->dims[axis], 1)) {
            return;
        }
        places[axis] = places[axis] ? places[axis] : expr_integer(old->dims[axis]->graph, 0);
    }
    if (slides && !is_same && shape.rank >= old->rank &&
        map->axis_count + shape.rank - old->rank <= MAX_AXES) {
        change_axes(map, &shape, places);
    }
}

Node unflatten_map(const Node *node) {
    Node map = *node;
    int rank = node->outputs[0]->shape.rank;
    if (node->output_count > 1 || node->reduced & ((1U << rank) - 1) || has_windows(node)) {
        return map;
    }
    // A remainder gives the innermost period, of which the others are multiples.
    for (bool has_split = true; has_split && rank < MAX_RANK && map.axis_count + 2 <= MAX_AXES;
         rank++) {
        has_split = split_an_axis(&map, OP_MODULO) || split_an_axis(&map, OP_FLOOR_DIVIDE);
    }
    follow_pooled_input(&map);
    return map;
}
