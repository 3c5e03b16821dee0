#include "builder/ir/algorithms/sort.h"

#include "base/element.h"
#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/views.h"

#include <math.h>
#include <stdlib.h>

// ---- The definition ----

typedef struct SortedRow {
    const HostElements *x;
    const Value *arguments;
    int64_t start; // in items
} SortedRow;

typedef struct RowItem {
    const SortedRow *row;
    int64_t position;
} RowItem;

static Value element_of(const RowItem *item, int64_t column) {
    const SortedRow *row = item->row;
    return value_load(row->x->type, row->x->data,
                      (row->start + item->position) * row->arguments[TOP_K_WIDTH].integer + column);
}

static bool precedes(const SortedRow *row, Value a, Value b) {
    bool largest = row->arguments[TOP_K_LARGEST].integer;
    if (!type_is_float(row->x->type)) {
        return largest ? a.integer > b.integer : a.integer < b.integer;
    }
    if (isnan(a.real) || isnan(b.real)) {
        return !isnan(row->arguments[TOP_K_NAN_FIRST].integer ? b.real : a.real);
    }
    return largest ? a.real > b.real : a.real < b.real;
}

static int compare_items(const void *left, const void *right) {
    const RowItem *a = left;
    const RowItem *b = right;
    const SortedRow *row = a->row;
    for (int64_t column = 0; column < row->arguments[TOP_K_WIDTH].integer; column++) {
        Value ours = element_of(a, column);
        Value theirs = element_of(b, column);
        int order = precedes(row, theirs, ours) - precedes(row, ours, theirs);
        if (order != 0) {
            return order;
        }
    }
    return (a->position > b->position) - (a->position < b->position);
}

static void interpret_top_k(Work *work, const HostElements *inputs, const HostElements *outputs,
                            const Value *arguments) {
    int64_t length = arguments[TOP_K_LENGTH].integer;
    int64_t k = arguments[TOP_K_WANTED].integer;
    RowItem *items = WORK_NEW(work, RowItem, (size_t)length + 1);
    for (int64_t number = 0; number < arguments[TOP_K_ROWS].integer; number++) {
        const SortedRow row = {inputs, arguments, number * length};
        for (int64_t i = 0; i < length; i++) {
            items[i] = (RowItem){&row, i};
        }
        qsort(items, (size_t)length, sizeof *items, compare_items);
        for (int64_t i = 0; i < k; i++) {
            Value first = arguments[TOP_K_WIDTH].integer ? element_of(&items[i], 0) : (Value){0};
            value_store(outputs[0].type, outputs[0].data, number * k + i, first);
            value_store(outputs[1].type, outputs[1].data, number * k + i,
                        (Value){items[i].position});
            if (arguments[TOP_K_GIVES_PLACES].integer) {
                value_store(outputs[2].type, outputs[2].data, row.start + items[i].position,
                            (Value){i});
            }
        }
    }
}

static double top_k_steps(const Value *arguments) {
    double length = (double)arguments[TOP_K_LENGTH].integer;
    return (double)arguments[TOP_K_ROWS].integer * length * log2(length + 2) *
           (double)arguments[TOP_K_WIDTH].integer;
}

static const Expr *top_k_index_end(const Expr *const *arguments, int output) {
    return output == 1 ? arguments[TOP_K_LENGTH] : NULL;
}

static const Algorithm TOP_K = {ALGORITHM_TOP_K, "top k", interpret_top_k, top_k_steps,
                                .index_end = top_k_index_end};

// ---- The node ----

// The narrowest of the kernels' types that holds every value.
static thimble_type key_type(thimble_type type) {
    if (type_size(type) <= 2) {
        return THIMBLE_FLOAT32;
    }
    return type_is_float(type) ? type : THIMBLE_INT64;
}

// To a key's type or back. A uint64 has its top bit flipped, since keys are signed.
static Tensor *converted(Tensor *x, thimble_type type) {
    const Expr *element = load_in_place(x);
    if (x->type == THIMBLE_UINT64 || type == THIMBLE_UINT64) {
        element = expr_binary(OP_XOR, element, expr_integer(x->graph, INT64_MIN));
    }
    return x->type == type ? x : graph_map(x->graph, type, &x->shape, element);
}

// The result's last axis is the one of `x` that is sorted; any after it make up an item.
static Sorted add_top_k(Tensor *x, const Shape *result, SortOrder order, bool gives_places) {
    Graph *graph = x->graph;
    const Expr *const *dims = x->shape.dims;
    int axis = result->rank - 1;
    thimble_type type = key_type(x->type);
    AlgorithmCall call = {
        &TOP_K,
        1,
        {converted(x, type)},
        3,
        {graph_tensor(graph, type, result), graph_tensor(graph, THIMBLE_INT64, result),
         graph_tensor(graph, THIMBLE_INT32, gives_places ? result : &(Shape){0})},
        TOP_K_ARGUMENTS,
        {[TOP_K_ROWS] = expr_product(graph, dims, axis),
         [TOP_K_LENGTH] = dims[axis],
         [TOP_K_WIDTH] = expr_product(graph, dims + result->rank, x->shape.rank - result->rank),
         [TOP_K_WANTED] = result->dims[axis],
         [TOP_K_LARGEST] = expr_integer(graph, order.largest_first),
         [TOP_K_NAN_FIRST] = expr_integer(graph, order.nan_first),
         [TOP_K_GIVES_PLACES] = expr_integer(graph, gives_places)}};
    if (dims[axis]->op != OP_SYMBOL) { // a lone axis fits as it is
        graph_require_at_most(graph, dims[axis], expr_integer(graph, MAX_DIMENSION),
                              "the number of items to sort");
    }
    graph_algorithm(&call);
    return (Sorted){converted(call.outputs[0], x->type), call.outputs[1], call.outputs[2]};
}

Sorted graph_top_k(Tensor *x, const Expr *k, SortOrder order) {
    Shape result = x->shape;
    result.dims[result.rank - 1] = k;
    return add_top_k(x, &result, order, false);
}

Sorted graph_sort(Tensor *rows) {
    return add_top_k(rows, &(Shape){1, {rows->shape.dims[0]}}, (SortOrder){0}, true);
}
