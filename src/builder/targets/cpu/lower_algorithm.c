// An algorithm's launch, with the scratch that its kernel needs.
#include "builder/ir/algorithms/algorithm.h"
#include "builder/targets/cpu/lower.h"

typedef struct Scratch {
    const Expr *shared; // bytes; NULL means none
    const Expr *per_thread;
} Scratch;

static Scratch scratch_for(const Node *node) {
    switch (node->plugin->algorithm->kind) {
    default:
        return (Scratch){0};
    }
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
    const PluginCall *call = node->plugin;
    Graph *graph = node->outputs[0]->graph;
    const Expr *none = expr_integer(graph, 0);
    Scratch scratch = scratch_for(node);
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
        encode_tensor(&encoder, call->inputs.items[i]);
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
