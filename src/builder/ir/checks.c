#include "builder/ir/checks.h"

#include "builder/ir/views.h"

Tensor *check_slot(Graph *graph, CheckKind kind, const char *node, const char *subject) {
    Tensor *slot = graph_tensor(graph, THIMBLE_INT64, &(Shape){0});
    slot->is_frozen = true;
    slot->check = WORK_NEW(graph->work, Check, 1);
    slot->check->report = (PlanCheck){kind, node, subject};
    return slot;
}

static const char *describe_range(const Expr *first, const Expr *end) {
    const Expr *last = expr_plus(end, -1);
    if (!expr_is_constant(first) || !expr_is_constant(last)) {
        return "within the size of its axis";
    }
    return work_format(end->graph->work, "from %s to %s", expr_to_string(first),
                       expr_to_string(last));
}

const Expr *slot_code(const Expr *index) {
    Graph *graph = index->graph;
    return expr_select(expr_less(index, expr_integer(graph, 0)),
                       expr_max(index, expr_integer(graph, INT64_MIN + 1)),
                       expr_plus(expr_min(index, expr_integer(graph, INT64_MAX - 1)), 1));
}

// As a slot holds it: the greatest index if that is too great, or else the least if it is too
// small.
static const Expr *worst_index(const Expr *index, const Expr *first, const Expr *end) {
    Graph *graph = index->graph;
    const Expr *worst = expr_integer(graph, 0);
    if (!expr_is(expr_less(index, first), 0)) {
        const Expr *least = index->axes ? expr_reduce(OP_REDUCE_MIN, index) : index;
        worst = expr_select(expr_less(least, first), slot_code(least), worst);
    }
    if (!expr_is(expr_less(index, end), 1)) {
        const Expr *greatest = index->axes ? expr_reduce(OP_REDUCE_MAX, index) : index;
        worst = expr_select(expr_less(greatest, end), worst, slot_code(greatest));
    }
    return worst;
}

void graph_check_indices(Tensor *indices, const Expr *first, const Expr *end, const Tensor *user) {
    Graph *graph = indices->graph;
    const Shape *shape = &indices->shape;
    const Expr *count = shape_element_count(graph, shape);
    if (count->max == 0) {
        return;
    }
    const Expr *value = worst_index(load_in_place(indices), first, end);
    if (expr_is(value, 0)) {
        return;
    }
    Tensor *slot = check_slot(graph, CHECK_INDEX, graph->origin ? graph->origin : "",
                              describe_range(first, end));
    slot->check->indices = indices;
    slot->check->first = first;
    slot->check->end = end;
    // What is folded into other constants has no reader that shows that it is needed.
    slot->check->user = user && !user->is_constant && !user->elements ? user : NULL;

    if (expr_is_constant(value) && count->min > 0 && !graph->repeat) {
        require_check_passed(slot, value->value.integer);
    }
    const Expr *has_indices = expr_less(expr_integer(graph, 0), count);
    Node *node = graph_map_node(slot, expr_select(has_indices, value, expr_integer(graph, 0)));
    if (value->contents & HAS_REDUCTION) {
        node->axis_count = shape->rank;
        node->reduced = (1U << shape->rank) - 1;
        for (int axis = 0; axis < shape->rank; axis++) {
            node->extents[axis] = shape->dims[axis];
        }
    }
    LIST_PUSH(graph->work, graph->nodes, node);
}

void require_check_passed(const Tensor *slot, int64_t value) {
    Work *work = slot->graph->work;
    work_check(work, check_verdict(&slot->check->report, value, work_error(work)));
}
