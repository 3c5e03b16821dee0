#include "builder/targets/cuda/source/kernel.h"

#include "builder/ir/bytes.h"
#include "builder/ir/checks.h"
#include "builder/targets/cuda/source/early_start.h"
#include "builder/targets/cuda/source/emit.h"
#include "builder/targets/cuda/source/joint.h"

#include <inttypes.h>
#include <string.h>

// Whether it would turn the last bits of a quick division into a whole step.
static bool is_rounding(const Expr *x) {
    return x->op == OP_FLOOR || x->op == OP_CEIL || x->op == OP_ROUND ||
           (x->op == OP_EQUAL && x->arguments[0]->type != VALUE_INTEGER) ||
           (x->op == OP_CONVERT && x->type == VALUE_INTEGER);
}

static bool has_quick_form(const Expr *x) {
    return x->op == OP_DIVIDE || x->op == OP_EXP || x->op == OP_SIGMOID || x->op == OP_ERF;
}

static bool has_part(const Expr *value, bool (*is_wanted)(const Expr *part)) {
    ExprList parts = {0};
    expr_collect(value, &parts);
    for (int i = 0; i < parts.count; i++) {
        if (is_wanted(parts.items[i])) {
            return true;
        }
    }
    return false;
}

static bool rounds_a_quick_form(const Expr *x) {
    return is_rounding(x) && has_part(x, has_quick_form);
}

static bool result_is_rounded(const Node *node, int output) {
    // A quantiser's step is an error that the model has accepted, unless it is the model's result.
    const Expr *value = node->values[output];
    Quantizer quantizer;
    if (node->outputs[output]->output_index < 0 && as_quantizer(value, &quantizer)) {
        value = quantizer.steps;
    }
    return has_part(value, is_rounding);
}

Lowering lowering_if(const Lowering *lowering, const Expr *condition) {
    Lowering narrower = *lowering;
    narrower.condition = lowering->condition ? expr_and(lowering->condition, condition) : condition;
    return narrower;
}

Kernel kernel_begin(const Lowering *lowering, const Node *node) {
    Kernel kernel = {.lowering = lowering,
                     .node = node,
                     .preamble = {lowering->graph->work},
                     .code = {lowering->graph->work},
                     .is_approximate = lowering->graph->precision == THIMBLE_PRECISION_FP16};
    for (int i = 0; i < node->output_count; i++) {
        kernel.is_approximate &= !result_is_rounded(node, i) && !node->outputs[i]->is_coordinate;
    }
    if (node->kind == NODE_CONV || node->kind == NODE_MATMUL) {
        kernel_also_computes(&kernel, node->left);
        kernel_also_computes(&kernel, node->right);
    }
    return kernel;
}

void kernel_also_computes(Kernel *kernel, const Expr *value) {
    kernel->is_approximate &= !has_part(value, rounds_a_quick_form);
}

const char *kernel_tensor(Kernel *kernel, Tensor *tensor) {
    int index = 0;
    while (index < kernel->tensors.count && kernel->tensors.items[index] != tensor) {
        index++;
    }
    if (index == kernel->tensors.count) {
        LIST_PUSH(kernel->code.work, kernel->tensors, tensor);
    }
    return work_format(kernel->code.work, "t%d", index);
}

static bool is_listed(const TensorList *tensors, const Tensor *tensor) {
    for (int i = 0; i < tensors->count; i++) {
        if (tensors->items[i] == tensor) {
            return true;
        }
    }
    return false;
}

const char *kernel_written_tensor(Kernel *kernel, Tensor *tensor) {
    if (!is_listed(&kernel->written, tensor)) {
        LIST_PUSH(kernel->code.work, kernel->written, tensor);
    }
    return kernel_tensor(kernel, tensor);
}

bool is_host_size(const Kernel *kernel, const Expr *x) {
    return expr_is_size(x) && !has_device_size(plan_device_sizes(kernel->lowering->plan), x);
}

