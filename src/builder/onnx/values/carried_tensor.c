// A tensor that a loop carries, and whose shape may change. Where a formula gives each round's
// shape, no size is read. Where a round only adds to one axis, only what it adds is written.
#include "builder/ir/control.h"
#include "builder/ir/node.h"
#include "builder/onnx/formula.h"
#include "builder/onnx/values/carried.h"

enum {
    MOST_PLANNED_MIB = 256, // for rounds that may never run
    MOST_VISITS = 4096      // in a walk over a graph whose parts are shared
};

static bool has_symbol_from(const Expr *x, int64_t first, int64_t last) {
    ExprList parts = {0};
    if (x->contents & HAS_REPEAT_INDEX) {
        expr_collect(x, &parts);
    }
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_SYMBOL && part->value.integer >= first && part->value.integer <= last) {
            return true;
        }
    }
    return false;
}

bool is_loop_invariant(const LoopFacts *loop, const Expr *size) {
    return !has_symbol_from(size, loop->first_symbol, INT64_MAX);
}

void plan_for_growth(LoopFacts *loop, thimble_type type, const Shape *added) {
    const Expr *most = expr_over_all_rounds(loop->limit);
    double rounds = (double)expr_typical(most);
    double bytes = rounds * (double)type_size(type);
    for (int axis = 0; axis < added->rank; axis++) {
        bytes *= (double)expr_typical(expr_over_all_rounds(added->dims[axis]));
    }
    bool is_too_much = bytes > MOST_PLANNED_MIB * 0x1p20 || most->contents & HAS_UNBOUNDED_SIZE;
    if (!loop->is_open_ended && (rounds >= 0x1p30 || (loop->can_end_itself && is_too_much))) {
        loop->is_open_ended = loop->needs_attempt = true;
    }
}

// ---- Its shape in each round ----

static const Expr *step_of(const CarriedTensor *carried, int axis) {
    return expr_subtract(carried->axes[axis].second, carried->initial->shape.dims[axis]);
}

static const Expr *is_first(const Expr *round) {
    return expr_less(round, number_like(round, 1));
}

// Each of a free axis's symbols has the one name, so that the caller can bound them all.
static const Expr *read_free_dim(const CarriedTensor *carried, int axis, const Expr *value) {
    const char *name = work_format(value->graph->work, "%s.axis%d", carried->name, axis);
    return graph_read_changing_size(name, value, carried->axes[axis].bound);
}

static Shape shape_after(const CarriedTensor *carried, const Expr *rounds) {
    Shape shape = carried->initial->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const CarriedAxis *own = &carried->axes[axis];
        const Expr **dim = &shape.dims[axis];
        if (own->change == AXIS_SETTLES) {
            *dim = expr_select(is_first(rounds), *dim, own->second);
        } else if (own->change == AXIS_GROWS) {
            *dim = expr_add(*dim, expr_multiply(rounds, step_of(carried, axis)));
        } else if (own->change == AXIS_FREE) {
            *dim = read_free_dim(carried, axis, own->stored);
        }
    }
    return shape;
}

// The one axis that changes, if rounds are taken only to add to it; or else -1.
static int appended_axis(const CarriedTensor *carried) {
    int appended = -1;
    for (int axis = 0; axis < carried->initial->shape.rank; axis++) {
        if (carried->axes[axis].change == AXIS_STEADY) {
            continue;
        }
        if (appended >= 0 || carried->axes[axis].change == AXIS_SETTLES) {
            return -1;
        }
        appended = axis;
    }
    return carried->is_rewritten ? -1 : appended;
}

// The variable has an axis that is added to in front, so that what it holds stays where it is.
static Shape stored_shape(const CarriedTensor *carried, Shape shape) {
    for (int axis = appended_axis(carried); axis > 0; axis--) {
        const Expr *dim = shape.dims[axis];
        shape.dims[axis] = shape.dims[axis - 1];
        shape.dims[axis - 1] = dim;
    }
    return shape;
}

static Tensor *view_of_variable(const CarriedTensor *carried, Shape shape) {
    shape = stored_shape(carried, shape);
    Tensor *view = variable_view(carried->variable, &shape);
    int axis = appended_axis(carried);
    return axis > 0 ? view_first_axis_at(view, axis) : view;
}

// ---- Guessing ----

static bool only_broadcasts(const LoopFacts *loop, const Expr *dim, int *visits) {
    const Expr *condition = dim->op == OP_SELECT ? dim->arguments[0] : NULL;
    if (is_loop_invariant(loop, dim) || condition == is_first(loop->round)) {
        return true;
    }
    bool is_broadcast = dim->op == OP_MAX || (condition && condition->op == OP_EQUAL &&
                                              expr_is(condition->arguments[1], 1));
    return is_broadcast && ++*visits < MOST_VISITS &&
           only_broadcasts(loop, dim->arguments[dim->argument_count - 2], visits) &&
           only_broadcasts(loop, dim->arguments[dim->argument_count - 1], visits);
}

