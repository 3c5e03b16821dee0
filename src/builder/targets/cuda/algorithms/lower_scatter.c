// Generates what kernels/scatter.cu needs.
#include "builder/ir/views.h"
#include "builder/targets/cuda/algorithms/algorithms.h"
#include "builder/targets/cuda/lower.h"

// As in the kernel.
typedef enum ScatterPass {
    CLEAR,
    ELECT,
    REPLACE,
    MEASURE,
    ACCUMULATE,
    FINISH_SUMS,
    MERGE_AT_ONCE,
    IN_ORDER,
    PASS_COUNT
} ScatterPass;

enum {
    THREADS = 256,
    LONE_BLOCK_THREADS = 512,
    MOST_FOR_ONE_BLOCK = 2048, // updates
    MOST_ROWS_IN_ORDER = 16,   // where there is a choice
    BLOCKS_PER_MULTIPROCESSOR = 16
};

typedef struct ScatterPlan {
    const Lowering *lowering;
    const Node *node;
    const Expr *const *arguments;
    unsigned passes;
    const Expr *owners;
    Tensor *winners;
    Tensor *magnitudes;
    Tensor *sums;
} ScatterPlan;

static const char *merge_name(Operation merge) {
    static const char *const NAMES[OPERATION_COUNT] = {[SCATTER_REPLACE] = "Replace",
                                                       [OP_ADD] = "Sum",
                                                       [OP_MULTIPLY] = "Product",
                                                       [OP_MIN] = "Least",
                                                       [OP_MAX] = "Greatest"};
    return NAMES[merge];
}

static void launch_passes(const ScatterPlan *plan, unsigned passes, const char *description,
                          const Expr *blocks, int threads) {
    const Expr *const *arguments = plan->arguments;
    Tensor *const *inputs = plan->node->plugin->inputs.items;
    Tensor *result = plan->node->outputs[0];
    Kernel kernel = kernel_begin(plan->lowering, plan->node);
    kernel_define(&kernel, "PASSES", (int)passes);
    kernel_define(&kernel, "MOVES_ROWS", (int)arguments[SCATTER_MOVES_ROWS]->max);
    kernel_define(&kernel, "HAS_WINNERS", plan->winners != NULL);
    kernel_define_type(&kernel, "Element", element_type_name(result->type));
    kernel_define_type(&kernel, "Operation", merge_name((Operation)arguments[SCATTER_MERGE]->max));
    kernel_define_size(&kernel, "outer", arguments[SCATTER_OUTER]);
    kernel_define_size(&kernel, "places", arguments[SCATTER_PLACES]);
    kernel_define_size(&kernel, "count", arguments[SCATTER_COUNT]);
    kernel_define_size(&kernel, "inner", arguments[SCATTER_INNER]);
    kernel_define_size(&kernel, "blocks", blocks);
    kernel_define_size(&kernel, "owners", plan->owners);
    kernel_assume_small(&kernel, shape_element_count(result->graph, &result->shape));
    kernel_assume_small(&kernel, shape_element_count(result->graph, &inputs[2]->shape));
    define_written_pointer(&kernel, "Element *result()", result);
    define_pointer(&kernel, "const long long *indices()", plain_operand(inputs[1]));
    define_pointer(&kernel, "const Element *updates()", plain_operand(inputs[2]));
    define_written_pointer(&kernel, "int *winners()", plan->winners);
    define_written_pointer(&kernel, "int *magnitudes()", plan->magnitudes);
    define_written_pointer(&kernel, "long long *sums()", plan->sums);
    kernel_launch(&kernel, &(KernelLaunch){"scatter", description, blocks, threads});
}

static void lower_copy(const Lowering *lowering, const Node *node) {
    Tensor *data = node->plugin->inputs.items[0];
    if (data && !data->is_constant &&
        plan_buffer(lowering->plan, data) == plan_buffer(lowering->plan, node->outputs[0])) {
        return;
    }
    Node copy = *node;
    copy.kind = NODE_MAP;
    copy.plugin = NULL;
    copy.values[0] = data ? load_in_place(plain_operand(data)) : node->values[0];
    cuda_lower_map(lowering, &copy, data ? "copy" : "zeros");
}