const char *kernel_size(Kernel *kernel, const Expr *size) {
    int index = 0;
    while (index < kernel->sizes.count && kernel->sizes.items[index] != size) {
        index++;
    }
    if (index == kernel->sizes.count) {
        LIST_PUSH(kernel->code.work, kernel->sizes, size);
    }
    return work_format(kernel->code.work, "s%d", index);
}

const char *kernel_overflow_slot(Kernel *kernel) {
    if (!kernel->overflow_slot) {
        const Node *node = kernel->node;
        const char *name = node->origins.count ? node->origins.items[0] : node->outputs[0]->name;
        kernel->overflow_slot = check_slot(kernel->lowering->graph, CHECK_OVERFLOW, name, "");
    }
    return kernel_written_tensor(kernel, kernel->overflow_slot);
}

void kernel_define_as(Kernel *kernel, const char *type, const char *name, const char *value) {
    text_append(&kernel->code, "    DEVICE constexpr %s %s() { return %s; }\n", type, name, value);
}

void kernel_define(Kernel *kernel, const char *name, int value) {
    text_append(&kernel->code, "    enum : int { %s = %d };\n", name, value);
}

void kernel_define_type(Kernel *kernel, const char *name, const char *type) {
    text_append(&kernel->code, "    typedef %s %s;\n", type, name);
}

void kernel_define_size(Kernel *kernel, const char *name, const Expr *size) {
    kernel_assume_small(kernel, size);
    if (!is_host_size(kernel, size)) {
        Scope *body = open_function(kernel, work_format(kernel->code.work, "int %s()", name));
        emit_line(body, "return (int)%s;", emit_value(body, size));
        close_scope(body);
        return;
    }
    const char *value = expr_is_constant(size)
                            ? work_format(kernel->code.work, "%" PRId64, size->max)
                            : kernel_size(kernel, size);
    text_append(&kernel->code, "    METHOD int %s() const { return (int)%s; }\n", name, value);
}

void kernel_define_map(Kernel *kernel, const char *name, const TensorMap *map) {
    kernel_tensor(kernel, map->tensor);
    text_append(&kernel->code, "    METHOD const TensorMap *%s() const { return &m%d; }\n", name,
                kernel->maps.count);
    LIST_PUSH(kernel->code.work, kernel->maps, *map);
}

void kernel_assume_small(Kernel *kernel, const Expr *size) {
    kernel->largest_integer =
        kernel->largest_integer ? expr_max(kernel->largest_integer, size) : size;
}

const char *element_type_name(thimble_type type) {
    static const char *const names[] = {
        [THIMBLE_FLOAT32] = "float",    [THIMBLE_FLOAT64] = "double",
        [THIMBLE_FLOAT16] = "Half",     [THIMBLE_BFLOAT16] = "Bfloat16",
        [THIMBLE_INT8] = "signed char", [THIMBLE_UINT8] = "unsigned char",
        [THIMBLE_INT16] = "short",      [THIMBLE_UINT16] = "unsigned short",
        [THIMBLE_INT32] = "int",        [THIMBLE_UINT32] = "unsigned",
        [THIMBLE_INT64] = "long long",  [THIMBLE_UINT64] = "long long",
        [THIMBLE_BOOL] = "Boolean",
    };
    return names[type];
}

bool kernel_writes(const Kernel *kernel, const Tensor *tensor) {
    for (int i = 0; i < kernel->node->output_count; i++) {
        if (kernel->node->outputs[i] == tensor) {
            return true;
        }
    }
    return is_listed(&kernel->written, tensor);
}

static const char *pointer_type(const Kernel *kernel, const Tensor *tensor) {
    return work_format(kernel->code.work, "%s%s *", kernel_writes(kernel, tensor) ? "" : "const ",
                       element_type_name(tensor->stored_type));
}

static const char *size_type(const Expr *size) {
    return size->type == VALUE_INTEGER ? "long long" : "double";
}

bool kernel_can_wait_itself(const Kernel *kernel) {
    const DeviceSizes *sizes = plan_device_sizes(kernel->lowering->plan);
    for (int i = 0; i < sizes->symbol_count; i++) {
        if (is_listed(&kernel->tensors, sizes->holders[i])) {
            return false;
        }
    }
    return kernel->lowering->device->has_early_starts;
}