static bool guess_holds(const CarriedTensor *carried, int axis, const Expr *next) {
    Graph *graph = next->graph;
    const CarriedAxis *own = &carried->axes[axis];
    const Expr *dim = carried->current->shape.dims[axis];
    if (own->change == AXIS_STEADY) {
        return graph_knows_equal(graph, next, dim);
    }
    if (own->change == AXIS_GROWS) {
        return graph_knows_equal(graph, next, expr_add(dim, step_of(carried, axis)));
    }
    return own->change == AXIS_FREE || only_broadcasts(carried->loop, next, &(int){0});
}

static void guess_again(CarriedTensor *carried, int axis, const Expr *next) {
    CarriedAxis *own = &carried->axes[axis];
    own->tried |= 1U << own->change;
    if (own->change == AXIS_STEADY) {
        own->second = is_loop_invariant(carried->loop, next) ? next : NULL;
    }
    const Expr *step = own->second ? step_of(carried, axis) : NULL;
    bool may_grow = step && step->min >= 0 && !(own->tried >> AXIS_GROWS & 1);
    bool may_settle = step && !(own->tried >> AXIS_SETTLES & 1);
    own->change = may_settle ? AXIS_SETTLES : AXIS_FREE;
    if (may_grow && (!may_settle || expr_is_constant(step))) {
        own->change = AXIS_GROWS;
    }
    carried->loop->needs_attempt = true;
}

// That a size is at most max(floor, dim + step), for any value of the symbol `dim`.
typedef struct Growth {
    const Expr *floor; // NULL if nothing is known
    const Expr *step;  // NULL if the floor is enough
} Growth;

static Growth growth_of(const LoopFacts *loop, const Expr *size, const Expr *dim, int *visits) {
    const Expr *zero = number_like(dim, 0);
    if (size == dim) {
        return (Growth){zero, zero};
    }
    if (!has_symbol_from(size, dim->value.integer, dim->value.integer)) {
        const Expr *bound = expr_max(expr_over_all_rounds(size), zero);
        return (Growth){is_loop_invariant(loop, bound) ? bound : NULL};
    }
    if (size->argument_count < 2 || ++*visits > MOST_VISITS) {
        return (Growth){0};
    }
    const Expr *last = size->arguments[size->argument_count - 1];
    const Growth a = growth_of(loop, size->arguments[size->argument_count - 2], dim, visits);
    const Growth b = growth_of(loop, last, dim, visits);
    if (size->op == OP_MIN) {
        return !a.floor || (b.floor && !b.step) ? b : a;
    }
    if (size->op == OP_FLOOR_DIVIDE && last->min >= 1) {
        return a;
    }
    if (!a.floor || !b.floor) {
        return (Growth){0};
    }
    const Expr *step = a.step ? a.step : b.step;
    if (size->op == OP_MAX || size->op == OP_SELECT) {
        return (Growth){expr_max(a.floor, b.floor),
                        a.step && b.step ? expr_max(a.step, b.step) : step};
    }
    if (size->op != OP_ADD || (a.step && b.step)) {
        return (Growth){0};
    }
    return (Growth){expr_add(a.floor, b.floor),
                    step ? expr_add(step, a.step ? b.floor : a.floor) : NULL};
}

static void plan_for_step(const CarriedTensor *carried, int axis, const Expr *step) {
    Shape added = carried->initial->shape;
    added.dims[axis] = step;
    plan_for_growth(carried->loop, carried->initial->type, &added);
}

static void seek_bound(CarriedTensor *carried, int axis, const Expr *next) {
    LoopFacts *loop = carried->loop;
    const Growth growth = growth_of(loop, next, carried->current->shape.dims[axis], &(int){0});
    if (!growth.floor) {
        return;
    }
    const Expr *bound = expr_max(carried->initial->shape.dims[axis], growth.floor);
    if (growth.step && growth.step->max > 0) {
        bool was_open_ended = loop->is_open_ended;
        plan_for_step(carried, axis, growth.step);
        if (loop->is_open_ended != was_open_ended) {
            return;
        }
        const Expr *rounds = expr_plus(expr_over_all_rounds(loop->round), 1);
        bound = expr_add(bound, expr_multiply(rounds, growth.step));
    }
    if (is_loop_invariant(loop, bound)) {
        carried->axes[axis].bound = bound;
        loop->needs_attempt = true;
    }
}

static bool extends(const Tensor *next, const Tensor *current, int axis, int *visits);

