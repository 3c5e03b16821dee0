// Walks a model's graphs, giving each node to its operator's function and inlining function calls.
#include "builder/ir/bit_fields.h"
#include "builder/ir/folding.h"
#include "builder/onnx/call.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/values/choice.h"

#include <string.h>

struct ModelLowering {
    const OnnxModel *model;
    Graph *graph;
    Table literals; // by OnnxTensor, so that a body that is inlined twice shares its weights
    int node_count;
};

// What a name means. An initializer becomes a tensor only when it is used.
typedef struct BoundName {
    Tensor *tensor;
    const OnnxTensor *initializer;
} BoundName;

// The names of one graph, or of one call of a function.
typedef struct NameScope {
    ModelLowering *lowering;
    const struct NameScope *outer; // NULL in a function, which sees only its arguments
    Table bindings;
    int depth;
    int64_t opset;
    const char *prefix;         // of its nodes' names
    const OnnxFunction *callee; // the function that it is in, if any
    AttributeList arguments;    // the attributes of that function's call
} NameScope;

static void bind(NameScope *scope, const char *name, BoundName value) {
    BoundName *binding = WORK_NEW(scope->bindings.work, BoundName, 1);
    *binding = value;
    table_put(&scope->bindings, name, strlen(name), binding);
}

Tensor *lower_initializer(ModelLowering *lowering, const OnnxTensor *tensor) {
    Graph *graph = lowering->graph;
    uintptr_t key = (uintptr_t)tensor;
    Tensor *literal = table_find(&lowering->literals, &key, sizeof key);
    if (literal) {
        return literal;
    }
    thimble_type nibble_type = onnx_nibble_type(tensor->type);
    if (!onnx_type_is_supported(tensor->type) && !nibble_type) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "tensor \"%s\" has the type %s, which is not supported", tensor->name,
                   onnx_type_name(tensor->type));
    }
    bool fits = tensor->dims.count <= MAX_RANK;
    for (int axis = 0; axis < tensor->dims.count; axis++) {
        fits &= tensor->dims.items[axis] <= MAX_DIMENSION;
    }
    if (!fits) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "tensor \"%s\" is beyond the limits of rank %d and of %d for a dimension",
                   tensor->name, MAX_RANK, MAX_DIMENSION);
    }
    Shape shape = shape_from_dims(graph, tensor->dims.items, tensor->dims.count);
    const char *name = tensor->name[0] || !graph->origin ? tensor->name : graph->origin;
    if (nibble_type) {
        Shape pairs = {1, {expr_integer(graph, (tensor->element_count + 1) / 2)}};
        literal = graph_literal(graph, name, THIMBLE_UINT8, &pairs, tensor->source, tensor->offset);
        literal = unpack_bit_fields(literal, &shape, 4, nibble_type);
    } else {
        literal = graph_literal(graph, name, (thimble_type)tensor->type, &shape, tensor->source,
                                tensor->offset);
    }
    table_put(&lowering->literals, &key, sizeof key, literal);
    return literal;
}

bool model_has_operator(const Call *call, const char *op_type) {
    const OnnxNodeList *nodes = &call->scope->lowering->model->graph.nodes;
    for (int i = 0; i < nodes->count; i++) {
        if (strcmp(nodes->items[i]->op_type, op_type) == 0) {
            return true;
        }
    }
    return false;
}

Tensor *lower_tensor(const Call *call, const OnnxTensor *tensor) {
    return lower_initializer(call->scope->lowering, tensor);
}

// Returns NULL for an optional argument that a function's caller left out.
static Tensor *look_up(const NameScope *scope, const char *name) {
    ModelLowering *lowering = scope->lowering;
    for (const NameScope *around = scope; around; around = around->outer) {
        const BoundName *binding = table_find(&around->bindings, name, strlen(name));
        if (binding && binding->tensor) {
            graph_use_input(binding->tensor);
        }
        if (binding) {
            return binding->initializer ? lower_initializer(lowering, binding->initializer)
                                        : binding->tensor;
        }
    }
    graph_fail(lowering->graph, THIMBLE_ERROR_MODEL,
               "\"%s\" is used, but is no input, initializer or node's output; export the model "
               "again",
               name);
}

static const OnnxAttribute *attribute_named(const AttributeList *list, const char *name) {
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, name) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}

