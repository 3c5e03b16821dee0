// Generates what kernels/determinant.cu needs.
#include "base/element.h"
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    TEAM = 32,
    MOST_THREADS = 512,
    MOST_SHARED_BYTES = 32 * 1024
};

void cuda_lower_determinant(const Lowering *lowering, const Node *node) {
    const Expr *count = node->opaque->arguments.items[DETERMINANT_COUNT];
    const Expr *side = node->opaque->arguments.items[DETERMINANT_SIDE];
    const Expr *area = expr_multiply(side, side);
    thimble_type type = node->outputs[0]->type;
    int64_t size = (int64_t)type_size(type);
    bool is_shared = area->max <= MOST_SHARED_BYTES / size;
    Tensor *copies =
        is_shared ? NULL : scratch_vector(type, expr_over_all_rounds(expr_multiply(count, area)));
    int threads = TEAM;
    while (threads < MOST_THREADS && threads / 4 < side->max) {
        threads *= 2;
    }

    Kernel kernel = kernel_begin(lowering, node);
    kernel_assume_small(&kernel, area);
    kernel_define(&kernel, "TEAM", TEAM);
    kernel_define(&kernel, "TEAM_STRIDE", 1);
    kernel_define_type(&kernel, "Real", element_type_name(type));
    kernel_define_size(&kernel, "side", side);
    define_pointer(&kernel, "const Real *matrices()", plain_operand(node->opaque->inputs.items[0]));
    define_written_pointer(&kernel, "Real *determinants()", node->outputs[0]);
    define_written_pointer(&kernel, "Real *copies()", copies);
    kernel_launch(&kernel,
                  &(KernelLaunch){.family = "determinant",
                                  .description = node->opaque->name,
                                  .blocks = count,
                                  .threads = threads,
                                  .shared_bytes = is_shared ? (int)(area->max * size) : 0});
}
