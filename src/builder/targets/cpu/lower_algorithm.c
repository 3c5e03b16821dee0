// An algorithm's launch, with the scratch that its kernel needs.
#include "base/element.h"
#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/algorithms/fourier.h"
#include "builder/ir/layout.h"
#include "builder/targets/cpu/lower.h"
#include "format/fourier.h"

typedef struct AlgorithmScratch {
    const Expr *shared; // bytes; NULL means none
    const Expr *per_thread;
} AlgorithmScratch;

// A single row has one thread, so the others need none.
static AlgorithmScratch scratch_for_rows(const Expr *rows, const Expr *bytes) {
    const Expr *are_many = expr_less(expr_integer(rows->graph, 1), expr_over_all_rounds(rows));
    bytes = expr_over_all_rounds(bytes);
    return (AlgorithmScratch){expr_multiply(expr_not(are_many), bytes),
                              expr_multiply(are_many, bytes)};
}

static AlgorithmScratch top_k_scratch(const Expr *const *arguments) {
    const Expr *held = expr_plus(expr_times(arguments[TOP_K_WANTED], 2), CPU_TOP_K_SLACK);
    held = expr_min(expr_over_all_rounds(held), expr_over_all_rounds(arguments[TOP_K_LENGTH]));
    return scratch_for_rows(arguments[TOP_K_ROWS], expr_times(held, CPU_SORT_BYTES));
}

static AlgorithmScratch nms_scratch(const Expr *const *arguments) {
    const Expr *kept = expr_times(expr_plus(arguments[NMS_MOST], CPU_NMS_GROUP), CPU_NMS_BOX_BYTES);
    return scratch_for_rows(expr_multiply(arguments[NMS_BATCHES], arguments[NMS_CLASSES]),
                            expr_add(expr_times(arguments[NMS_LENGTH], CPU_SORT_BYTES), kept));
}

// Tables, and rooms for two lines, of complex doubles.
static AlgorithmScratch fourier_scratch(const Expr *const *arguments) {
    const int64_t number_bytes = 2 * sizeof(double);
    const Expr *length = arguments[FOURIER_LENGTH];
    Graph *graph = length->graph;
    const Expr *size = fourier_room(length);
    const Expr *tables = size == length ? size : expr_add(expr_times(size, 2), length);
    const Expr *limit = expr_integer(graph, LONGEST_FOURIER_OF_A_THREAD);
    const Expr *lines = expr_over_all_rounds(expr_product(graph, arguments, FOURIER_LENGTH));
    const Expr *rooms = expr_multiply(expr_less(limit, expr_over_all_rounds(length)),
                                      expr_min(lines, expr_integer(graph, LONG_FOURIER_ROOMS)));
    const Expr *own = expr_min(size, expr_times(limit, MOST_FOURIER_PADDING));
    return (AlgorithmScratch){
        expr_times(expr_add(tables, expr_times(expr_multiply(rooms, size), 2)), number_bytes),
        length->min > limit->max ? NULL : expr_times(own, 2 * number_bytes)};
}

static AlgorithmScratch recurrence_scratch(const Tensor *sums) {
    const Expr *items = expr_min(expr_over_all_rounds(sums->shape.dims[1]),
                                 expr_integer(sums->graph, CPU_RECURRENCE_ITEMS));
    return (AlgorithmScratch){
        .per_thread = expr_times(expr_multiply(items, sums->shape.dims[2]), sizeof(float))};
}

static AlgorithmScratch determinant_scratch(const Node *node) {
    const Expr *side = expr_over_all_rounds(node->opaque->arguments.items[DETERMINANT_SIDE]);
    int64_t size = (int64_t)type_size(node->outputs[0]->type);
    return (AlgorithmScratch){.per_thread = expr_times(expr_multiply(side, side), size)};
}