// The parameters, with __restrict__ on the pointers that `is_restricted` picks.
static const char *parameter_list(const Kernel *kernel, bool (*is_restricted)(const Tensor *),
                                  const char *map_type) {
    Text list = {kernel->code.work};
    for (int i = 0; i < kernel->tensors.count; i++) {
        const Tensor *tensor = kernel->tensors.items[i];
        text_append(&list, "%s%s%st%d", i ? ", " : "", pointer_type(kernel, tensor),
                    is_restricted(tensor) ? "__restrict__ " : "", i);
    }
    for (int i = 0; i < kernel->sizes.count; i++) {
        text_append(&list, ", %s s%d", size_type(kernel->sizes.items[i]), i);
    }
    for (int i = 0; i < kernel->maps.count; i++) {
        text_append(&list, ", %s m%d", map_type, i);
    }
    return text_string(&list);
}

static const char *argument_list(const Kernel *kernel) {
    Text list = {kernel->code.work};
    for (int i = 0; i < kernel->tensors.count; i++) {
        text_append(&list, "%st%d", i ? ", " : "", i);
    }
    for (int i = 0; i < kernel->sizes.count; i++) {
        text_append(&list, ", s%d", i);
    }
    for (int i = 0; i < kernel->maps.count; i++) {
        text_append(&list, ", m%d", i);
    }
    return text_string(&list);
}

static bool is_any(const Tensor *tensor) {
    (void)tensor;
    return true;
}

static void append_body_call(Text *source, const Kernel *kernel, const KernelLaunch *launch) {
    text_append(source, "    const Args args = {%s};\n", argument_list(kernel));
    if (kernel->has_idle_blocks) {
        text_append(source, "    if ((int)blockIdx.x >= args.busy_blocks()) { return; }\n");
    }
    text_append(source, "    run_%s(args, blockIdx.x, shared_memory());\n}\n", launch->family);
}

static void open_entry(Text *source, const KernelLaunch *launch, const char *parameters) {
    const char *cluster = launch->cluster_blocks > 1
                              ? work_format(source->work, "CLUSTER_OF(%d) ", launch->cluster_blocks)
                              : "";
    text_append(source, "extern \"C\" __global__ void %s__launch_bounds__(%d, %s) %s(%s) {\n",
                cluster, launch->threads,
                launch->resident_blocks > 0
                    ? work_format(source->work, "RESIDENT_BLOCKS(%d)", launch->resident_blocks)
                    : "1",
                launch->family, parameters);
}

void kernel_append_args(Text *source, const Kernel *kernel, int threads) {
    text_append(source, "struct Args {\n");
    for (int i = 0; i < kernel->tensors.count; i++) {
        text_append(source, "    %st%d;\n", pointer_type(kernel, kernel->tensors.items[i]), i);
    }
    for (int i = 0; i < kernel->sizes.count; i++) {
        text_append(source, "    %s s%d;\n", size_type(kernel->sizes.items[i]), i);
    }
    for (int i = 0; i < kernel->maps.count; i++) {
        text_append(source, "    const TensorMap &m%d;\n", i);
    }
    text_append(source, "    enum : int { THREADS = %d };\n%s};\n", threads,
                text_string(&kernel->code));
}

// Only here is it known that nothing in the launch writes an input. On a kernel's parameter,
// __restrict__ says that nothing at all does: the compiler reads it through the read-only cache,
// even ahead of the wait for the kernel that writes it. On an inner function's parameter it only
// lets reads pass that function's stores.
static void append_entry(Text *source, const Kernel *kernel, const KernelLaunch *launch) {
    if (!kernel->lowering->device->has_early_starts) {
        open_entry(source, launch, parameter_list(kernel, is_any, "MAP_PARAMETER"));
        append_body_call(source, kernel, launch);
        return;
    }
    bool body_waits = launch->waits_itself && !kernel->has_idle_blocks;
    if (!body_waits) {
        text_append(source, "DEVICE void run_after_wait(%s) {\n",
                    parameter_list(kernel, is_any, "const TensorMap &"));
        append_body_call(source, kernel, launch);
    }
    open_entry(source, launch, parameter_list(kernel, is_resident_weight, "MAP_PARAMETER"));
    append_early_work(source, kernel, launch);
    if (body_waits) {
        append_body_call(source, kernel, launch);
    } else {
        text_append(source, "    wait_for_turn();\n    run_after_wait(%s);\n}\n",
                    argument_list(kernel));
    }
}