// Whether a part of a map's value is, as far as `current` reaches, that tensor. It is if it comes
// from concatenations, and merges of them. `guard` is the condition that leads to it.
static bool keeps_prefix(const Node *map, const Expr *value, const Expr *guard,
                         const Tensor *current, int axis, int *visits) {
    const Expr *condition = value->op == OP_SELECT ? value->arguments[0] : NULL;
    if (condition && expr_is_size(condition)) {
        return keeps_prefix(map, value->arguments[1], condition, current, axis, visits) &&
               keeps_prefix(map, value->arguments[2], expr_not(condition), current, axis, visits);
    }
    const Expr *load = condition ? value->arguments[1] : value;
    if (load->op != OP_LOAD || load->tensor->shape.rank != map->axis_count) {
        return false;
    }
    const Shape *shape = &load->tensor->shape;
    for (int other = 0; other < shape->rank; other++) {
        if (shape->dims[other]->max > 1 && load->arguments[1 + other] != node_index(map, other)) {
            return false;
        }
    }
    const Expr *is_valid = load->arguments[0];
    const Expr *extent =
        guard ? expr_replace(map->extents[axis], guard, number_like(guard, 1)) : NULL;
    extent =
        extent ? expr_replace(extent, expr_not(guard), number_like(guard, 0)) : map->extents[axis];
    bool is_first_part =
        is_valid == expr_less(node_index(map, axis), shape->dims[axis]) && condition == is_valid;
    bool is_whole = !condition && (expr_is(is_valid, 1) || is_valid == guard) &&
                    (extent == shape->dims[axis] || map->extents[axis] == shape->dims[axis]);
    return (is_first_part || is_whole) && extends(load->tensor, current, axis, visits);
}

static bool extends(const Tensor *next, const Tensor *current, int axis, int *visits) {
    const Node *map = next->producer;
    return next == current || (map && map->kind == NODE_MAP && !map->reduced && !next->is_frozen &&
                               ++*visits < MOST_VISITS &&
                               keeps_prefix(map, map->values[0], NULL, current, axis, visits));
}

void check_carried_tensor(CarriedTensor *carried, const Tensor *next) {
    int appended = appended_axis(carried);
    bool has_held = true;
    for (int axis = 0; axis < next->shape.rank; axis++) {
        const CarriedAxis *own = &carried->axes[axis];
        const Expr *dim = next->shape.dims[axis];
        if (!guess_holds(carried, axis, dim)) {
            guess_again(carried, axis, dim);
            has_held = false;
        } else if (carried->current->shape.dims[axis]->contents & HAS_UNBOUNDED_SIZE &&
                   own->change == AXIS_FREE && !own->bound) {
            seek_bound(carried, axis, dim);
        }
        if (own->change == AXIS_GROWS) {
            plan_for_step(carried, axis, step_of(carried, axis));
        }
    }
    if (has_held && appended >= 0 && !extends(next, carried->current, appended, &(int){0})) {
        carried->is_rewritten = carried->loop->needs_attempt = true;
    }
}

// ---- Its variable ----

void carry_tensor(CarriedTensor *carried, Tensor *initial) {
    carried->initial = initial;
    for (int axis = 0; axis < initial->shape.rank; axis++) {
        if (carried->axes[axis].change == AXIS_FREE) {
            carried->axes[axis].stored = read_free_dim(carried, axis, initial->shape.dims[axis]);
        }
    }
    int axis = appended_axis(carried);
    carried->variable = variable_from(view_axis_first(initial, axis));
}

Tensor *read_carried_tensor(CarriedTensor *carried) {
    const Expr *round = carried->loop->round;
    const Shape shape = shape_after(carried, round);
    Shape room = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const CarriedAxis *own = &carried->axes[axis];
        if (own->change == AXIS_GROWS) {
            room.dims[axis] = expr_add(shape.dims[axis], step_of(carried, axis));
        } else if (own->change == AXIS_SETTLES) {
            room.dims[axis] = expr_max(carried->initial->shape.dims[axis], own->second);
        } else if (own->change == AXIS_FREE) {
            room.dims[axis] = own->stored;
        }
    }
    carried->variable->shape = stored_shape(carried, room);
    // What is only added to keeps its elements, so they need no copy.
    carried->current = appended_axis(carried) >= 0 ? view_of_variable(carried, shape)
                                                   : variable_read_as(carried->variable, &shape);
    return carried->current;
}

void write_carried_tensor(const CarriedTensor *carried, Tensor *next) {
    for (int axis = 0; axis < next->shape.rank; axis++) {
        const CarriedAxis *own = &carried->axes[axis];
        if (own->change == AXIS_FREE) {
            graph_read_again(own->stored, next->shape.dims[axis]);
        } else if (own->change == AXIS_SETTLES) {
            graph_require_equal(next->graph, next->shape.dims[axis], own->second,
                                "the sizes of a carried value after the first step and later ones");
        }
    }
    int axis = appended_axis(carried);
    if (axis < 0) {
        variable_write(carried->variable, next);
        return;
    }
    const Expr *old = carried->current->shape.dims[axis];
    const Expr *added = carried->axes[axis].change == AXIS_GROWS
                            ? step_of(carried, axis)
                            : expr_subtract(next->shape.dims[axis], old);
    Tensor *tail = view_slice(next, axis, old, added);
    variable_write_rows(carried->variable, old, view_axis_first(tail, axis));
}

bool tensor_needs_rounds(const CarriedTensor *carried) {
    bool needs = false;
    for (int axis = 0; axis < carried->initial->shape.rank; axis++) {
        needs |=
            carried->axes[axis].change == AXIS_SETTLES || carried->axes[axis].change == AXIS_GROWS;
    }
    return needs;
}

Tensor *last_carried_tensor(const CarriedTensor *carried, const Expr *rounds) {
    return view_of_variable(carried, shape_after(carried, rounds));
}
