// Generates what kernels/scatter.cu needs.
#include "base/element.h"
#include "builder/targets/cuda/algorithms/algorithms.h"

// As in the kernel.
typedef enum ScatterPass {
    COPY,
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
    MOST_FOR_ONE_BLOCK = 2048,        // updates
    MOST_COPIED_BY_ONE_BLOCK = 32768, // bytes
    MOST_ROWS_IN_ORDER = 16,          // where there is a choice
    BLOCKS_PER_MULTIPROCESSOR = 16
};

typedef struct ScatterPlan {
    const Lowering *lowering;
    const Node *node;
    const Expr *const *arguments;
    unsigned passes;
    const Expr *owners;
    const Expr *elects;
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
    Tensor *const *inputs = plan->node->opaque->inputs.items;
    Tensor *result = plan->node->outputs[0];
    Kernel kernel = kernel_begin(plan->lowering, plan->node);
    kernel_define(&kernel, "PASSES", (int)passes);
    kernel_define(&kernel, "MOVES_ROWS", (int)arguments[SCATTER_MOVES_ROWS]->max);
    kernel_define_type(&kernel, "Element", element_type_name(result->type));
    kernel_define_type(&kernel, "Operation", merge_name((Operation)arguments[SCATTER_MERGE]->max));
    kernel_define_size(&kernel, "outer", arguments[SCATTER_OUTER]);
    kernel_define_size(&kernel, "places", arguments[SCATTER_PLACES]);
    kernel_define_size(&kernel, "count", arguments[SCATTER_COUNT]);
    kernel_define_size(&kernel, "inner", arguments[SCATTER_INNER]);
    kernel_define_size(&kernel, "blocks", blocks);
    kernel_define_size(&kernel, "owners", plan->owners);
    kernel_define_size(&kernel, "elects", plan->elects);
    kernel_assume_small(&kernel, shape_element_count(result->graph, &result->shape));
    kernel_assume_small(&kernel, shape_element_count(result->graph, &inputs[2]->shape));
    define_written_pointer(&kernel, "Element *result()", result);
    bool merges = passes != 1U << COPY;
    bool reads_data = passes & 1U << COPY && inputs[0];
    define_pointer(&kernel, "const Element *data()", reads_data ? plain_operand(inputs[0]) : NULL);
    define_pointer(&kernel, "const long long *indices()", merges ? plain_operand(inputs[1]) : NULL);
    define_pointer(&kernel, "const Element *updates()", merges ? plain_operand(inputs[2]) : NULL);
    define_written_pointer(&kernel, "int *winners()", plan->winners);
    define_written_pointer(&kernel, "int *magnitudes()", plan->magnitudes);
    define_written_pointer(&kernel, "long long *sums()", plan->sums);
    kernel_launch(&kernel, &(KernelLaunch){"scatter", description, blocks, threads});
}

static bool is_in_place(const Lowering *lowering, const Node *node) {
    Tensor *data = node->opaque->inputs.items[0];
    return data && !data->is_constant &&
           plan_buffer(lowering->plan, data) == plan_buffer(lowering->plan, node->outputs[0]);
}

