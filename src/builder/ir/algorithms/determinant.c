#include "builder/ir/algorithms/determinant.h"

#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/views.h"

#include <math.h>

enum {
    LARGEST_WRITTEN_OUT = 3
};

static double determinant_steps(const Value *arguments) {
    return (double)arguments[DETERMINANT_COUNT].integer *
           pow((double)arguments[DETERMINANT_SIDE].integer, 3);
}

static double eliminate(double *a, int64_t side) {
    double determinant = 1;
    for (int64_t k = 0; k < side && determinant != 0; k++) {
        int64_t pivot = k;
        for (int64_t row = k + 1; row < side; row++) {
            pivot = fabs(a[row * side + k]) > fabs(a[pivot * side + k]) ? row : pivot;
        }
        for (int64_t column = k; column < side; column++) {
            double moved = a[pivot * side + column];
            a[pivot * side + column] = a[k * side + column];
            a[k * side + column] = moved;
        }
        determinant *= pivot == k ? a[k * side + k] : -a[k * side + k];
        for (int64_t row = k + 1; row < side; row++) {
            double ratio = a[row * side + k] / a[k * side + k];
            for (int64_t column = k + 1; column < side; column++) {
                a[row * side + column] -= ratio * a[k * side + column];
            }
        }
    }
    return determinant;
}

static void interpret_determinants(Work *work, const HostElements *inputs,
                                   const HostElements *outputs, const Value *arguments) {
    int64_t side = arguments[DETERMINANT_SIDE].integer;
    double *matrix = WORK_NEW(work, double, (size_t)(side * side));
    for (int64_t i = 0; i < arguments[DETERMINANT_COUNT].integer; i++) {
        for (int64_t at = 0; at < side * side; at++) {
            matrix[at] = value_load(inputs->type, inputs->data, i * side * side + at).real;
        }
        value_store(outputs->type, outputs->data, i, (Value){.real = eliminate(matrix, side)});
    }
}

static const Algorithm DETERMINANT = {ALGORITHM_DETERMINANT, "determinant", interpret_determinants,
                                      determinant_steps};

// Of the rows from `row` on and the columns that have a bit in `columns`, by cofactors.
static const Expr *write_out(Tensor *matrices, int row, uint32_t columns) {
    Graph *graph = matrices->graph;
    int rank = matrices->shape.rank;
    const Expr *indices[MAX_RANK];
    shape_indices(&matrices->shape, indices);
    indices[rank - 2] = expr_integer(graph, row);
    const Expr *sum = NULL;
    Operation sign = OP_ADD;
    for (uint32_t rest = columns; rest; rest &= rest - 1) {
        int column = __builtin_ctz(rest);
        uint32_t others = columns & ~(1U << column);
        indices[rank - 1] = expr_integer(graph, column);
        const Expr *term = expr_load(matrices, indices);
        term = others ? expr_multiply(term, write_out(matrices, row + 1, others)) : term;
        sum = sum ? expr_binary(sign, sum, term) : term;
        sign = sign == OP_ADD ? OP_SUBTRACT : OP_ADD;
    }
    return sum ? sum : expr_number(graph, value_type_of(matrices->type), 1);
}

Tensor *graph_determinants(Tensor *matrices) {
    Graph *graph = matrices->graph;
    Shape batch = matrices->shape;
    batch.rank -= 2;
    const Expr *side = matrices->shape.dims[batch.rank];
    if (expr_is_constant(side) && side->max <= LARGEST_WRITTEN_OUT) {
        uint32_t columns = (1U << side->max) - 1;
        return graph_map(graph, matrices->type, &batch, write_out(matrices, 0, columns));
    }
    AlgorithmCall call = {
        &DETERMINANT,
        1,
        {matrices},
        1,
        {graph_tensor(graph, matrices->type, &batch)},
        DETERMINANT_ARGUMENTS,
        {[DETERMINANT_COUNT] = shape_element_count(graph, &batch), [DETERMINANT_SIDE] = side}};
    graph_algorithm(&call);
    return call.outputs[0];
}
