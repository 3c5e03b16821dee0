#include "builder/targets/lower_plugin.h"

#include "builder/ir/opaque_call.h"
#include "format/cuda_launch.h"
#include "format/plugin_step.h"

#include <assert.h>

enum {
    THREAD_SCRATCH_ALIGNMENT = 64
};

static_assert(THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS + 1 +
                      THIMBLE_PLUGIN_MAX_ARGUMENTS <=
                  CUDA_MAX_PARAMETERS,
              "a plugin's kernel can always be launched");

static void add_word(Work *work, WordList *list, uint32_t word) {
    LIST_PUSH(work, *list, word);
}

// The inputs, the outputs and the shared scratch.
static WordList list_operands(PlanBuilder *plan, const Node *node, const Expr *scratch_bytes) {
    Graph *graph = scratch_bytes->graph;
    const TensorList *inputs = &node->opaque->inputs;
    WordList operands = {0};
    for (int i = 0; i < inputs->count; i++) {
        Tensor *input = inputs->items[i];
        uint32_t buffer = input ? plan_buffer(plan, plain_operand(input))
                                : plan_scratch(plan, expr_integer(graph, 0), false);
        add_word(graph->work, &operands, buffer);
    }
    for (int i = 0; i < node->output_count; i++) {
        add_word(graph->work, &operands, plan_buffer(plan, node->outputs[i]));
    }
    add_word(graph->work, &operands, plan_scratch(plan, scratch_bytes, false));
    return operands;
}

static void add_arguments(Work *work, PlanBuilder *plan, const OpaqueCall *call, WordList *words) {
    for (int i = 0; i < call->arguments.count; i++) {
        add_word(work, words, plan_size(plan, call->arguments.items[i]));
    }
}

// ---- CPU ----

static void add_tensor(Work *work, PlanBuilder *plan, const Tensor *tensor, WordList *words) {
    int rank = tensor ? tensor->shape.rank : 0;
    add_word(work, words, tensor ? tensor->type : 0);
    add_word(work, words, (uint32_t)rank);
    for (int axis = 0; axis < rank; axis++) {
        add_word(work, words, plan_size(plan, tensor->shape.dims[axis]));
    }
}

void cpu_lower_plugin(PlanBuilder *plan, const Node *node) {
    const OpaqueCall *call = node->opaque;
    Graph *graph = node->outputs[0]->graph;
    Work *work = graph->work;
    if (!call->plugin->run) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "the plugin %s has no CPU function; build with `device=cuda`", call->name);
    }
    WordList operands = list_operands(plan, node, call->cpu_scratch);
    const Expr *alignment = expr_integer(graph, THREAD_SCRATCH_ALIGNMENT);
    const Expr *per_thread =
        expr_multiply(expr_ceil_divide(call->cpu_thread_scratch, alignment), alignment);
    add_word(work, &operands, plan_scratch(plan, per_thread, true));

    const uint32_t fixed[PLUGIN_FIXED_WORDS] = {
        [PLUGIN_WORD_VERSION] = (uint32_t)call->plugin->version,
        [PLUGIN_WORD_INPUTS] = (uint32_t)call->inputs.count,
        [PLUGIN_WORD_OUTPUTS] = (uint32_t)node->output_count,
        [PLUGIN_WORD_ARGUMENTS] = (uint32_t)call->arguments.count};
    WordList words = {0};
    for (int i = 0; i < PLUGIN_FIXED_WORDS; i++) {
        add_word(work, &words, fixed[i]);
    }
    add_arguments(work, plan, call, &words);
    for (int i = 0; i < call->inputs.count; i++) {
        add_tensor(work, plan, call->inputs.items[i], &words);
    }
    for (int i = 0; i < node->output_count; i++) {
        add_tensor(work, plan, node->outputs[i], &words);
    }
    plan_plugin_call(plan, call->name, operands, words);
}

// ---- CUDA ----

// The driver trusts a launch to have the kernel's parameters, so the compiler is made to check.
static const char *with_signature_check(Work *work, const PluginKernel *kernel, int pointer_count,
                                        const ExprList *arguments) {
    Text types = {work};
    Text parameters = {work};
    Text wanted = {work};
    for (int i = 0; i < pointer_count; i++) {
        text_append(&types, "%stypename T%d", i ? ", " : "", i);
        text_append(&parameters, "%sT%d *", i ? ", " : "", i);
    }
    for (int i = 0; i < arguments->count; i++) {
        text_append(&wanted, ", %s",
                    arguments->items[i]->type == VALUE_INTEGER ? "long long" : "double");
    }
    return work_format(
        work,
        "%s\n"
        "template <typename> struct ThimbleFits { static const bool VALUE = false; };\n"
        "template <%s> struct ThimbleFits<void(%s%s)> { static const bool VALUE = true; };\n"
        "static_assert(ThimbleFits<decltype(%s)>::VALUE, \"%s must take %d pointers%s\");\n",
        kernel->source, text_string(&types), text_string(&parameters), text_string(&wanted),
        kernel->entry, kernel->entry, pointer_count, text_string(&wanted));
}

void cuda_lower_plugin(const Lowering *lowering, const Node *node) {
    const OpaqueCall *call = node->opaque;
    Work *work = lowering->graph->work;
    if (call->kernels.count == 0) {
        graph_fail(lowering->graph, THIMBLE_ERROR_UNSUPPORTED,
                   "the plugin %s has no CUDA kernel; build with `device=cpu`", call->name);
    }
    WordList operands = list_operands(lowering->plan, node, call->cuda_scratch);
    for (int i = 0; i < call->kernels.count; i++) {
        const PluginKernel *kernel = &call->kernels.items[i];
        const char *source = with_signature_check(work, kernel, operands.count, &call->arguments);
        const uint32_t fixed[CUDA_FIXED_WORDS] = {
            [CUDA_WORD_KERNEL] = kernel_set_add(lowering->kernels, node, kernel->entry, source),
            [CUDA_WORD_BLOCKS] = plan_size(lowering->plan, kernel->blocks),
            [CUDA_WORD_THREADS] = (uint32_t)kernel->threads,
            [CUDA_WORD_SHARED_BYTES] = (uint32_t)kernel->shared_bytes};
        WordList words = {0};
        for (int k = 0; k < CUDA_FIXED_WORDS; k++) {
            add_word(work, &words, fixed[k]);
        }
        add_arguments(work, lowering->plan, call, &words);
        plan_launch(lowering->plan, work_format(work, "%s %s", call->name, kernel->entry), operands,
                    words);
    }
}