static void lower_in_order(ScatterPlan *plan) {
    Graph *graph = plan->lowering->graph;
    const Expr *const *arguments = plan->arguments;
    const Expr *lines = expr_multiply(arguments[SCATTER_OUTER], arguments[SCATTER_INNER]);
    // As many owners as there is work and room for.
    const Expr *busy = expr_integer(graph, 4LL * THREADS * plan->lowering->device->multiprocessors);
    const Expr *wanted = expr_min(expr_floor_divide(busy, expr_over_all_rounds(lines)),
                                  expr_over_all_rounds(arguments[SCATTER_COUNT]));
    for (int64_t owners = 4; owners <= 1024; owners *= 4) {
        const Expr *more = expr_integer(graph, owners);
        plan->owners = expr_select(expr_less(wanted, more), plan->owners, more);
    }
    const Expr *threads = expr_multiply(lines, plan->owners);
    launch_passes(plan, 1U << IN_ORDER, "scatter in order",
                  expr_ceil_divide(threads, expr_integer(graph, THREADS)), THREADS);
}

static void choose_passes(ScatterPlan *plan, Operation merge, const Expr *updates) {
    const Expr *const *arguments = plan->arguments;
    const Expr *rows = expr_multiply(arguments[SCATTER_OUTER], arguments[SCATTER_PLACES]);
    const Expr *elements = expr_multiply(rows, arguments[SCATTER_INNER]);
    bool sums_floats = merge == OP_ADD && plan->node->outputs[0]->type == THIMBLE_FLOAT32;
    // An election costs a pass, and saves scratch where the updates are few.
    bool elects = merge == SCATTER_REPLACE ||
                  (sums_floats && 2 * expr_typical(expr_over_all_rounds(updates)) <
                                      expr_typical(expr_over_all_rounds(elements)));
    plan->passes = merge == SCATTER_REPLACE ? 1U << CLEAR | 1U << REPLACE : 1U << MERGE_AT_ONCE;
    if (sums_floats) {
        plan->passes = 1U << CLEAR | 1U << MEASURE | 1U << ACCUMULATE | 1U << FINISH_SUMS;
        plan->magnitudes = scratch_vector(THIMBLE_INT32, elects ? updates : elements);
        plan->sums = scratch_vector(THIMBLE_INT64, elects ? updates : elements);
    }
    if (elects) {
        plan->passes |= 1U << ELECT;
        plan->winners =
            scratch_vector(THIMBLE_INT32, arguments[SCATTER_MOVES_ROWS]->max ? rows : elements);
    }
}

void cuda_lower_scatter(const Lowering *lowering, const Node *node) {
    static const char *const DESCRIPTIONS[PASS_COUNT] = {"scatter, clearing",
                                                         "scatter, last updates",
                                                         "scatter",
                                                         "scatter, largest updates",
                                                         "scatter, sums",
                                                         "scatter",
                                                         "scatter"};
    Graph *graph = lowering->graph;
    const Expr *const *arguments = node->plugin->arguments.items;
    const Expr *one = expr_integer(graph, 1);
    ScatterPlan plan = {lowering, node, arguments, .owners = one};
    Operation merge = (Operation)arguments[SCATTER_MERGE]->max;
    const Expr *updates = shape_element_count(graph, &node->plugin->inputs.items[2]->shape);
    if (shape_element_count(graph, &node->outputs[0]->shape)->max == 0) {
        return;
    }
    lower_copy(lowering, node);
    if (updates->max == 0) {
        return;
    }
    if (merge == OP_MULTIPLY || arguments[SCATTER_COUNT]->max <= MOST_ROWS_IN_ORDER ||
        (merge != SCATTER_REPLACE && node->outputs[0]->type == THIMBLE_FLOAT64)) {
        lower_in_order(&plan);
        return;
    }
    choose_passes(&plan, merge, updates);
    if (updates->max <= MOST_FOR_ONE_BLOCK) {
        launch_passes(&plan, plan.passes, "scatter in one block", one, LONE_BLOCK_THREADS);
        return;
    }
    int64_t busy = (int64_t)BLOCKS_PER_MULTIPROCESSOR * lowering->device->multiprocessors;
    const Expr *blocks = expr_min(expr_ceil_divide(updates, expr_integer(graph, THREADS)),
                                  expr_integer(graph, busy));
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        if (plan.passes >> pass & 1) {
            launch_passes(&plan, 1U << pass, DESCRIPTIONS[pass], blocks, THREADS);
        }
    }
}