static const Expr *blocks_for(const ScatterPlan *plan, const Expr *items) {
    int64_t busy = (int64_t)BLOCKS_PER_MULTIPROCESSOR * plan->lowering->device->multiprocessors;
    return expr_min(expr_ceil_divide(items, expr_integer(items->graph, THREADS)),
                    expr_integer(items->graph, busy));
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

static void choose_passes(ScatterPlan *plan, Operation merge, const Expr *updates,
                          const Expr *elements) {
    const Expr *const *arguments = plan->arguments;
    if (merge == SCATTER_REPLACE) {
        plan->passes = 1U << CLEAR | 1U << REPLACE;
        plan->elects = expr_integer(updates->graph, 1);
    } else if (merge == OP_ADD && plan->node->outputs[0]->type == THIMBLE_FLOAT32) {
        plan->passes = 1U << CLEAR | 1U << MEASURE | 1U << ACCUMULATE | 1U << FINISH_SUMS;
        // An election costs a pass, and saves scratch where the updates are few.
        plan->elects =
            expr_less(expr_times(expr_over_all_rounds(updates), 2), expr_over_all_rounds(elements));
        const Expr *slots = expr_select(plan->elects, updates, elements);
        plan->magnitudes = scratch_vector(THIMBLE_INT32, slots);
        plan->sums = scratch_vector(THIMBLE_INT64, slots);
    } else {
        plan->passes = 1U << MERGE_AT_ONCE;
    }
    if (!expr_is(plan->elects, 0)) {
        const Expr *rows = expr_multiply(arguments[SCATTER_OUTER], arguments[SCATTER_PLACES]);
        const Expr *elections = arguments[SCATTER_MOVES_ROWS]->max ? rows : elements;
        plan->passes |= 1U << ELECT;
        plan->winners = scratch_vector(THIMBLE_INT32, expr_multiply(plan->elects, elections));
    }
}

static void launch_each_pass(const ScatterPlan *plan, const Expr *updates) {
    static const char *const DESCRIPTIONS[PASS_COUNT] = {[ELECT] = "scatter, last updates",
                                                         [MEASURE] = "scatter, largest updates",
                                                         [ACCUMULATE] = "scatter, sums"};
    for (int pass = ELECT; pass < PASS_COUNT; pass++) {
        if (plan->passes >> pass & 1) {
            const Expr *items = pass == ELECT ? expr_multiply(plan->elects, updates) : updates;
            launch_passes(plan, 1U << pass, DESCRIPTIONS[pass] ? DESCRIPTIONS[pass] : "scatter",
                          blocks_for(plan, items), THREADS);
        }
    }
}

void cuda_lower_scatter(const Lowering *lowering, const Node *node) {
    Graph *graph = lowering->graph;
    const Expr *const *arguments = node->opaque->arguments.items;
    const Tensor *result = node->outputs[0];
    const Expr *none = expr_integer(graph, 0);
    const Expr *one = expr_integer(graph, 1);
    const Expr *updates = shape_element_count(graph, &node->opaque->inputs.items[2]->shape);
    const Expr *elements = shape_element_count(graph, &result->shape);
    if (elements->max == 0) {
        return;
    }
    ScatterPlan plan = {lowering, node, arguments, .owners = one, .elects = none};
    Operation merge = (Operation)arguments[SCATTER_MERGE]->max;
    bool goes_in_order = updates->max == 0 || merge == OP_MULTIPLY ||
                         arguments[SCATTER_COUNT]->max <= MOST_ROWS_IN_ORDER ||
                         (merge != SCATTER_REPLACE && result->type == THIMBLE_FLOAT64);
    if (!goes_in_order) {
        choose_passes(&plan, merge, updates, elements);
    }
    unsigned copy = is_in_place(lowering, node) ? 0 : 1U << COPY;
    const Expr *bytes = copy ? expr_times(elements, (int64_t)type_size(result->type)) : none;
    const Expr *vectors = expr_ceil_divide(bytes, expr_integer(graph, 16));
    bool takes_one_block = !goes_in_order && updates->max <= MOST_FOR_ONE_BLOCK;
    unsigned first = copy | (takes_one_block ? 0 : plan.passes & 1U << CLEAR);
    if (takes_one_block && bytes->max <= MOST_COPIED_BY_ONE_BLOCK) {
        plan.passes |= copy;
    } else if (first) {
        launch_passes(&plan, first, copy ? "scatter, copy" : "scatter, clearing",
                      blocks_for(&plan, first == copy ? vectors : expr_max(vectors, updates)),
                      THREADS);
    }
    if (takes_one_block) {
        launch_passes(&plan, plan.passes, "scatter in one block", one, LONE_BLOCK_THREADS);
    } else if (goes_in_order && updates->max > 0) {
        lower_in_order(&plan);
    } else {
        launch_each_pass(&plan, updates);
    }
}
