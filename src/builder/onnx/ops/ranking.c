// TopK, and the position of an extreme.
#include "base/element.h"
#include "builder/ir/algorithms/sort.h"
#include "builder/ir/node.h"
#include "builder/onnx/ops/shared.h"

// ---- The position of an extreme ----

// It is one reduction within another, because an extreme that was stored could be rounded
// differently from the element that it came from.
static Tensor *extreme_by_reduction(Tensor *x, int axis, Operation op, bool takes_last) {
    Domain domain = domain_over(x->graph, &x->shape, 1U << axis);
    const Expr *element = flip_for_order(load_in_place(x), x->type);
    const Expr *best = domain_reduce(&domain, op, element);
    const Expr *dim = x->shape.dims[axis];
    const Expr *own = expr_index(axis, dim);
    const Expr *otherwise = takes_last ? number_like(dim, 0) : expr_plus(dim, -1);
    if (element->type == VALUE_FLOAT && dim->max <= 1 << 24) { // floats are exact, and quicker
        own = expr_convert(own, VALUE_FLOAT);
        otherwise = expr_convert(otherwise, VALUE_FLOAT);
    }
    if (element->type != VALUE_INTEGER) {
        otherwise = expr_select(expr_equal(element, element), otherwise, own);
    }
    const Expr *candidate = expr_select(expr_equal(element, best), own, otherwise);
    Operation choose = takes_last ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    return domain_compute(&domain, THIMBLE_INT64, domain_reduce(&domain, choose, candidate));
}

static Tensor *extreme_by_selection(Tensor *x, Operation op, bool takes_last) {
    int axis = x->shape.rank - 1;
    const Expr *last = expr_plus(x->shape.dims[axis], -1);
    if (takes_last) {
        Point source = point_in(&x->shape);
        source.at[axis] = expr_subtract(last, source.at[axis]);
        x = map_like(x, expr_load(x, source.at));
    }
    SortOrder order = {op == OP_REDUCE_MAX, .nan_first = true};
    const Expr *one = number_like(last, 1);
    const Expr *k = expr_min(x->shape.dims[axis], one);
    Tensor *found = graph_top_k(x, k, order).positions;
    if (k != one) { // an empty row gives 0
        Shape shape = found->shape;
        shape.dims[axis] = one;
        found =
            graph_map(x->graph, found->type, &shape, expr_load_if(found, point_in(&shape).at, k));
    }
    return takes_last ? map_like(found, expr_subtract(last, load_in_place(found))) : found;
}

// Such a tensor is channels-last, and a selection would need a copy of it.
static bool follows_convolution(const Tensor *x) {
    while (x->producer && x->producer->kind == NODE_MAP && largest_load(x->producer)) {
        x = largest_load(x->producer)->tensor;
    }
    return x->producer && x->producer->kind == NODE_CONV;
}

// A selection is faster, but reads a whole tensor in its own type, whereas a reduction fuses with
// what it reads and can run in bands. So it is for a tensor that exists anyway, or for a few long
// rows, which a reduction could not spread over a GPU.
static bool is_worth_selecting(const Tensor *x) {
    enum {
        SHORT_ROW = 128,
        LONG_ROW = 4096,
        FEW_ROWS = 64
    };
    int axis = x->shape.rank - 1;
    const Expr *dim = x->shape.dims[axis];
    if (dim->contents & HAS_REPEAT_INDEX || dim->max <= SHORT_ROW) {
        return false;
    }
    if ((x->input_index >= 0 || x->is_plain) && type_size(x->type) >= sizeof(float)) {
        return true;
    }
    return dim->max >= LONG_ROW && !follows_convolution(x) &&
           expr_typical(expr_product(x->graph, x->shape.dims, axis)) <= FEW_ROWS;
}

Tensor *position_of_extreme(Tensor *x, int axis, Operation op, bool takes_last) {
    return axis == x->shape.rank - 1 && is_worth_selecting(x)
               ? extreme_by_selection(x, op, takes_last)
               : extreme_by_reduction(x, axis, op, takes_last);
}

// ---- TopK ----

// Sizes stay sizes: each element's place is the number of those that come before it.
static Sorted top_sizes(Tensor *x, const Expr *k, bool largest) {
    Shape shape = x->shape;
    int axis = shape.rank - 1;
    int64_t length = shape.dims[axis]->max;
    shape.dims[axis] = k;
    Point source = point_in(&shape);
    const Expr *wanted = source.at[axis];
    const Expr *sizes[MAX_RANK];
    for (int64_t i = 0; i < length; i++) {
        source.at[axis] = expr_integer(x->graph, i);
        sizes[i] = expr_load(x, source.at);
    }
    const Expr *position = number_like(k, 0);
    for (int64_t i = 0; i < length; i++) {
        const Expr *place = number_like(k, 0);
        for (int64_t rival = 0; rival < length; rival++) {
            place = expr_add(place,
                             expr_binary(rival < i ? OP_LESS_EQUAL : OP_LESS,
                                         sizes[largest ? i : rival], sizes[largest ? rival : i]));
        }
        position = expr_add(position, expr_times(expr_equal(place, wanted), i));
    }
    const Expr *value = number_like(k, 0);
    for (int64_t i = 0; i < length; i++) {
        value = expr_select(expr_equal(position, expr_integer(x->graph, i)), sizes[i], value);
    }
    return (Sorted){graph_map(x->graph, x->type, &shape, value),
                    graph_map(x->graph, THIMBLE_INT64, &shape, position)};
}

static Tensor *swap_with_last(Tensor *x, int axis) {
    int last = x->shape.rank - 1;
    int permutation[MAX_RANK];
    for (int i = 0; i < last; i++) {
        permutation[i] = i == axis ? last : i;
    }
    permutation[last] = axis;
    return axis == last ? x : view_transpose(x, permutation);
}

void lower_top_k(Call *call) {
    Tensor *x = call->inputs[0];
    int axis = axis_attribute(call, -1, x->shape.rank);
    const Expr *dim = x->shape.dims[axis];
    const Expr *k = call_input(call, 1)
                        ? checked_dim(call, graph_read_size(known_value(call, 1), dim))
                        : expr_integer(call->graph, count_attribute(call, "k", 0));
    graph_require_at_most(call->graph, k, dim, "k");
    bool largest = flag_attribute(call, "largest", true);
    SortOrder order = {largest, .nan_first = largest};
    bool are_sizes = x->elements && !x->is_constant && !type_is_float(x->type) && dim->max > 0 &&
                     dim->max <= MAX_RANK;
    x = swap_with_last(x, axis);
    Sorted top = are_sizes ? top_sizes(x, k, largest) : graph_top_k(x, k, order);
    set_output(call, 0, swap_with_last(top.values, axis));
    set_output(call, 1, swap_with_last(top.positions, axis));
}
