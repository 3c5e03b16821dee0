// Generates what kernels/recurrence.cu needs.
#include "builder/ir/layout.h"
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    LARGEST_TEAM = 8,
    DEPTH_MULTIPLE = 4 * LARGEST_TEAM,
    LARGEST_CLUSTER = 8,
    FEWEST_TERMS = 16, // of a thread's part of a sum
    MOST_REGISTERS = 255,
    WORKING_REGISTERS = 64,   // that a thread needs beside the weights that it holds
    STREAMING_REGISTERS = 32, // and more, if it has to read others
    SHARING_ITEMS = 4         // in a large batch, that share each read of the weights
};

typedef struct RecurrenceShare {
    int items;
    int cluster;
    int team;
    int threads;
    int held;
    bool holds_all;
} RecurrenceShare;

static int gates_of(const Node *node) {
    return gate_count((RecurrentCell)node->opaque->arguments.items[RECURRENCE_CELL]->max);
}

static int units_of(const Node *node) {
    return (int)node->opaque->arguments.items[RECURRENCE_UNITS]->max;
}

static int depth_of(const Node *node) {
    return (units_of(node) + DEPTH_MULTIPLE - 1) / DEPTH_MULTIPLE * DEPTH_MULTIPLE;
}

static RecurrenceShare divide(const DeviceTraits *device, const Node *node, int items,
                              int cluster) {
    int units = (units_of(node) + cluster - 1) / cluster;
    int most_threads = device->block_registers / (2 * WORKING_REGISTERS);
    int team = LARGEST_TEAM;
    while (team > 1 && (units * team > most_threads || team * FEWEST_TERMS > depth_of(node))) {
        team /= 2;
    }
    int threads = (units * team + WARP_THREADS - 1) / WARP_THREADS * WARP_THREADS;
    // Registers are given out for four warps at a time, in eights.
    int registers = device->block_registers / ((threads + 127) / 128 * 128) / 8 * 8;
    int spare = (registers < MOST_REGISTERS ? registers : MOST_REGISTERS) - WORKING_REGISTERS;
    int quads = depth_of(node) / 4 / team;
    bool holds_all = items == 1 && quads * 4 * gates_of(node) <= spare;
    int some = items == 1 && spare > STREAMING_REGISTERS
                   ? (spare - STREAMING_REGISTERS) / (4 * gates_of(node))
                   : 0;
    return (RecurrenceShare){items, cluster, team, threads, holds_all ? quads : some, holds_all};
}

static Tensor *pack_weights(const Node *node) {
    Tensor *weights = node->opaque->inputs.items[RECURRENCE_WEIGHTS];
    Graph *graph = weights->graph;
    const Expr *units = weights->shape.dims[2];
    const Shape shape = {5,
                         {weights->shape.dims[0], expr_integer(graph, gates_of(node)),
                          expr_integer(graph, depth_of(node) / 4), units, expr_integer(graph, 4)}};
    const Expr *at[MAX_RANK];
    shape_indices(&shape, at);
    const Expr *indices[] = {at[0], expr_add(expr_multiply(at[1], units), at[3]),
                             expr_add(expr_times(at[2], 4), at[4])};
    const Expr *value = expr_load_if(weights, indices, expr_less(indices[2], units));
    return pack_constant(graph, &shape, value, weight_storage_type(value));
}

static void define_activations(Kernel *kernel, const Expr *const *activations) {
    Scope *body = open_function(kernel, "float activate(int which, float x)");
    for (int i = 0; i < 3; i++) {
        const char *value = activations[i]->max == OP_SIGMOID ? "quick_divide(1, 1 + expf(-x))"
                            : activations[i]->max == OP_TANH  ? "tanhf(x)"
                                                              : "max_or_nan(x, 0.0F)";
        emit_line(body, "if (which == %d) { return %s; }", i, value);
    }
    emit_line(body, "return x;");
    close_scope(body);
}

