// Leaves to the run only the checks of indices that nothing else can decide. Constant indices are
// checked now, or against a dynamic axis when the shapes are set. Indices whose bounds are within
// the range, such as positions, clamped values or the results of a selection, need no check.
#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/checks.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    DEEPEST_SEARCH = 16
};

typedef struct IndexRange {
    bool is_known;
    int64_t least;
    int64_t most;
    const Expr *end; // a size that all are below, or NULL
} IndexRange;

typedef struct RangeSearch {
    IndexRange *ranges; // by tensor id
    int depth;
    int next_axis;
} RangeSearch;

static void widen_range(void *user, const void *elements, size_t count) {
    IndexRange *range = user;
    const int64_t *values = elements;
    for (size_t i = 0; i < count; i++) {
        range->least = values[i] < range->least ? values[i] : range->least;
        range->most = values[i] > range->most ? values[i] : range->most;
    }
}

static IndexRange range_of(Tensor *tensor, IndexRange *ranges, int depth);

// An index with the load's range stands in for it, so that expressions work out the bounds.
static const Expr *bound_load(const Expr *part, void *user) {
    const int64_t far = INT64_C(1) << 40;
    RangeSearch *search = user;
    if (part->op != OP_LOAD || part->type != VALUE_INTEGER || search->next_axis == MAX_INDEX_AXES) {
        return part;
    }
    IndexRange range = range_of(part->tensor, search->ranges, search->depth + 1);
    if (range.least < -far || range.most > far || range.least > range.most) {
        return part;
    }
    const Expr *extent = expr_integer(part->graph, range.most - range.least + 1);
    const Expr *value = expr_plus(expr_index(search->next_axis++, extent), range.least);
    return expr_select(part->arguments[0], value, expr_integer(part->graph, 0));
}

// Exact for a constant.
static IndexRange range_of(Tensor *tensor, IndexRange *ranges, int depth) {
    IndexRange *range = &ranges[tensor->id];
    if (range->is_known) {
        return *range;
    }
    const Expr *end = algorithm_index_end(tensor);
    if (end) {
        *range = (IndexRange){true, 0, end->max - 1, end};
    } else if (tensor->is_constant) {
        *range = (IndexRange){true, INT64_MAX, INT64_MIN};
        evaluate_constant(tensor, THIMBLE_INT64, widen_range, range);
    } else if (depth < DEEPEST_SEARCH && is_pointwise_result(tensor) &&
               is_shallow(tensor->producer)) {
        RangeSearch search = {ranges, depth, MAX_AXES};
        const Expr *value = expr_rewrite(tensor->producer->values[0], bound_load, &search);
        const Expr *own = tensor->producer->values[0];
        if (own->op == OP_LOAD && expr_is(own->arguments[0], 1)) {
            end = ranges[own->tensor->id].end;
        }
        *range = (IndexRange){true, value->min, value->max, end};
    } else {
        return (IndexRange){false, INT64_MIN, INT64_MAX};
    }
    return *range;
}

// Returns false if it is wrong in a loop or a branch, which may never run.
static bool require_in_range(const Node *node, const Expr *index) {
    const Tensor *slot = node->outputs[0];
    const Check *check = slot->check;
    Graph *graph = slot->graph;
    bool is_wrong =
        expr_is(expr_less(index, check->first), 1) || expr_is(expr_less(index, check->end), 0);
    if (is_wrong && (node->repeat || !expr_is_constant(index))) {
        return false;
    }
    require_check_passed(slot, is_wrong ? slot_of_index(index->min) : 0);
    graph->origin = check->report.node;
    graph->repeat = node->repeat;
    graph_require_at_most(graph, index, expr_plus(check->end, -1), "an index");
    graph_require_at_most(graph, expr_times(index, -1), expr_times(check->first, -1),
                          "an index, counted back from the end,");
    graph->origin = NULL;
    graph->repeat = NULL;
    return true;
}

static bool is_settled(const Node *node, IndexRange *ranges) {
    const Check *check = node->outputs[0]->check;
    Tensor *indices = check->indices;
    Graph *graph = indices->graph;
    if (indices->elements) {
        bool are_settled = true;
        for (int64_t i = 0; i < shape_element_count(graph, &indices->shape)->max; i++) {
            are_settled &= require_in_range(node, indices->elements[i]);
        }
        return are_settled;
    }
    IndexRange range = range_of(indices, ranges, 0);
    if (indices->is_constant) {
        return require_in_range(node, expr_integer(graph, range.most)) &&
               require_in_range(node, expr_integer(graph, range.least));
    }
    return range.least >= check->first->max &&
           (range.most < check->end->min || range.end == check->end);
}

void settle_checks(Graph *graph, const Target *target) {
    (void)target;
    IndexRange *ranges = WORK_NEW(graph->work, IndexRange, (size_t)graph->tensor_count);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        Check *check = node->outputs[0]->check;
        if (!check || !check->indices || !is_settled(node, ranges)) {
            graph->nodes.items[kept++] = node;
        }
        if (check) {
            *check = (Check){check->report}; // the passes that follow fuse those tensors away
        }
    }
    graph->nodes.count = kept;
}
