// Lowers a node through a plugin's `describe` function.
#include "base/options.h"
#include "base/text.h"
#include "builder/ir/control.h"
#include "builder/ir/opaque_call.h"
#include "builder/ir/views.h"
#include "builder/onnx/call.h"
#include "format/plugin_step.h"

#include <string.h>

enum {
    MAX_BLOCK_THREADS = 1024,
    FIRST_INTERFACE_OUTPUTS = 4
};

// ---- What the plugin may ask ----

typedef struct Describer {
    thimble_plugin_node node; // first, so that its address leads back here
    Call *call;
    OpaqueCall *result;
    bool *was_asked_for;                                                        // by attribute
    thimble_type types[THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS]; // 0: the model's
    int size_outputs[THIMBLE_PLUGIN_MAX_OUTPUTS][MAX_RANK]; // plus 1; 0 if the axis has none
    thimble_status status;
    thimble_error error; // of the first request that failed
} Describer;

// The arguments of one request, as far as it has them.
typedef struct PluginRequest {
    thimble_size sizes[2];
    int64_t numbers[3];
    double real;
    const char *text;
    const thimble_plugin_kernel *kernel;

    Describer *describer;
    const void *answer;
} PluginRequest;

// A failure must not jump over the plugin's frames, which may hold memory or locks.
static const void *serve(thimble_plugin_node *node, void (*function)(void *),
                         PluginRequest request) {
    Describer *describer = (Describer *)node;
    request.describer = describer;
    if (describer->status == THIMBLE_OK) {
        describer->status =
            work_run(describer->call->graph->work, function, &request, &describer->error);
    }
    return describer->status == THIMBLE_OK ? request.answer : NULL;
}

static _Noreturn void blame_plugin(const Describer *describer, const char *mistake) {
    graph_fail(describer->call->graph, THIMBLE_ERROR_ARGUMENT, "the plugin %s %s",
               describer->result->name, mistake);
}

static const Expr *expr_of(const Describer *describer, thimble_size size) {
    if (!size) {
        blame_plugin(describer, "left a size NULL");
    }
    return (const Expr *)size;
}

static const char *copy_of(const Describer *describer, const char *text) {
    if (!text) {
        blame_plugin(describer, "left a string NULL");
    }
    return work_format(describer->call->graph->work, "%s", text);
}

static const thimble_tensor *host_copy(const Call *call, const OnnxTensor *value) {
    Work *work = call->graph->work;
    const Tensor *checked = lower_tensor(call, value);
    size_t bytes = (size_t)value->element_count * type_size(checked->type);
    void *data = WORK_NEW(work, int64_t, bytes / sizeof(int64_t) + 1);
    if (bytes > 0) {
        work_check(work, source_read(value->source, value->offset, data, bytes, work_error(work)));
    }
    thimble_tensor *copy = WORK_NEW(work, thimble_tensor, 1);
    *copy = (thimble_tensor){checked->type, {checked->shape.rank}, THIMBLE_HOST, data};
    for (int axis = 0; axis < copy->shape.rank; axis++) {
        copy->shape.dims[axis] = value->dims.items[axis];
    }
    return copy;
}

static thimble_plugin_attribute view_of(const Call *call, const OnnxAttribute *value) {
    switch (value->type) {
    case ATTRIBUTE_INTEGER:
        return (thimble_plugin_attribute){.integer_count = 1, .integers = &value->integer};
    case ATTRIBUTE_INTEGERS:
        return (thimble_plugin_attribute){.integer_count = value->integers.count,
                                          .integers = value->integers.items};
    case ATTRIBUTE_FLOAT:
        return (thimble_plugin_attribute){.real_count = 1, .reals = &value->real};
    case ATTRIBUTE_FLOATS:
        return (thimble_plugin_attribute){.real_count = value->reals.count,
                                          .reals = value->reals.items};
    case ATTRIBUTE_STRING:
        return (thimble_plugin_attribute){.string_count = 1, .strings = &value->string};
    case ATTRIBUTE_STRINGS:
        return (thimble_plugin_attribute){.string_count = value->strings.count,
                                          .strings = value->strings.items};
    case ATTRIBUTE_TENSOR:
        return (thimble_plugin_attribute){.tensor = host_copy(call, value->tensor)};
    default:
        call_refuse(call,
                    "a plugin's attribute holds numbers, strings or a tensor, and \"%s\" does not",
                    value->name);
    }
}