static AlgorithmScratch scratch_for(const Node *node) {
    switch (node->opaque->algorithm->kind) {
    case ALGORITHM_TOP_K:
        return top_k_scratch(node->opaque->arguments.items);
    case ALGORITHM_NMS:
        return nms_scratch(node->opaque->arguments.items);
    case ALGORITHM_FOURIER:
        return fourier_scratch(node->opaque->arguments.items);
    case ALGORITHM_RECURRENCE:
        return recurrence_scratch(node->opaque->inputs.items[RECURRENCE_SUMS]);
    case ALGORITHM_DETERMINANT:
        return determinant_scratch(node);
    case ALGORITHM_POOL:
        return (AlgorithmScratch){.per_thread =
                                      expr_integer(node->outputs[0]->graph, CPU_MAP_STRIP_BYTES)};
    case ALGORITHM_MATMUL:
        return (AlgorithmScratch){
            .per_thread = expr_integer(node->outputs[0]->graph, CPU_WEIGHT_BLOCK_BYTES)};
    default:
        return (AlgorithmScratch){0};
    }
}

// Each gate has panels of its own.
static Tensor *pack_recurrence(Tensor *weights) {
    Graph *graph = weights->graph;
    const Expr *const *dims = weights->shape.dims;
    const Expr *panel = expr_integer(graph, CPU_PANEL);
    const Shape shape = {5,
                         {dims[0], expr_floor_divide(dims[1], dims[2]),
                          expr_ceil_divide(dims[2], panel), dims[2], panel}};
    const Expr *at[MAX_RANK];
    shape_indices(&shape, at);
    const Expr *unit = expr_add(expr_multiply(at[2], panel), at[4]);
    const Expr *indices[] = {at[0], expr_add(expr_multiply(at[1], dims[2]), unit), at[3]};
    const Expr *value = expr_load_if(weights, indices, expr_less(unit, dims[2]));
    return pack_constant(graph, &shape, value, weight_storage_type(value));
}

static Tensor *kernel_input(const OpaqueCall *call, int index) {
    bool is_packed = call->algorithm->kind == ALGORITHM_RECURRENCE && index == RECURRENCE_WEIGHTS;
    return is_packed ? pack_recurrence(call->inputs.items[index]) : call->inputs.items[index];
}

static void encode_tensor(Encoder *encoder, Tensor *tensor) {
    CpuTensor words = {CPU_NONE};
    if (tensor) {
        words =
            (CpuTensor){encode_operand(encoder, plan_buffer(encoder->plan, plain_operand(tensor))),
                        tensor->type};
    }
    encode_words(encoder, &words, sizeof words);
}

void lower_algorithm(PlanBuilder *plan, const Node *node) {
    enum {
        CACHE_LINE = 64
    };
    const OpaqueCall *call = node->opaque;
    Graph *graph = node->outputs[0]->graph;
    const Expr *none = expr_integer(graph, 0);
    AlgorithmScratch scratch = scratch_for(node);
    const Expr *lines = expr_ceil_divide(scratch.per_thread ? scratch.per_thread : none,
                                         expr_integer(graph, CACHE_LINE));
    const Expr *per_thread = expr_times(lines, CACHE_LINE);

    Encoder encoder = encoder_begin(graph, plan, CPU_LAUNCH_ALGORITHM);
    CpuAlgorithmHeader header = {call->algorithm->kind, (uint32_t)call->inputs.count,
                                 (uint32_t)node->output_count, (uint32_t)call->arguments.count};
    header.scratch =
        encode_operand(&encoder, plan_scratch(plan, scratch.shared ? scratch.shared : none, false));
    header.thread_scratch = encode_operand(&encoder, plan_scratch(plan, per_thread, true));
    header.thread_scratch_bytes = plan_size(plan, per_thread);
    encode_words(&encoder, &header, sizeof header);
    for (int i = 0; i < call->inputs.count; i++) {
        encode_tensor(&encoder, kernel_input(call, i));
    }
    for (int i = 0; i < node->output_count; i++) {
        encode_tensor(&encoder, node->outputs[i]);
    }
    for (int i = 0; i < call->arguments.count; i++) {
        SizeId size = plan_size(plan, call->arguments.items[i]);
        encode_words(&encoder, &size, sizeof size);
    }
    encoder_finish(&encoder, call->name);
}
