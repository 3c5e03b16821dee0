// Convolutions that no node of the graph takes, such as a tracker's correlation with a template of
// dynamic size: the weights times a matrix of the input's windows.
#include "builder/onnx/ops/convolution.h"
#include "builder/onnx/ops/shared.h"

typedef struct Windows {
    Tensor *x;
    const Sliding *sliding;
    bool is_transposed;
} Windows;

// What a tap of the window at an output position sees. `at` has the batch, the input's channel and
// that position.
static const Expr *load_tap(const Windows *windows, Point at, const Expr *const *taps) {
    const Expr *exists = expr_integer(windows->x->graph, 1);
    for (int k = 0; k < windows->sliding->rank; k++) {
        const SlidingAxis *axis = &windows->sliding->axes[k];
        const Expr *size = windows->x->shape.dims[2 + k];
        if (windows->is_transposed) {
            exists =
                expr_and(exists, find_window(axis, at.at[2 + k], taps[k], size, &at.at[2 + k]));
        } else {
            at.at[2 + k] = sliding_source(axis, at.at[2 + k], taps[k]);
            exists = expr_and(exists, expr_in_range(at.at[2 + k], size));
        }
    }
    return expr_load_if(windows->x, at.at, exists);
}

// With one output for each group, no window is read twice. Here `weights` is as Conv has them.
static Tensor *sum_windows(const Windows *windows, Tensor *weights, const Shape *shape) {
    Domain domain = domain_over(weights->graph, shape, 0);
    Point at = point_in(shape);
    Point weight = {{at.at[1]}};
    for (int axis = 1; axis < weights->shape.rank; axis++) {
        weight.at[axis] = domain_add_axis(&domain, weights->shape.dims[axis]);
    }
    at.at[1] = expr_add(expr_multiply(at.at[1], weights->shape.dims[1]), weight.at[1]);
    const Expr *term =
        expr_multiply(load_tap(windows, at, weight.at + 2), expr_load(weights, weight.at));
    return domain_compute(&domain, weights->type, domain_reduce(&domain, OP_REDUCE_SUM, term));
}

// From (inputs, one group's outputs, taps) to (outputs, one group's inputs, taps).
static Tensor *by_outputs(Tensor *weights, int64_t groups) {
    const Expr *outputs = weights->shape.dims[1];
    Shape shape = weights->shape;
    shape.dims[0] = expr_times(outputs, groups);
    shape.dims[1] = quotient_by(weights->shape.dims[0], groups);
    Point at = point_in(&shape);
    const Expr *first = expr_multiply(expr_floor_divide(at.at[0], outputs), shape.dims[1]);
    Point source = at;
    source.at[0] = expr_add(first, at.at[1]);
    source.at[1] = expr_modulo(at.at[0], outputs);
    return graph_map(weights->graph, weights->type, &shape, expr_load(weights, source.at));
}

Tensor *convolve_by_windows(const Call *call, Tensor *x, Tensor *weights, const Sliding *sliding,
                            const Shape *shape, bool is_transposed) {
    Graph *graph = call->graph;
    const Windows windows = {x, sliding, is_transposed};
    int64_t group_count = count_attribute(call, "group", 1);
    weights = is_transposed ? by_outputs(weights, group_count) : weights;
    const Expr *groups = expr_integer(graph, group_count);
    const Expr *rows = quotient_by(shape->dims[1], group_count);
    if (expr_is(rows, 1)) {
        return sum_windows(&windows, weights, shape);
    }
    const Expr *const *filter = weights->shape.dims + 1;
    const Expr *depth = expr_product(graph, filter, 1 + sliding->rank);
    Shape matrices =
        SHAPE(shape->dims[0], groups, depth, expr_product(graph, shape->dims + 2, sliding->rank));
    Point in_matrix = point_in(&matrices);
    Point term = {0};
    unflatten_index(in_matrix.at[2], filter, 1 + sliding->rank, term.at);
    Point at = {{in_matrix.at[0], expr_add(expr_multiply(in_matrix.at[1], filter[0]), term.at[0])}};
    unflatten_index(in_matrix.at[3], shape->dims + 2, sliding->rank, at.at + 2);
    Tensor *columns = graph_map(graph, x->type, &matrices, load_tap(&windows, at, term.at + 1));
    Tensor *filters = view_reshape(weights, &SHAPE(groups, rows, depth));
    return view_reshape(matrix_product(call, filters, columns), shape);
}