static void serve_attribute(void *argument) {
    PluginRequest *request = argument;
    const Call *call = request->describer->call;
    const char *name = copy_of(request->describer, request->text);
    for (int i = 0; i < call->attributes.count; i++) {
        if (strcmp(call->attributes.items[i].name, name) == 0) {
            thimble_plugin_attribute *view =
                WORK_NEW(call->graph->work, thimble_plugin_attribute, 1);
            *view = view_of(call, &call->attributes.items[i]);
            request->describer->was_asked_for[i] = true;
            request->answer = view;
        }
    }
}

static void serve_element(void *argument) {
    PluginRequest *request = argument;
    const Call *call = request->describer->call;
    int index = (int)request->numbers[0];
    const Tensor *input = index >= 0 ? call_input(call, index) : NULL;
    if (!input || value_type_of(input->type) != VALUE_INTEGER) {
        call_fail(call, "input %d must be there, and have an integer type", index);
    }
    ExprList elements = known_sizes(call, index);
    if (request->numbers[1] < 0 || request->numbers[1] >= elements.count) {
        call_fail(call, "input %d has no element %" PRId64, index, request->numbers[1]);
    }
    request->answer = elements.items[request->numbers[1]];
}

static void serve_constant(void *argument) {
    PluginRequest *request = argument;
    request->answer = expr_integer(request->describer->call->graph, request->numbers[0]);
}

static void serve_compute(void *argument) {
    static const Expr *(*const OPERATIONS[])(const Expr *, const Expr *) = {
        [THIMBLE_SIZE_ADD] = expr_add,
        [THIMBLE_SIZE_SUBTRACT] = expr_subtract,
        [THIMBLE_SIZE_MULTIPLY] = expr_multiply,
        [THIMBLE_SIZE_DIVIDE_DOWN] = expr_floor_divide,
        [THIMBLE_SIZE_DIVIDE_UP] = expr_ceil_divide,
        [THIMBLE_SIZE_MIN] = expr_min,
        [THIMBLE_SIZE_MAX] = expr_max,
        [THIMBLE_SIZE_EQUAL] = expr_equal,
        [THIMBLE_SIZE_LESS] = expr_less,
    };
    PluginRequest *request = argument;
    const Describer *describer = request->describer;
    if ((uint64_t)request->numbers[0] >= COUNT_OF(OPERATIONS)) {
        blame_plugin(describer, "asked for an unknown operation on sizes");
    }
    request->answer = OPERATIONS[request->numbers[0]](expr_of(describer, request->sizes[0]),
                                                      expr_of(describer, request->sizes[1]));
}

static void serve_equal(void *argument) {
    const PluginRequest *request = argument;
    const Describer *describer = request->describer;
    graph_require_equal(describer->call->graph, expr_of(describer, request->sizes[0]),
                        expr_of(describer, request->sizes[1]), copy_of(describer, request->text));
}

static void serve_at_most(void *argument) {
    const PluginRequest *request = argument;
    const Describer *describer = request->describer;
    graph_require_at_most(describer->call->graph, expr_of(describer, request->sizes[0]),
                          expr_of(describer, request->sizes[1]), copy_of(describer, request->text));
}

static void add_argument(const Describer *describer, const Expr *value) {
    if (describer->result->arguments.count == THIMBLE_PLUGIN_MAX_ARGUMENTS) {
        blame_plugin(describer, "passed more than THIMBLE_PLUGIN_MAX_ARGUMENTS arguments");
    }
    LIST_PUSH(value->graph->work, describer->result->arguments, value);
}