// Outside a function they have no value, and would be read as 0.
static void refuse_references(const Call *call) {
    for (int i = 0; i < call->node->attributes.count; i++) {
        const OnnxAttribute *attribute = &call->node->attributes.items[i];
        if (attribute->reference[0]) {
            call_fail(call, "the attribute \"%s\" refers to that of a function, but is in none",
                      attribute->name);
        }
    }
}

static AttributeList resolve_attributes(const Call *call) {
    const NameScope *scope = call->scope;
    if (!scope->callee) {
        refuse_references(call);
        return call->node->attributes;
    }
    AttributeList resolved = {0};
    for (int i = 0; i < call->node->attributes.count; i++) {
        const OnnxAttribute *written = &call->node->attributes.items[i];
        const OnnxAttribute *value = written;
        if (written->reference[0]) {
            value = attribute_named(&scope->arguments, written->reference);
            value = value ? value : attribute_named(&scope->callee->defaults, written->reference);
        }
        if (!value) {
            continue;
        }
        if (value != written && value->graph) {
            call_refuse(call, "passing a graph to a function is not supported");
        }
        LIST_PUSH(call->graph->work, resolved, *value);
        resolved.items[resolved.count - 1].name = written->name;
    }
    return resolved;
}

static void lower_node(NameScope *scope, const OnnxNode *node);

// The scope has the graph's inputs bound already.
static Tensor **lower_graph(NameScope *scope, const OnnxGraph *source) {
    Graph *graph = scope->lowering->graph;
    const char *origin = graph->origin;
    for (int i = 0; i < source->initializers.count; i++) {
        const OnnxTensor *initializer = source->initializers.items[i];
        const BoundName *input =
            table_find(&scope->bindings, initializer->name, strlen(initializer->name));
        if (!input || input->initializer) { // an input comes before its default
            bind(scope, initializer->name, (BoundName){.initializer = initializer});
        }
    }
    for (int i = 0; i < source->nodes.count; i++) {
        lower_node(scope, source->nodes.items[i]);
    }
    graph->origin = origin;

    Tensor **outputs = WORK_NEW(graph->work, Tensor *, source->outputs.count);
    for (int i = 0; i < source->outputs.count; i++) {
        const char *name = source->outputs.items[i].name;
        outputs[i] = look_up(scope, name);
        if (!outputs[i]) {
            graph_fail(graph, THIMBLE_ERROR_MODEL,
                       "the output \"%s\" is an input that was left out", name);
        }
    }
    return outputs;
}

static NameScope inner_scope(const Call *call) {
    NameScope scope = *call->scope;
    scope.outer = call->scope;
    scope.bindings = (Table){call->graph->work};
    if (++scope.depth > MAX_SCOPE_DEPTH) {
        call_refuse(call, "functions and graphs are nested more than %d deep, or call themselves",
                    MAX_SCOPE_DEPTH);
    }
    return scope;
}

Tensor **lower_subgraph(const Call *call, const OnnxGraph *graph, Tensor *const *inputs,
                        int input_count, int output_count) {
    // Old exporters list a graph's initializers among its inputs.
    const ValueList declared = graph->inputs.count > input_count
                                   ? inputs_without_initializers(call->graph->work, graph)
                                   : graph->inputs;
    if (declared.count != input_count || graph->outputs.count != output_count) {
        call_fail(call, "its graph has %d inputs and %d outputs, but must have %d and %d",
                  graph->inputs.count, graph->outputs.count, input_count, output_count);
    }
    NameScope scope = inner_scope(call);
    for (int i = 0; i < input_count; i++) {
        bind(&scope, declared.items[i].name, (BoundName){inputs[i]});
    }
    return lower_graph(&scope, graph);
}

static void inline_function(Call *call, const OnnxFunction *function) {
    const OnnxGraph *body = &function->body;
    if (call->input_count > body->inputs.count || call->output_count > body->outputs.count) {
        call_fail(call, "it has %d inputs and %d outputs, but its function has %d and %d",
                  call->input_count, call->output_count, body->inputs.count, body->outputs.count);
    }
    NameScope scope = inner_scope(call);
    scope.outer = NULL;
    scope.opset = function->opset ? function->opset : scope.lowering->model->opset;
    scope.prefix = work_format(call->graph->work, "%.200s/", call->graph->origin);
    scope.callee = function;
    scope.arguments = call->attributes;
    for (int i = 0; i < body->inputs.count; i++) {
        bind(&scope, body->inputs.items[i].name, (BoundName){call_input(call, i)});
    }
    call->outputs = lower_graph(&scope, body);
}

