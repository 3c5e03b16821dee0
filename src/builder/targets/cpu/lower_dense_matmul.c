// Matmuls that the kernels for packed floats lack the type for, or would mostly run empty on.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/sum_type.h"
#include "builder/ir/views.h"
#include "builder/targets/cpu/dense.h"

enum {
    LONGEST_TINY_SIDE = 16,
    FEWEST_PRODUCTS = 512 // a map does fewer in one launch
};

static const Algorithm MATMUL = {ALGORITHM_MATMUL, "dense matmul"};

static bool suits_kernel(const PlanBuilder *plan, const Node *node) {
    int rows = node->axis_count - 3;
    if (has_windows(node) ||
        plan_estimate(plan, node_extent_product(node, ~0U)) < FEWEST_PRODUCTS) {
        return false;
    }
    if (node->left->type != VALUE_FLOAT) {
        return true;
    }
    bool is_tiny = true;
    for (int axis = rows; axis < node->axis_count; axis++) {
        is_tiny &= node->extents[axis]->max <= LONGEST_TINY_SIDE;
    }
    bool has_many_weights = node->right->axes & ((1U << rows) - 1);
    return has_many_weights && (is_tiny || expr_is(node->extents[rows + 1], 1));
}

static bool is_row_major(const Tensor *tensor, const Expr *const *at, const Shape *shape,
                         const Expr *const *indices) {
    return tensor_offset(tensor, at) ==
           flatten_indices(tensor->graph, indices, shape->dims, shape->rank);
}

// Its rows and columns are those two axes of the node. `step` is from one matrix to the next.
static Tensor *dense_operand(PlanBuilder *plan, const Node *node, const Expr *operand, int down,
                             int across, const Expr **step) {
    thimble_type type = product_sum_type(node);
    int batch_rank = node->axis_count - 3;
    bool is_batched = operand->axes & ((1U << batch_rank) - 1);
    Shape shape = {is_batched ? batch_rank + 2 : 2};
    const Expr *indices[MAX_RANK];
    const Expr *from_dense[MAX_AXES] = {0};
    for (int place = 0; place < shape.rank; place++) {
        int axis = place < shape.rank - 2 ? place : place == shape.rank - 2 ? down : across;
        shape.dims[place] = node->extents[axis];
        indices[place] = node_index(node, axis);
        from_dense[axis] = expr_index(place, shape.dims[place]);
    }
    *step = is_batched ? node_extent_product(node, 1U << down | 1U << across)
                       : expr_integer(operand->graph, 0);

    const Expr *value = expr_substitute(operand, from_dense, MAX_AXES);
    if (value_is_constant(value) && shape_is_fixed(&shape)) {
        return pack_constant(operand->graph, &shape, expr_cast(value, type), type);
    }
    bool is_dense = operand->op == OP_LOAD && expr_is(operand->arguments[0], 1) &&
                    !operand->tensor->is_constant && operand->tensor->stored_type == type &&
                    is_row_major(operand->tensor, operand->arguments + 1, &shape, indices);
    return is_dense ? operand->tensor : dense_copy(plan, type, &shape, value);
}

bool try_lower_dense_matmul(PlanBuilder *plan, const Node *node) {
    if (!suits_kernel(plan, node)) {
        return false;
    }
    Tensor *output = node->outputs[0];
    Graph *graph = output->graph;
    int rows = node->axis_count - 3;
    int columns = rows + 1;
    int depth = rows + 2;
    thimble_type type = product_sum_type(node);
    const Expr *sum = expr_accumulator(graph, node->left->type);
    const Expr *indices[MAX_RANK];
    shape_indices(&output->shape, indices);
    bool is_final = node->values[0] == expr_cast(sum, type) && output->stored_type == type &&
                    is_row_major(output, indices, &output->shape, indices);

    AlgorithmCall call = {.algorithm = &MATMUL,
                          .input_count = 2,
                          .argument_count = MATMUL_ARGUMENTS,
                          .arguments = {[MATMUL_BATCH] = expr_product(graph, node->extents, rows),
                                        [MATMUL_ROWS] = node->extents[rows],
                                        [MATMUL_COLUMNS] = node->extents[columns],
                                        [MATMUL_DEPTH] = node->extents[depth]}};
    call.inputs[0] =
        dense_operand(plan, node, node->left, rows, depth, &call.arguments[MATMUL_LEFT_STEP]);
    call.inputs[1] =
        dense_operand(plan, node, node->right, depth, columns, &call.arguments[MATMUL_RIGHT_STEP]);
    call.outputs[0] = is_final ? output : dense_scratch(type, &output->shape, graph);
    launch_dense(plan, &call);
    if (!is_final) {
        finish_dense(plan, node, sum, call.outputs[0]);
    }
    return true;
}