static void serve_size(void *argument) {
    const PluginRequest *request = argument;
    add_argument(request->describer, expr_of(request->describer, request->sizes[0]));
}

static void serve_real(void *argument) {
    const PluginRequest *request = argument;
    Graph *graph = request->describer->call->graph;
    add_argument(request->describer, expr_number(graph, VALUE_DOUBLE, request->real));
}

static void serve_kernel(void *argument) {
    const PluginRequest *request = argument;
    const Describer *describer = request->describer;
    const thimble_plugin_kernel *kernel = request->kernel;
    Work *work = describer->call->graph->work;
    if (!kernel || kernel->threads < 1 || kernel->threads > MAX_BLOCK_THREADS ||
        kernel->shared_bytes < 0) {
        blame_plugin(describer, "gave a kernel without 1 to 1024 threads, or with negative memory");
    }
    work_check(work, CHECK_OPTIONS(kernel, work_error(work)));
    PluginKernel copy = {copy_of(describer, kernel->source), copy_of(describer, kernel->entry),
                         expr_of(describer, kernel->blocks), kernel->threads, kernel->shared_bytes};
    LIST_PUSH(work, describer->result->kernels, copy);
}

static void serve_type(void *argument) {
    const PluginRequest *request = argument;
    Describer *describer = request->describer;
    uint64_t ports =
        (uint64_t)describer->call->input_count + (uint64_t)describer->call->output_count;
    if ((uint64_t)request->numbers[0] >= ports || !type_size((thimble_type)request->numbers[1])) {
        blame_plugin(describer, "asked for a type or a port that does not exist");
    }
    describer->types[request->numbers[0]] = (thimble_type)request->numbers[1];
}

static void serve_size_output(void *argument) {
    const PluginRequest *request = argument;
    Describer *describer = request->describer;
    const int64_t *numbers = request->numbers;
    uint64_t outputs = (uint64_t)describer->call->output_count;
    if ((uint64_t)numbers[0] >= outputs || (uint64_t)numbers[1] >= MAX_RANK ||
        (uint64_t)numbers[2] >= outputs) {
        blame_plugin(describer, "named an output or an axis that does not exist");
    }
    describer->size_outputs[numbers[0]][numbers[1]] = (int)numbers[2] + 1;
}

static const thimble_plugin_attribute *attribute(thimble_plugin_node *node, const char *name) {
    return serve(node, serve_attribute, (PluginRequest){.text = name});
}

static thimble_size element(thimble_plugin_node *node, int input, int index) {
    return serve(node, serve_element, (PluginRequest){.numbers = {input, index}});
}

static thimble_size constant(thimble_plugin_node *node, int64_t value) {
    return serve(node, serve_constant, (PluginRequest){.numbers = {value}});
}

static thimble_size compute(thimble_plugin_node *node, thimble_size_operation operation,
                            thimble_size a, thimble_size b) {
    return serve(node, serve_compute, (PluginRequest){.sizes = {a, b}, .numbers = {operation}});
}

static void require_equal(thimble_plugin_node *node, thimble_size a, thimble_size b,
                          const char *subject) {
    serve(node, serve_equal, (PluginRequest){.sizes = {a, b}, .text = subject});
}

static void require_at_most(thimble_plugin_node *node, thimble_size size, thimble_size limit,
                            const char *subject) {
    serve(node, serve_at_most, (PluginRequest){.sizes = {size, limit}, .text = subject});
}

static void pass_size(thimble_plugin_node *node, thimble_size size) {
    serve(node, serve_size, (PluginRequest){.sizes = {size}});
}

static void pass_real(thimble_plugin_node *node, double value) {
    serve(node, serve_real, (PluginRequest){.real = value});
}

static void add_kernel(thimble_plugin_node *node, const thimble_plugin_kernel *kernel) {
    serve(node, serve_kernel, (PluginRequest){.kernel = kernel});
}

static bool is_fixed(thimble_plugin_node *node, thimble_size size, int64_t *value) {
    (void)node;
    const Expr *known = (const Expr *)size;
    *value = known && known->min == known->max ? known->min : THIMBLE_UNKNOWN;
    return known && known->min == known->max;
}

