#include "builder/targets/cuda/algorithms/algorithms.h"

void cuda_lower_algorithm(const Lowering *lowering, const Node *node) {
    static LowerAlgorithm *const LOWER[ALGORITHM_COUNT] = {
        [ALGORITHM_SCAN] = cuda_lower_scan,
        [ALGORITHM_COMPACT] = cuda_lower_compact,
        [ALGORITHM_SCATTER] = cuda_lower_scatter,
    };
    LOWER[node->plugin->algorithm->kind](lowering, node);
}

Tensor *scratch_vector(thimble_type type, const Expr *length) {
    Tensor *scratch = graph_tensor(length->graph, type, &(Shape){1, {length}});
    scratch->lasts_one_round = true;
    return scratch;
}

static void define_returning(Kernel *kernel, const char *head, const char *value) {
    Scope *body = open_function(kernel, head);
    emit_line(body, "return %s;", value);
    close_scope(body);
}

void define_pointer(Kernel *kernel, const char *head, Tensor *tensor) {
    define_returning(kernel, head, tensor ? kernel_tensor(kernel, tensor) : "nullptr");
}

void define_written_pointer(Kernel *kernel, const char *head, Tensor *tensor) {
    define_returning(kernel, head, tensor ? kernel_written_tensor(kernel, tensor) : "nullptr");
}
