// Lowers a node through a plugin's `describe` function.
#include "base/options.h"
#include "builder/ir/opaque_call.h"
#include "builder/onnx/call.h"
#include "format/plugin_step.h"

#include <string.h>

enum {
    MAX_BLOCK_THREADS = 1024
};

void adopt_plugins(OnnxModel *model, const thimble_plugin *plugins, int count) {
    Work *work = model->reader.work;
    work_check(work, plugins_check(plugins, count, work_error(work)));
    thimble_plugin *copies = WORK_NEW(work, thimble_plugin, (size_t)count);
    for (int i = 0; i < count; i++) {
        copies[i] = plugins[i];
    }
    model->plugins = copies;
    model->plugin_count = count;
}

const thimble_plugin *find_plugin(const OnnxModel *model, Work *work, const OnnxNode *node) {
    if (model->plugin_count == 0) {
        return NULL;
    }
    return plugins_find(model->plugins, model->plugin_count, operator_name(work, node));
}

// ---- What the plugin may ask ----

typedef struct Describer {
    thimble_plugin_node node; // first, so that its address leads back here
    Call *call;
    OpaqueCall *result;
    bool *was_asked_for; // by attribute
    thimble_status status;
    thimble_error error; // of the first request that failed
} Describer;

// The arguments of one request, as far as it has them.
typedef struct PluginRequest {
    thimble_size sizes[2];
    int64_t numbers[2];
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
    default:
        call_refuse(call,
                    "a plugin's attribute holds numbers or strings, and \"%s\" does not; make it "
                    "an input",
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

// ---- The node ----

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
        .add_kernel = add_kernel};
}

static void describe(Describer *describer) {
    const Call *call = describer->call;
    const thimble_plugin *plugin = describer->result->plugin;
    thimble_error fault = {0};
    thimble_status status = plugin->describe(plugin->user, &describer->node, &fault);
    if (describer->status != THIMBLE_OK) {
        work_fail(call->graph->work, describer->status, "%s", describer->error.message);
    }
    if (status != THIMBLE_OK) {
        graph_fail(call->graph, status, "the plugin %s refuses it: %s", describer->result->name,
                   plugin_message(&fault));
    }
    for (int i = 0; i < call->attributes.count; i++) {
        if (!describer->was_asked_for[i]) {
            call_refuse(call, "the plugin does not know the attribute \"%s\"",
                        call->attributes.items[i].name);
        }
    }
}

static Tensor *make_output(const Describer *describer, const thimble_plugin_port *port) {
    if (type_size(port->type) == 0 || port->rank < 0 || port->rank > MAX_RANK) {
        blame_plugin(describer, "left an output without a valid type or rank");
    }
    Shape shape = {port->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = checked_dim(describer->call, expr_of(describer, port->dims[axis]));
    }
    return graph_tensor(describer->call->graph, port->type, &shape);
}

static const Expr *scratch_of(const Describer *describer, thimble_size bytes) {
    if (bytes && expr_of(describer, bytes)->max < 0) {
        blame_plugin(describer, "asked for a negative amount of scratch");
    }
    return bytes ? expr_of(describer, bytes) : expr_integer(describer->call->graph, 0);
}

void lower_plugin(Call *call, const thimble_plugin *plugin) {
    Work *work = call->graph->work;
    if (call->input_count > THIMBLE_PLUGIN_MAX_INPUTS || call->output_count < 1 ||
        call->output_count > THIMBLE_PLUGIN_MAX_OUTPUTS) {
        call_refuse(call, "a plugin's node has at most %d inputs, and 1 to %d outputs",
                    THIMBLE_PLUGIN_MAX_INPUTS, THIMBLE_PLUGIN_MAX_OUTPUTS);
    }
    OpaqueCall *result = WORK_NEW(work, OpaqueCall, 1);
    PluginName name = plugin_full_name(plugin);
    result->plugin = plugin;
    result->name = work_format(work, "%s", name.text);
    for (int i = 0; i < call->input_count; i++) {
        LIST_PUSH(work, result->inputs, call->inputs[i]);
    }

    Describer describer = {node_for(call), call, result,
                           WORK_NEW(work, bool, (size_t)call->attributes.count)};
    const thimble_plugin_port *outputs = describer.node.outputs;
    describe(&describer);
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i] = make_output(&describer, &outputs[i]);
    }
    result->cpu_scratch = scratch_of(&describer, describer.node.cpu_scratch);
    result->cpu_thread_scratch = scratch_of(&describer, describer.node.cpu_thread_scratch);
    result->cuda_scratch = scratch_of(&describer, describer.node.cuda_scratch);
    graph_opaque_call(call->graph, result, call->outputs, call->output_count);
}