static void use_type(thimble_plugin_node *node, int port, thimble_type type) {
    serve(node, serve_type, (PluginRequest){.numbers = {port, type}});
}

static void size_from_output(thimble_plugin_node *node, int output, int axis, int size_output) {
    serve(node, serve_size_output, (PluginRequest){.numbers = {output, axis, size_output}});
}

// ---- The node ----

static bool prefers_half(const Graph *graph) {
    bool prefers = graph->precision == THIMBLE_PRECISION_FP16;
    for (int i = 0; prefers && i < graph->fp32_patterns.count; i++) {
        const char *pattern = graph->fp32_patterns.items[i];
        prefers = strcmp(pattern, graph->origin) != 0 && !matches_pattern(graph->origin, pattern);
    }
    return prefers;
}

static thimble_plugin_node node_for(const Call *call) {
    Work *work = call->graph->work;
    thimble_plugin_port *inputs = WORK_NEW(work, thimble_plugin_port, (size_t)call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        if (!input) {
            continue;
        }
        inputs[i] = (thimble_plugin_port){input->type, input->shape.rank};
        for (int axis = 0; axis < input->shape.rank; axis++) {
            inputs[i].dims[axis] = (thimble_size)input->shape.dims[axis];
        }
    }
    return (thimble_plugin_node){
        .input_count = call->input_count,
        .inputs = inputs,
        .output_count = call->output_count,
        .outputs = WORK_NEW(work, thimble_plugin_port, (size_t)call->output_count),
        .attribute = attribute,
        .element = element,
        .constant = constant,
        .compute = compute,
        .require_equal = require_equal,
        .require_at_most = require_at_most,
        .pass_size = pass_size,
        .pass_real = pass_real,
        .add_kernel = add_kernel,
        .name = call->graph->origin,
        .prefers_half = prefers_half(call->graph),
        .is_fixed = is_fixed,
        .use_type = use_type,
        .size_from_output = size_from_output};
}

static void destroy_instance(void *argument) {
    const OpaqueCall *call = argument;
    if (call->instance) {
        call->plugin->destroy(call->plugin->user, call->instance);
    }
}

static void describe(Describer *describer) {
    const Call *call = describer->call;
    const thimble_plugin *plugin = describer->result->plugin;
    thimble_error fault = {0};
    if (plugin->destroy) {
        work_defer(call->graph->work, destroy_instance, describer->result);
    }
    thimble_status status = plugin->describe(plugin->user, &describer->node, &fault);
    describer->result->instance = describer->node.instance;
    if (describer->status != THIMBLE_OK) {
        work_fail(call->graph->work, describer->status, "%s", describer->error.message);
    }
    if (status != THIMBLE_OK) {
        graph_fail(call->graph, status, "the plugin %s refuses it: %s", describer->result->name,
                   plugin_message(&fault));
    }
    for (int i = 0; i < call->attributes.count && !describer->node.ignores_other_attributes; i++) {
        if (!describer->was_asked_for[i]) {
            call_refuse(call, "the plugin does not know the attribute \"%s\"",
                        call->attributes.items[i].name);
        }
    }
}

static Tensor *make_output(const Describer *describer, const thimble_plugin_port *port,
                           thimble_type written) {
    if (type_size(port->type) == 0 || port->rank < 0 || port->rank > MAX_RANK) {
        blame_plugin(describer, "left an output without a valid type or rank");
    }
    Shape shape = {port->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = checked_dim(describer->call, expr_of(describer, port->dims[axis]));
    }
    return graph_tensor(describer->call->graph, written ? written : port->type, &shape);
}

static const Expr *read_size(const Describer *describer, Tensor *size, const Expr *bound) {
    if (value_type_of(size->type) != VALUE_INTEGER || size->shape.rank != 0) {
        blame_plugin(describer, "takes a size from an output that is no integer scalar");
    }
    const Expr *zero = expr_integer(size->graph, 0);
    return graph_read_size(expr_min(expr_max(load_in_place(size), zero), bound), bound);
}

