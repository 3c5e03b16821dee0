#include "builder/targets/lower_plugin.h"

#include "builder/ir/opaque_call.h"
#include "format/cuda_launch.h"
#include "format/plugin_step.h"

#include <assert.h>
#include <string.h>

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

// ---- Calls on the host ----

static void add_tensor(Work *work, PlanBuilder *plan, const Tensor *tensor, WordList *words) {
    int rank = tensor ? tensor->shape.rank : 0;
    add_word(work, words, tensor ? tensor->type : 0);
    add_word(work, words, (uint32_t)rank);
    for (int axis = 0; axis < rank; axis++) {
        add_word(work, words, plan_size(plan, tensor->shape.dims[axis]));
    }
}

static thimble_plugin_range range_of(const PlanBuilder *plan, const Tensor *tensor) {
    int rank = tensor ? tensor->shape.rank : 0;
    thimble_plugin_range range = {tensor ? tensor->type : 0, {{rank}, {rank}, {rank}}};
    for (int axis = 0; axis < rank; axis++) {
        const Expr *size = tensor->shape.dims[axis];
        int64_t most = expr_over_all_rounds(size)->max;
        range.shapes.min.dims[axis] = size->min > 0 ? size->min : 0;
        range.shapes.opt.dims[axis] = plan_estimate(plan, size);
        range.shapes.max.dims[axis] = most < MAX_DIMENSION ? most : THIMBLE_UNKNOWN;
    }
    return range;
}

static thimble_plugin_setup configure(const PlanBuilder *plan, const Node *node) {
    const OpaqueCall *call = node->opaque;
    Graph *graph = node->outputs[0]->graph;
    thimble_plugin_range ranges[THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS];
    int inputs = call->inputs.count;
    for (int i = 0; i < inputs + node->output_count; i++) {
        ranges[i] = range_of(plan, i < inputs ? call->inputs.items[i] : node->outputs[i - inputs]);
    }
    thimble_plugin_setup setup = {call->instance, inputs, ranges, node->output_count,
                                  ranges + inputs};
    thimble_error fault = {0};
    thimble_status status = call->plugin->configure(call->plugin->user, &setup, &fault);
    if (status != THIMBLE_OK) {
        graph_fail(graph, status, "the plugin %s refuses it: %s", call->name,
                   plugin_message(&fault));
    }
    if (setup.scratch < 0 || setup.state_size > PLUGIN_MAX_STATE_BYTES ||
        (setup.state_size > 0 && !setup.state)) {
        graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                   "the plugin %s asked for negative scratch, or its state is NULL or over 1 GiB",
                   call->name);
    }
    return (thimble_plugin_setup){
        .scratch = setup.scratch, .state = setup.state, .state_size = setup.state_size};
}

static void add_state(Work *work, const thimble_plugin_setup *setup, WordList *words) {
    add_word(work, words, (uint32_t)setup->state_size);
    for (size_t at = 0; at < setup->state_size; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        size_t left = setup->state_size - at;
        memcpy(&word, (const char *)setup->state + at, left < sizeof word ? left : sizeof word);
        add_word(work, words, word);
    }
}

static void lower_call(PlanBuilder *plan, const Node *node, const Expr *scratch,
                       const Expr *thread_scratch) {
    const OpaqueCall *call = node->opaque;
    Graph *graph = node->outputs[0]->graph;
    Work *work = graph->work;
    const thimble_plugin_setup setup =
        call->plugin->configure ? configure(plan, node) : (thimble_plugin_setup){0};
    WordList operands = list_operands(plan, node, expr_plus(scratch, setup.scratch));
    const Expr *alignment = expr_integer(graph, THREAD_SCRATCH_ALIGNMENT);
    const Expr *per_thread = expr_multiply(expr_ceil_divide(thread_scratch, alignment), alignment);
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
    if (call->plugin->configure) {
        add_state(work, &setup, &words);
    }
    plan_plugin_call(plan, call->name, operands, words);
}

void cpu_lower_plugin(PlanBuilder *plan, const Node *node) {
    const OpaqueCall *call = node->opaque;
    if (!call->plugin->run) {
        graph_fail(node->outputs[0]->graph, THIMBLE_ERROR_UNSUPPORTED,
                   "the plugin %s has no CPU function; build with `device=cuda`", call->name);
    }
    lower_call(plan, node, call->cpu_scratch, call->cpu_thread_scratch);
}

// ---- Kernels ----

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
    if (call->kernels.count == 0 && call->plugin->enqueue) {
        lower_call(lowering->plan, node, call->cuda_scratch, expr_integer(lowering->graph, 0));
        return;
    }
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