static const char *whole_source(const Kernel *kernel, const KernelLaunch *launch) {
    Text source = {kernel->code.work};
    if (kernel->lowering->graph->half_type == THIMBLE_BFLOAT16) {
        text_append(&source, "#define OPERANDS_ARE_BFLOAT16 1\n");
    }
    text_append(&source, "#include \"ptx.cuh\"\n#include \"%s.cu\"\n", launch->family);
    text_append(&source, "%s", text_string(&kernel->preamble));
    kernel_append_args(&source, kernel, launch->threads);
    append_entry(&source, kernel, launch);
    return text_string(&source);
}

uint32_t kernel_set_add(KernelSet *set, const Node *node, const char *family, const char *source) {
    Work *work = set->by_source.work;
    uint32_t *index = table_find(&set->by_source, source, strlen(source));
    set->newest = NULL;
    if (!index || *index == UINT32_MAX) {
        index = set->newest = WORK_NEW(work, uint32_t, 1);
        *index = (uint32_t)set->jobs.count;
        table_put(&set->by_source, source, strlen(source), index);
        LIST_PUSH(work, set->jobs, ((CompileJob){family, source, node->outputs[0]->name}));
    }
    return *index;
}

static void require_small_integers(Kernel *kernel) {
    Graph *graph = kernel->lowering->graph;
    // The margin is for indices that step past the end of a loop or a tile.
    const Expr *limit = expr_integer(graph, INT32_MAX - (1 << 20));
    const Expr *largest = expr_over_all_rounds(kernel->largest_integer);
    if (largest->min > limit->min) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "on a GPU one step covers fewer than 2^31 points; use a smaller batch");
    }
    // A lone axis fits as it is, and a limit on it would show as the model's own.
    if (largest->op != OP_SYMBOL) {
        graph_require_at_most(graph, largest, limit, "the number of points in one step on a GPU");
    }
}

// Returns the blocks to launch. The host may know only their bound, and then the kernel counts
// them.
static const Expr *count_blocks(Kernel *kernel, const Expr *blocks) {
    const DeviceSizes *sizes = plan_device_sizes(kernel->lowering->plan);
    const Expr *none = expr_integer(blocks->graph, 0);
    const Expr *busy = sizes->is_taken ? expr_select(sizes->is_taken, blocks, none) : blocks;
    if (sizes->stop) {
        busy = expr_select(expr_read(sizes->stop, none, expr_plus(none, 1)), none, busy);
    }
    kernel->has_idle_blocks = !is_host_size(kernel, busy);
    if (kernel->has_idle_blocks) {
        Scope *body = open_function(kernel, "int busy_blocks()");
        emit_line(body, "return (int)%s;", emit_value(body, busy));
        close_scope(body);
    }
    return is_host_size(kernel, blocks) ? blocks : expr_over_all_rounds(blocks);
}

static _Noreturn void refuse_parameters(Graph *graph) {
    bool has_dynamic_axes = false;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Shape *shape = &graph->inputs.items[i]->shape;
        has_dynamic_axes |= !expr_is_constant(shape_element_count(graph, shape));
    }
    graph_fail(graph, has_dynamic_axes ? THIMBLE_ERROR_NEEDS_SHAPE : THIMBLE_ERROR_UNSUPPORTED,
               "its kernel needs more than %d parameters; %sbuild with `device=cpu`",
               CUDA_MAX_PARAMETERS,
               has_dynamic_axes ? "fix some dynamic axes with `shapes`, or " : "");
}

