#include "builder/targets/cuda/algorithms/algorithms.h"

void cuda_lower_algorithm(const Lowering *lowering, const Node *node) {
    static LowerAlgorithm *const LOWER[ALGORITHM_COUNT] = {
        [ALGORITHM_SCAN] = cuda_lower_scan,
        [ALGORITHM_COMPACT] = cuda_lower_compact,
    };
    LOWER[node->plugin->algorithm->kind](lowering, node);
}

Tensor *scratch_vector(thimble_type type, const Expr *length) {
    Tensor *scratch = graph_tensor(length->graph, type, &(Shape){1, {length}});
    scratch->lasts_one_round = true;
    return scratch;
}