static Call prepare_call(NameScope *scope, const OnnxNode *node) {
    Graph *graph = scope->lowering->graph;
    Call call = {
        .graph = graph,
        .scope = scope,
        .node = node,
        .opset = node->opset ? node->opset : scope->opset,
        .inputs = WORK_NEW(graph->work, Tensor *, node->inputs.count),
        .input_count = node->inputs.count,
        .outputs = WORK_NEW(graph->work, Tensor *, node->outputs.count),
        .output_count = node->outputs.count,
    };
    call.attributes = resolve_attributes(&call);
    for (int i = 0; i < call.input_count; i++) {
        const char *name = node->inputs.items[i];
        call.inputs[i] = name[0] ? look_up(scope, name) : NULL;
    }
    return call;
}

static void count_node(const Call *call) {
    if (++call->scope->lowering->node_count > MAX_NODES) {
        call_refuse(call, "with functions and loops written out, the model has over %d nodes",
                    MAX_NODES);
    }
}

static void apply_operator(Call *call) {
    Work *work = call->graph->work;
    const struct thimble_plugin *plugin =
        find_plugin(call->scope->lowering->model, work, call->node);
    call->op = plugin ? NULL : find_operator(operator_name(work, call->node), call->opset);
    if (call->op) {
        check_signature(call);
        call->op->lower(call);
        return;
    }
    plugin = plugin ? plugin : find_registered_plugin(work, call->node);
    if (!plugin) {
        call_refuse(call, "its plugin is no longer registered");
    }
    for (int i = 0; i < call->input_count; i++) {
        if (call->inputs[i] && call->inputs[i]->compound) {
            call_fail(call, "input %d is %s, but must be a tensor", i,
                      describe_value(call->inputs[i]));
        }
    }
    lower_plugin(call, plugin);
}

// Lowers the call once for each side of any choice among its inputs.
static Tensor **lower_on_each_side(void *original, bool side) {
    (void)side;
    Call call = *(const Call *)original;
    Tensor *const *given = call.inputs;
    call.inputs = WORK_NEW(call.graph->work, Tensor *, call.input_count);
    call.outputs = WORK_NEW(call.graph->work, Tensor *, call.output_count);
    count_node(&call);
    for (int i = 0; i < call.input_count; i++) {
        call.inputs[i] = settled_value(given[i]);
        if (value_is(call.inputs[i], COMPOUND_CHOICE)) {
            return lower_fork(&(Fork){call.inputs[i]->compound->condition, call.output_count,
                                      lower_on_each_side, original, .is_lenient = true});
        }
    }
    apply_operator(&call);
    return call.outputs;
}

static void lower_node(NameScope *scope, const OnnxNode *node) {
    ModelLowering *lowering = scope->lowering;
    Graph *graph = lowering->graph;
    graph->origin =
        scope->prefix ? work_format(graph->work, "%s%s", scope->prefix, node->name) : node->name;
    Call call = prepare_call(scope, node);
    int first_new_tensor = graph->tensor_count;
    const OnnxFunction *function = find_function(lowering->model, graph->work, node);
    if (function && !find_plugin(lowering->model, graph->work, node)) {
        count_node(&call);
        inline_function(&call, function);
    } else {
        call.outputs = lower_on_each_side(&call, true);
    }

    for (int i = 0; i < call.output_count; i++) {
        if (!wants_output(&call, i)) {
            continue;
        }
        Tensor *output = call.outputs[i];
        if (!output) {
            call_fail(&call, "it has no output %d", i);
        }
        if (output->id >= first_new_tensor) {
            output->name = node->outputs.items[i];
        }
        bind(scope, node->outputs.items[i], (BoundName){output});
    }
}

ModelLowering *lowering_create(const OnnxModel *model, Graph *graph) {
    ModelLowering *lowering = WORK_NEW(graph->work, ModelLowering, 1);
    *lowering = (ModelLowering){model, graph, .literals = {graph->work}};
    return lowering;
}

Tensor **lower_alone(ModelLowering *lowering, const OnnxNode *node, NameList reads,
                     Tensor *const *values) {
    Work *work = lowering->graph->work;
    NameScope scope = {lowering, .bindings = {work}, .opset = lowering->model->opset};
    for (int i = 0; i < reads.count; i++) {
        bind(&scope, reads.items[i], (BoundName){values[i]});
    }
    lower_node(&scope, node);
    Tensor **outputs = WORK_NEW(work, Tensor *, node->outputs.count);
    for (int i = 0; i < node->outputs.count; i++) {
        outputs[i] = node->outputs.items[i][0] ? look_up(&scope, node->outputs.items[i]) : NULL;
    }
    return outputs;
}