static void append_map_words(const Kernel *kernel, const TensorMap *map, WordList *words) {
    Graph *graph = kernel->lowering->graph;
    int operand = 0;
    while (kernel->tensors.items[operand] != map->tensor) {
        operand++;
    }
    const Expr *sizes[CUDA_MAP_WORDS] = {[CUDA_MAP_OPERAND] = expr_integer(graph, operand),
                                         [CUDA_MAP_OFFSET] = map->offset,
                                         [CUDA_MAP_RANK] = expr_integer(graph, map->rank),
                                         [CUDA_MAP_PIXELS] = expr_integer(graph, map->pixels),
                                         [CUDA_MAP_CORNERS] = map->corners[0][0],
                                         map->corners[0][1],
                                         map->corners[1][0],
                                         map->corners[1][1]};
    for (int axis = 0; axis < map->rank; axis++) {
        sizes[CUDA_MAP_EXTENTS + axis] = map->axes[axis].extent;
        sizes[CUDA_MAP_STRIDES + axis] = map->axes[axis].stride;
        sizes[CUDA_MAP_BOX + axis] = expr_integer(graph, map->axes[axis].box);
    }
    for (int i = 0; i < CUDA_MAP_WORDS; i++) {
        const Expr *size = sizes[i] ? sizes[i] : expr_integer(graph, 0);
        LIST_PUSH(graph->work, *words, plan_size(kernel->lowering->plan, size));
    }
}

static void add_launch(Kernel *kernel, const KernelLaunch *launch, bool is_joint) {
    const Lowering *lowering = kernel->lowering;
    Work *work = lowering->graph->work;
    const Expr *wanted = launch->blocks;
    if (lowering->condition) {
        wanted = expr_select(lowering->condition, wanted, expr_integer(lowering->graph, 0));
    }
    const Expr *blocks = count_blocks(kernel, wanted);
    if (kernel->tensors.count + kernel->sizes.count + kernel->maps.count * CUDA_MAP_WORDS >
        CUDA_MAX_PARAMETERS) {
        refuse_parameters(lowering->graph);
    }
    kernel_assume_small(kernel, wanted);
    require_small_integers(kernel);

    WordList operands = {0};
    for (int i = 0; i < kernel->tensors.count; i++) {
        uint32_t buffer = plan_buffer(lowering->plan, kernel->tensors.items[i]);
        LIST_PUSH(work, operands, buffer);
    }
    uint32_t fixed[CUDA_FIXED_WORDS] = {
        [CUDA_WORD_KERNEL] = kernel_set_add(lowering->kernels, kernel->node, launch->family,
                                            whole_source(kernel, launch)),
        [CUDA_WORD_BLOCKS] = plan_size(lowering->plan, blocks),
        [CUDA_WORD_THREADS] = (uint32_t)launch->threads |
                              early_start_flags(kernel, launch, blocks) |
                              (launch->is_persistent ? CUDA_IS_PERSISTENT : 0) |
                              (uint32_t)kernel->maps.count * CUDA_ONE_MAP,
        [CUDA_WORD_SHARED_BYTES] = (uint32_t)launch->shared_bytes};
    lowering->kernels->jobs.items[fixed[CUDA_WORD_KERNEL]].is_architecture_specific =
        launch->is_architecture_specific;
    WordList words = {0};
    for (int i = 0; i < CUDA_FIXED_WORDS; i++) {
        LIST_PUSH(work, words, fixed[i]);
    }
    for (int i = 0; i < kernel->sizes.count; i++) {
        LIST_PUSH(work, words, plan_size(lowering->plan, kernel->sizes.items[i]));
    }
    for (int i = 0; i < kernel->maps.count; i++) {
        append_map_words(kernel, &kernel->maps.items[i], &words);
    }
    (is_joint ? plan_joint_launch : plan_launch)(lowering->plan, launch->description, operands,
                                                 words);
}

void kernel_launch(Kernel *kernel, const KernelLaunch *launch) {
    KernelSet *set = kernel->lowering->kernels;
    Kernel whole = *kernel;
    KernelLaunch joint = *launch;
    bool is_joint = join_last_launch(&whole, &joint);
    if (is_joint && set->newest) { // no other step has that kernel
        *set->newest = UINT32_MAX;
        set->jobs.count--;
    }
    add_launch(&whole, &joint, is_joint);
}
