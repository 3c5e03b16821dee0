// A copy, with the body of kernels/map.cu.
#include "base/element.h"
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    THREADS = 256,
    ROUNDS = 4
};

void cuda_lower_bit_cast(const Lowering *lowering, const Node *node) {
    static const char *const WORDS[] = {[2] = "short", [4] = "int", [8] = "long long"};
    const Expr *count = node->opaque->arguments.items[BIT_CAST_COUNT];
    Kernel kernel = kernel_begin(lowering, node);
    kernel_assume_small(&kernel, count);
    kernel_define(&kernel, "ROUNDS", ROUNDS);
    kernel_define_type(&kernel, "Word", WORDS[type_size(node->outputs[0]->type)]);
    kernel_define_size(&kernel, "rows", count);
    const char *from = kernel_tensor(&kernel, plain_operand(node->opaque->inputs.items[0]));
    define_method(&kernel, "void compute_row(int row)",
                  "((Word *)%s)[row] = ((const Word *)%s)[row];",
                  kernel_tensor(&kernel, node->outputs[0]), from);
    const Expr *blocks =
        expr_ceil_divide(count, expr_integer(count->graph, (int64_t)THREADS * ROUNDS));
    kernel_launch(&kernel, &(KernelLaunch){"map", node->opaque->name, blocks, THREADS});
}
