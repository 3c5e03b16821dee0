#include "builder/targets/cuda/algorithms/algorithms.h"

#include <stdarg.h>
#include <stdio.h>

void cuda_lower_algorithm(const Lowering *lowering, const Node *node) {
    static LowerAlgorithm *const LOWER[ALGORITHM_COUNT] = {
        [ALGORITHM_BIT_CAST] = cuda_lower_bit_cast,
        [ALGORITHM_REGIONS] = cuda_lower_regions,
        [ALGORITHM_DETERMINANT] = cuda_lower_determinant,
        [ALGORITHM_SCAN] = cuda_lower_scan,
        [ALGORITHM_COMPACT] = cuda_lower_compact,
        [ALGORITHM_SCATTER] = cuda_lower_scatter,
        [ALGORITHM_TOP_K] = cuda_lower_top_k,
        [ALGORITHM_NMS] = cuda_lower_nms,
        [ALGORITHM_FOURIER] = cuda_lower_fourier,
        [ALGORITHM_RECURRENCE] = cuda_lower_recurrence,
    };
    LOWER[node->opaque->algorithm->kind](lowering, node);
}

void define_method(Kernel *kernel, const char *head, const char *format, ...) {
    char statement[128];
    va_list list;
    va_start(list, format);
    vsnprintf(statement, sizeof statement, format, list);
    va_end(list);
    Scope *body = open_function(kernel, head);
    emit_line(body, "%s", statement);
    close_scope(body);
}

Tensor *scratch_vector(thimble_type type, const Expr *length) {
    // An arena with nothing in it has no address on the GPU.
    length = expr_max(length, expr_integer(length->graph, 1));
    Tensor *scratch = graph_tensor(length->graph, type, &(Shape){1, {length}});
    scratch->lasts_one_round = true;
    return scratch;
}

void define_pointer(Kernel *kernel, const char *head, Tensor *tensor) {
    define_method(kernel, head, "return %s;", tensor ? kernel_tensor(kernel, tensor) : "nullptr");
}

void define_written_pointer(Kernel *kernel, const char *head, Tensor *tensor) {
    define_method(kernel, head, "return %s;",
                  tensor ? kernel_written_tensor(kernel, tensor) : "nullptr");
}
