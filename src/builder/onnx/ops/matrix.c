// Matrix products and determinants.
#include "builder/ir/algorithms/determinant.h"
#include "builder/onnx/ops/shared.h"

#define DEPTH_SUBJECT "the columns of the first matrix and the rows of the second"

enum {
    FEWEST_TURNED_ROWS = 64,
    TURNED_ROWS_PER_COLUMN = 16
};

static Shape batch_of(const Tensor *matrix) {
    Shape batch = matrix->shape;
    batch.rank -= 2;
    return batch;
}

// A matrix's element, from a product whose batch axes it is broadcast to.
static const Expr *load_matrix(Tensor *matrix, const Shape *batch, const Expr *row,
                               const Expr *column) {
    int own_rank = matrix->shape.rank - 2;
    Point source = {0};
    for (int axis = 0; axis < own_rank; axis++) {
        int place = axis + batch->rank - own_rank;
        const Expr *extent = batch->dims[place];
        source.at[axis] =
            broadcast_index(matrix->shape.dims[axis], extent, expr_index(place, extent));
    }
    source.at[own_rank] = row;
    source.at[own_rank + 1] = column;
    return expr_load(matrix, source.at);
}

// Kernels pack, share and quantise the weights on the right, and run their vectors along columns.
// So tall weights on the left of a few columns are computed as the transpose of the product.
static bool is_better_turned(const Tensor *a, const Tensor *b) {
    if (!a->is_constant || b->is_constant || a->shape.rank != 2 || !type_is_float(a->type)) {
        return false;
    }
    int64_t rows = expr_typical(a->shape.dims[0]);
    return rows >= FEWEST_TURNED_ROWS &&
           rows / TURNED_ROWS_PER_COLUMN >= expr_typical(b->shape.dims[b->shape.rank - 1]);
}

static Tensor *product_of_matrices(Graph *graph, Tensor *a, Tensor *b) {
    Shape a_batch = batch_of(a);
    Shape b_batch = batch_of(b);
    Shape batch = broadcast_shapes(graph, &a_batch, &b_batch);
    const Expr *depth = graph_require_equal(graph, a->shape.dims[a_batch.rank + 1],
                                            b->shape.dims[b_batch.rank], DEPTH_SUBJECT);
    bool turns = is_better_turned(a, b);
    int rows = batch.rank + turns;
    int columns = batch.rank + !turns;
    Shape shape = batch;
    shape.rank += 2;
    shape.dims[rows] = a->shape.dims[a_batch.rank];
    shape.dims[columns] = b->shape.dims[b_batch.rank + 1];

    Point out = point_in(&shape);
    const Expr *k = expr_index(shape.rank, depth);
    const Expr *left = load_matrix(a, &batch, out.at[rows], k);
    const Expr *right = load_matrix(b, &batch, k, out.at[columns]);
    if (!turns) {
        return graph_matmul(graph, a->type, &shape, depth, left, right);
    }
    int order[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        order[axis] = axis < batch.rank ? axis : rows + columns - axis;
    }
    return view_transpose(graph_matmul(graph, a->type, &shape, depth, right, left), order);
}

Tensor *matrix_product(const Call *call, Tensor *a, Tensor *b) {
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        call_fail(call, "a scalar is not a matrix; use Mul");
    }
    bool is_row = a->shape.rank == 1;
    bool is_column = b->shape.rank == 1;
    Tensor *left = is_row ? view_unsqueeze(a, 1U << 0) : a;
    Tensor *right = is_column ? view_unsqueeze(b, 1U << 1) : b;
    Tensor *product = product_of_matrices(call->graph, left, right);
    int rank = product->shape.rank;
    uint32_t added_axes = (is_row ? 1U << (rank - 2) : 0) | (is_column ? 1U << (rank - 1) : 0);
    return view_squeeze(product, added_axes);
}

static void lower_matmul(Call *call) {
    Tensor *a = call->inputs[0];
    set_output(call, 0, matrix_product(call, a, call->inputs[1]));
}

// alpha and beta are floats even when the matrices are integers.
static const Expr *weighted(const Expr *x, double weight, bool needs_floats) {
    return scaled(needs_floats ? expr_convert(x, VALUE_DOUBLE) : x, weight);
}