static void define_tensors(Kernel *kernel, const Node *node) {
    static const char *const INPUTS[RECURRENCE_INPUTS] = {
        [RECURRENCE_SUMS] = "const float *sums()",
        [RECURRENCE_BIAS] = "const float *bias()",
        [RECURRENCE_LENGTHS] = "const long long *lengths()",
        [RECURRENCE_HIDDEN] = "const float *hidden()",
        [RECURRENCE_CELL_STATE] = "const float *cell()"};
    for (int i = 0; i < RECURRENCE_INPUTS; i++) {
        Tensor *input = node->opaque->inputs.items[i];
        if (INPUTS[i]) {
            define_pointer(kernel, INPUTS[i], input ? plain_operand(input) : NULL);
        }
    }
    Tensor *weights = pack_weights(node);
    kernel_define_type(kernel, "Weight", element_type_name(weights->type));
    define_pointer(kernel, "const Weight *weights()", weights);
    define_written_pointer(kernel, "float *sequence()", node->outputs[0]);
    define_written_pointer(kernel, "float *last_hidden()", node->outputs[1]);
    define_written_pointer(kernel, "float *last_cell()", node->outputs[2]);
    const Tensor *sums = node->opaque->inputs.items[RECURRENCE_SUMS];
    kernel_assume_small(kernel, shape_element_count(sums->graph, &sums->shape));
}

// It has no blocks unless it `is_used`.
static void launch_division(const Lowering *lowering, const Node *node, RecurrenceShare division,
                            const Expr *is_used) {
    if (expr_is(is_used, 0)) {
        return;
    }
    const Expr *const *arguments = node->opaque->arguments.items;
    Kernel kernel = kernel_begin(lowering, node);
    kernel_define(&kernel, "TEAM", division.team);
    kernel_define(&kernel, "TEAM_STRIDE", 1);
    kernel_define(&kernel, "CLUSTER", division.cluster);
    kernel_define(&kernel, "ITEMS", division.items);
    kernel_define(&kernel, "HELD", division.held);
    kernel_define(&kernel, "CELL", (int)arguments[RECURRENCE_CELL]->max);
    kernel_define(&kernel, "GATES", gates_of(node));
    kernel_define(&kernel, "UNITS", units_of(node));
    kernel_define(&kernel, "DEPTH", depth_of(node));
    kernel_define(&kernel, "DIRECTIONS", (int)arguments[RECURRENCE_DIRECTIONS]->max);
    kernel_define(&kernel, "IS_REVERSED", (int)arguments[RECURRENCE_IS_REVERSED]->max);
    kernel_define_size(&kernel, "steps", arguments[RECURRENCE_STEPS]);
    kernel_define_size(&kernel, "batch", arguments[RECURRENCE_BATCH]);
    define_activations(&kernel, arguments + RECURRENCE_ACTIVATION);
    define_tensors(&kernel, node);
    const Expr *tiles = expr_ceil_divide(arguments[RECURRENCE_BATCH],
                                         expr_integer(lowering->graph, division.items));
    const Expr *blocks =
        expr_times(tiles, arguments[RECURRENCE_DIRECTIONS]->max * division.cluster);
    const KernelLaunch launch = {
        .family = "recurrence",
        .description = work_format(lowering->graph->work,
                                   "recurrence (items per block: %d, blocks per item: %d)",
                                   division.items, division.cluster),
        .blocks = expr_multiply(is_used, blocks),
        .threads = division.threads,
        .shared_bytes = 2 * division.items * depth_of(node) * (int)sizeof(float),
        .cluster_blocks = division.cluster};
    kernel_launch(&kernel, &launch);
}

void cuda_lower_recurrence(const Lowering *lowering, const Node *node) {
    const DeviceTraits *device = lowering->device;
    const Expr *const *arguments = node->opaque->arguments.items;
    RecurrenceShare alone = divide(device, node, 1, 1);
    while (device->has_clusters && !alone.holds_all && alone.cluster < LARGEST_CLUSTER) {
        alone = divide(device, node, 1, 2 * alone.cluster);
    }
    // Items share a block once they would queue for longer than that takes.
    RecurrenceShare sharing = divide(device, node, SHARING_ITEMS, 1);
    int64_t waves = alone.holds_all ? SHARING_ITEMS : 1;
    const Expr *blocks = expr_times(expr_over_all_rounds(arguments[RECURRENCE_BATCH]),
                                    arguments[RECURRENCE_DIRECTIONS]->max * alone.cluster);
    const Expr *shares =
        expr_less(expr_integer(lowering->graph, waves * device->multiprocessors), blocks);
    if (device->block_registers < 2 * WORKING_REGISTERS * sharing.threads) {
        shares = expr_integer(lowering->graph, 0);
    }
    launch_division(lowering, node, alone, expr_not(shares));
    launch_division(lowering, node, sharing, shares);
}
