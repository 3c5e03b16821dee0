// Matrix products.
#include "builder/onnx/ops/shared.h"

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

static Tensor *product_of_matrices(Graph *graph, thimble_type type, Tensor *a, Tensor *b) {
    Shape a_batch = batch_of(a);
    Shape b_batch = batch_of(b);
    Shape batch = broadcast_shapes(graph, &a_batch, &b_batch);
    const Expr *depth =
        graph_require_equal(graph, a->shape.dims[a_batch.rank + 1], b->shape.dims[b_batch.rank],
                            "the columns of the first matrix and the rows of the second");
    Shape shape = batch;
    shape.dims[shape.rank++] = a->shape.dims[a_batch.rank];
    shape.dims[shape.rank++] = b->shape.dims[b_batch.rank + 1];

    Point out = point_in(&shape);
    const Expr *k = expr_index(shape.rank, depth);
    const Expr *left = load_matrix(a, &batch, out.at[batch.rank], k);
    const Expr *right = load_matrix(b, &batch, k, out.at[batch.rank + 1]);
    return graph_matmul(graph, type, &shape, depth, left, right);
}

Tensor *matrix_product(const Call *call, thimble_type type, Tensor *a, Tensor *b) {
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        call_fail(call, "a scalar is not a matrix; use Mul");
    }
    bool is_row = a->shape.rank == 1;
    bool is_column = b->shape.rank == 1;
    Tensor *left = is_row ? view_unsqueeze(a, 1U << 0) : a;
    Tensor *right = is_column ? view_unsqueeze(b, 1U << 1) : b;
    Tensor *product = product_of_matrices(call->graph, type, left, right);
    int rank = product->shape.rank;
    uint32_t added_axes = (is_row ? 1U << (rank - 2) : 0) | (is_column ? 1U << (rank - 1) : 0);
    return view_squeeze(product, added_axes);
}

static void lower_matmul(Call *call) {
    Tensor *a = call->inputs[0];
    set_output(call, 0, matrix_product(call, a->type, a, call->inputs[1]));
}

// alpha and beta are floats even when the matrices are integers.
static const Expr *weighted(const Expr *x, double weight, bool needs_floats) {
    return scaled(needs_floats ? expr_convert(x, VALUE_DOUBLE) : x, weight);
}

static void lower_gemm(Call *call) {
    Graph *graph = call->graph;
    Tensor *a = ranked_input(call, 0, 2, 2);
    Tensor *b = ranked_input(call, 1, 2, 2);
    int a_rows = flag_attribute(call, "transA", false) ? 1 : 0;
    int b_rows = flag_attribute(call, "transB", false) ? 1 : 0;
    Shape shape = SHAPE(a->shape.dims[a_rows], b->shape.dims[1 - b_rows]);
    const Expr *depth =
        graph_require_equal(graph, a->shape.dims[1 - a_rows], b->shape.dims[b_rows],
                            "the columns of the first matrix and the rows of the second");
    Point out = point_in(&shape);
    const Expr *k = expr_index(2, depth);
    const Expr *left = a_rows ? LOAD(a, k, out.at[0]) : LOAD(a, out.at[0], k);
    const Expr *right = b_rows ? LOAD(b, out.at[1], k) : LOAD(b, k, out.at[1]);
    Tensor *product = graph_matmul(graph, a->type, &shape, depth, left, right);

    double alpha = real_attribute(call, "alpha", 1);
    double beta = real_attribute(call, "beta", 1);
    bool needs_floats = !type_is_float(a->type) && (alpha != 1 || beta != 1);
    const Expr *value = weighted(load_in_place(product), alpha, needs_floats);
    if (call_input(call, 2) && beta != 0) {
        const Expr *addend = load_stretched(call, call->inputs[2], &shape);
        value = expr_add(value, weighted(addend, beta, needs_floats));
    }
    set_output(call, 0, value == load_in_place(product) ? product : map_like(product, value));
}

static const Operator ROWS[] = {
    {"Gemm", 7, lower_gemm, "Number Number Number?", "alpha beta transA transB"},
    {"MatMul", 1, lower_matmul, "Number Number"},
};

const OperatorFamily MATRIX_OPERATORS = {"Matrices", ROWS, COUNT_OF(ROWS)};