// Only the names of dimensions are taken from the declaration: its shape is often out of date.
static void add_output(Graph *graph, const OnnxValue *declared, Tensor *value) {
    if (onnx_nibble_type(declared->type) || (!declared->type && element_bits(value) == 4)) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "output \"%s\" is int4 or uint4, which only tensors inside a model may be",
                   declared->name);
    }
    Tensor *output = output_of_value(graph, declared->name, value);
    if (declared->dims.count != output->shape.rank || output->varying_rank) {
        return;
    }
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const char *name = declared->dim_names.items[axis];
        if (name[0] && !expr_is_constant(output->shape.dims[axis])) {
            output->dim_names[axis] = name;
        }
    }
}

typedef struct ModelAttempt {
    const OnnxModel *model;
    Graph *graph;
    Tensor *const *inputs;
    bool *needs_default; // by port: the model cannot be built without knowing that value
} ModelAttempt;

static BoundName input_or_default(const ModelAttempt *attempt, ModelLowering *lowering, int port) {
    Graph *graph = attempt->graph;
    Tensor *given = attempt->inputs[port];
    const OnnxTensor *fallback = attempt->model->defaults.items[port];
    if (!given) {
        return (BoundName){fallback ? NULL : no_element(graph), fallback};
    }
    if (!fallback || !given->compound) {
        return (BoundName){given};
    }
    const Expr *is_fed = given->compound->condition;
    if (attempt->needs_default[port]) {
        graph_forbid(is_fed,
                     work_format(graph->work,
                                 "\"%s\" decides an axis or a rank, so its default is built in. "
                                 "Leave it out, or build with its value among the `pins`",
                                 fallback->name));
        return (BoundName){.initializer = fallback};
    }
    Tensor *value =
        merge_values(is_fed, given->compound->sides[1], lower_initializer(lowering, fallback));
    value->name = fallback->name;
    return (BoundName){value};
}

static void lower_model(void *argument) {
    const ModelAttempt *attempt = argument;
    const OnnxModel *model = attempt->model;
    Graph *graph = attempt->graph;
    NameScope scope = {lowering_create(model, graph), .bindings = {graph->work},
                       .opset = model->opset};
    for (int i = 0; i < model->ports.count; i++) {
        bind(&scope, model->ports.items[i].name, input_or_default(attempt, scope.lowering, i));
    }
    begin_postponing_constants(graph);
    Tensor **values = lower_graph(&scope, &model->graph);

    Table added = {graph->work};
    for (int i = 0; i < model->graph.outputs.count; i++) {
        const OnnxValue *declared = &model->graph.outputs.items[i];
        size_t length = strlen(declared->name);
        if (!table_find(&added, declared->name, length)) {
            table_put(&added, declared->name, length, values[i]);
            add_output(graph, declared, values[i]);
        }
    }
    finish_postponed_constants(graph);
}

static bool may_be_fed(const ModelAttempt *attempt, int port) {
    return attempt->model->defaults.items[port] && !attempt->needs_default[port] &&
           value_is(attempt->inputs[port], COMPOUND_CHOICE);
}

// The first port that may still be fed in place of its default, and has this name unless that is
// NULL; or -1.
static int find_open_default(const ModelAttempt *attempt, const char *name) {
    for (int port = 0; port < attempt->model->ports.count; port++) {
        if (may_be_fed(attempt, port) &&
            (!name || strcmp(name, attempt->model->ports.items[port].name) == 0)) {
            return port;
        }
    }
    return -1;
}

// A default that decides an axis or a rank is built in, so that the model builds with no options.
void onnx_lower(const OnnxModel *model, Graph *graph, Tensor *const *inputs) {
    ModelAttempt attempt = {model, graph, inputs,
                            WORK_NEW(graph->work, bool, model->ports.count + 1)};
    while (find_open_default(&attempt, NULL) >= 0) {
        graph->input_to_pin = NULL;
        thimble_status status = try_lowering(graph, lower_model, &attempt);
        if (status == THIMBLE_OK) {
            return;
        }
        graph->outputs.count = 0;
        graph->loop_effort = 0;
        int culprit = graph->input_to_pin ? find_open_default(&attempt, graph->input_to_pin) : -1;
        for (int port = 0; port < model->ports.count; port++) {
            attempt.needs_default[port] |= culprit < 0 || port == culprit;
        }
    }
    lower_model(&attempt);
}