// What the model sees of the outputs: its own types, and the sizes that the run finds.
static void give_outputs(const Describer *describer, const thimble_plugin_port *ports,
                         Tensor *const *written) {
    Call *call = describer->call;
    const Expr *sizes[THIMBLE_PLUGIN_MAX_OUTPUTS] = {0};
    for (int i = 0; i < call->output_count; i++) {
        const Shape *room = &written[i]->shape;
        Shape shape = *room;
        for (int axis = 0; axis < shape.rank; axis++) {
            int k = describer->size_outputs[i][axis] - 1;
            if (k >= 0) {
                sizes[k] = sizes[k] ? sizes[k] : read_size(describer, written[k], room->dims[axis]);
                shape.dims[axis] = sizes[k];
            }
        }
        const Expr *indices[MAX_RANK];
        shape_indices(&shape, indices);
        if (!shape_equal(&shape, room)) {
            const Expr *position = flatten_indices(call->graph, indices, shape.dims, shape.rank);
            unflatten_index(position, room->dims, room->rank, indices);
        }
        bool serves = shape_equal(&shape, room) && written[i]->type == ports[i].type;
        call->outputs[i] =
            serves ? written[i]
                   : graph_map(call->graph, ports[i].type, &shape, expr_load(written[i], indices));
    }
}

static const Expr *scratch_of(const Describer *describer, thimble_size bytes) {
    if (bytes && expr_of(describer, bytes)->max < 0) {
        blame_plugin(describer, "asked for a negative amount of scratch");
    }
    return bytes ? expr_of(describer, bytes) : expr_integer(describer->call->graph, 0);
}

void lower_plugin(Call *call, const thimble_plugin *plugin) {
    Graph *graph = call->graph;
    Work *work = graph->work;
    int most_outputs =
        plugin->interface_version == 1 ? FIRST_INTERFACE_OUTPUTS : THIMBLE_PLUGIN_MAX_OUTPUTS;
    if (call->input_count > THIMBLE_PLUGIN_MAX_INPUTS || call->output_count < 1 ||
        call->output_count > most_outputs) {
        call_refuse(call, "a plugin's node has at most %d inputs, and 1 to %d outputs",
                    THIMBLE_PLUGIN_MAX_INPUTS, most_outputs);
    }
    OpaqueCall *result = WORK_NEW(work, OpaqueCall, 1);
    PluginName name = plugin_full_name(plugin);
    result->plugin = plugin;
    result->name = work_format(work, "%s", name.text);
    Describer describer = {node_for(call), call, result,
                           WORK_NEW(work, bool, (size_t)call->attributes.count)};
    const thimble_plugin_port *ports = describer.node.outputs;
    describe(&describer);
    result->cpu_scratch = scratch_of(&describer, describer.node.cpu_scratch);
    result->cpu_thread_scratch = scratch_of(&describer, describer.node.cpu_thread_scratch);
    result->cuda_scratch = scratch_of(&describer, describer.node.cuda_scratch);

    // Calibration knows tensors by their ids, which must not depend on the types that are chosen.
    int next_id = graph->tensor_count + 4 * (call->input_count + call->output_count);
    for (int i = 0; i < call->input_count; i++) {
        Tensor *input = call->inputs[i];
        if (input && describer.types[i] && describer.types[i] != input->type) {
            input = graph_map(graph, describer.types[i], &input->shape, load_in_place(input));
        }
        LIST_PUSH(work, result->inputs, input);
    }
    Tensor *written[THIMBLE_PLUGIN_MAX_OUTPUTS];
    for (int i = 0; i < call->output_count; i++) {
        written[i] = make_output(&describer, &ports[i], describer.types[call->input_count + i]);
    }
    graph_opaque_call(graph, result, written, call->output_count);
    give_outputs(&describer, ports, written);
    graph->tensor_count = graph->tensor_count > next_id ? graph->tensor_count : next_id;
}