// The transposes are in the loads, so that weights stay as they are until they are packed.
static Tensor *gemm_product(const Call *call) {
    Tensor *a = ranked_input(call, 0, call->opset >= 29 ? 1 : 2, call->opset >= 29 ? MAX_RANK : 2);
    Tensor *b = ranked_input(call, 1, 2, 2);
    bool is_vector = a->shape.rank == 1;
    bool flips_a = integer_attribute(call, "transA", 0) != 0 && !is_vector;
    bool flips_b = integer_attribute(call, "transB", 0) != 0;
    a = is_vector ? view_unsqueeze(a, 1U << 0) : a;

    Shape batch = batch_of(a);
    const Expr *const *sides = a->shape.dims + batch.rank;
    const Expr *depth =
        graph_require_equal(call->graph, sides[!flips_a], b->shape.dims[flips_b], DEPTH_SUBJECT);
    Shape shape = batch;
    shape.dims[shape.rank++] = sides[flips_a];
    shape.dims[shape.rank++] = b->shape.dims[!flips_b];

    Point out = point_in(&shape);
    const Expr *row = out.at[batch.rank];
    const Expr *column = out.at[batch.rank + 1];
    const Expr *k = expr_index(shape.rank, depth);
    const Expr *left = flips_a ? load_matrix(a, &batch, k, row) : load_matrix(a, &batch, row, k);
    const Expr *right = flips_b ? LOAD(b, column, k) : LOAD(b, k, column);
    Tensor *product = graph_matmul(call->graph, a->type, &shape, depth, left, right);
    return view_squeeze(product, is_vector ? 1U << 0 : 0);
}

static void lower_gemm(Call *call) {
    Tensor *product = gemm_product(call);
    double alpha = real_attribute(call, "alpha", 1);
    double beta = real_attribute(call, "beta", 1);
    bool needs_floats = !type_is_float(product->type) && (alpha != 1 || beta != 1);
    const Expr *value = weighted(load_in_place(product), alpha, needs_floats);
    if (call_input(call, 2) && beta != 0) {
        const Expr *addend = load_stretched(call, call->inputs[2], &product->shape);
        value = expr_add(value, weighted(addend, beta, needs_floats));
    }
    set_output(call, 0, value == load_in_place(product) ? product : map_like(product, value));
}

static void lower_det(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    int rows = x->shape.rank - 2;
    const Expr *side = graph_require_equal(call->graph, x->shape.dims[rows],
                                           x->shape.dims[rows + 1], "the rows and the columns");
    const Expr *zero = number_like(side, 0);
    Tensor *squares = view_slice(view_slice(x, rows, zero, side), rows + 1, zero, side);
    Tensor *determinants = graph_determinants(map_cast(squares, wide_type(x->type)));
    set_output(call, 0, map_cast(determinants, x->type));
}

// Each row reads its group's weights in place, where a Gather would copy them for every row.
static void lower_grouped_matmul(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = ranked_input(call, 0, 2, 2);
    Tensor *weights = ranked_input(call, 1, 3, 3);
    Tensor *groups = ranked_input(call, 2, 2, 2);
    Tensor *bias = ranked_input(call, 3, 2, 2);
    bool is_transposed = integer_attribute(call, "transB", 0) != 0;
    const Expr *const *dims = weights->shape.dims;
    const Expr *rows = graph_require_equal(graph, x->shape.dims[0], groups->shape.dims[0],
                                           "the rows of the input and of the indices");
    const Shape shape = SHAPE(rows, groups->shape.dims[1], dims[is_transposed ? 1 : 2]);
    Domain domain = domain_over(graph, &shape, 0);
    const Expr *k = domain_add_axis(&domain, graph_require_equal(graph, x->shape.dims[1],
                                                                 dims[is_transposed ? 2 : 1],
                                                                 "the inner dimensions"));
    const Point point = point_in(&shape);
    const Expr *zero = expr_integer(graph, 0);
    const Expr *group = expr_load(groups, point.at);
    const Expr *exists = expr_in_range(group, dims[0]);
    const Expr *n = point.at[2];
    const Expr *weight =
        expr_load_if(weights, is_transposed ? EXPRS(group, n, k) : EXPRS(group, k, n), exists);
    const Expr *value =
        domain_reduce(&domain, OP_REDUCE_SUM, expr_multiply(LOAD(x, point.at[0], k), weight));
    if (bias) {
        graph_require_equal(graph, bias->shape.dims[0], dims[0], "the groups of bias and weights");
        graph_require_equal(graph, bias->shape.dims[1], shape.dims[2],
                            "the columns of bias and weights");
        value = expr_add(value, expr_load_if(bias, EXPRS(group, n), exists));
    }
    Tensor *y = domain_compute(&domain, x->type, value);
    graph_check_indices(groups, zero, dims[0], y);
    set_output(call, 0, y);
}

static const Operator ROWS[] = {
    {"Det", 11, lower_det, "float"},
    {"Einsum", 12, lower_einsum, "Number Number*", "equation"},
    {"Gemm", 7, lower_gemm, "Number Number Number?", "alpha beta transA transB"},
    {"GroupedMatMul", 29, lower_grouped_matmul, "Float Float integer Float?", "transB",
     .limits = "It reads a group's weights again for each row, so it suits few rows."},
    {"MatMul", 1, lower_matmul, "Number Number"},
};

const OperatorFamily MATRIX_OPERATORS = {"Matrices", ROWS, COUNT_OF(ROWS)};
