// The types and shapes of a graph that is still being made. The operators' own lowering gives them,
// into a graph that is never built. A node is lowered when something behind it is first asked for,
// so one that is wrong or unfinished harms only what reads it.
#include "base/options.h"
#include "builder/ir/folding.h"
#include "builder/model/model_graph.h"
#include "builder/onnx/call.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/values/compound.h"

#include <string.h>

// A Definition's result, which is neither of the first two while it waits for those that it reads.
typedef struct InferredValue {
    Tensor *tensor;
    const char *failure;
    thimble_status status;
    Definition *definition;
    const OnnxNode *sorted; // its node, with the subgraphs in running order
    NameList reads;
    Tensor **values; // of those
    int known_count;
} InferredValue;

typedef struct ShapeInference {
    Work *work;
    const OnnxModel *model;
    Graph *graph;
    ModelLowering *lowering;
    Table results;                 // by Definition
    Table symbols;                 // by name
    LIST(InferredValue *) waiting; // explicit, because chains can be very long
} ShapeInference;

typedef struct ShapeQuery {
    thimble_graph *graph;
    const char *name;
    Work *work;
    ShapeInference *inference;
    thimble_port *port;
} ShapeQuery;

static InferredValue *result_of(ShapeInference *inference, Definition *definition) {
    uintptr_t key = (uintptr_t)definition;
    InferredValue *result = table_find(&inference->results, &key, sizeof key);
    if (!result) {
        result = WORK_NEW(inference->work, InferredValue, 1);
        result->definition = definition;
        table_put(&inference->results, &key, sizeof key, result);
    }
    return result;
}

static const Expr *declare_axis(ShapeInference *inference, int64_t size, const char *name) {
    if (size != THIMBLE_UNKNOWN) {
        return expr_integer(inference->graph, size);
    }
    const Expr *symbol = name[0] ? table_find(&inference->symbols, name, strlen(name)) : NULL;
    if (!symbol) {
        symbol = graph_symbol(inference->graph, name, 0, MAX_DIMENSION, 1);
        table_put(&inference->symbols, name, strlen(name), (void *)symbol);
    }
    return symbol;
}

static Tensor *declare_input(ShapeInference *inference, const Definition *input) {
    const thimble_port port =
        input_port(inference->work, &input->graph->source->inputs.items[input->input]);
    if (port.shape.rank == THIMBLE_UNKNOWN) {
        work_fail(inference->work, THIMBLE_ERROR_NEEDS_SHAPE,
                  "the model does not say how many axes input \"%s\" has", port.name);
    }
    Shape shape = {port.shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = declare_axis(inference, port.shape.dims[axis], port.dim_names[axis]);
    }
    return graph_input(inference->graph, port.name, port.type, &shape);
}

static void lower_last_waiting(void *argument) {
    ShapeInference *inference = argument;
    const InferredValue *result = inference->waiting.items[inference->waiting.count - 1];
    const OnnxNode *node = result->sorted;
    Tensor **outputs = lower_alone(inference->lowering, node, result->reads, result->values);
    for (int i = 0; i < node->outputs.count; i++) {
        if (outputs[i]) {
            Definition *output =
                find_definition(inference->work, result->definition->graph, node->outputs.items[i]);
            result_of(inference, output)->tensor = outputs[i];
        }
    }
}

// Returns false if it has to wait.
static bool start(ShapeInference *inference, InferredValue *result) {
    Work *work = inference->work;
    const Definition *definition = result->definition;
    if (result->tensor) {
        return true;
    }
    if (result->failure) {
        work_fail(work, result->status, "%s", result->failure);
    }
    if (result->sorted) {
        work_fail(work, THIMBLE_ERROR_MODEL,
                  "node \"%s\" depends on its own output; a model must have no cycle",
                  result->sorted->name);
    }
    if (!definition->node) {
        inference->graph->origin = NULL;
        result->tensor = definition->constant
                             ? lower_initializer(inference->lowering, definition->constant)
                             : declare_input(inference, definition);
        return true;
    }
    LIST_PUSH(work, inference->waiting, result);
    result->sorted = sort_subgraphs(work, definition->node, &result->reads);
    result->values = WORK_NEW(work, Tensor *, (size_t)result->reads.count);
    require_supported_node(work, inference->model, result->sorted);
    return false;
}

static void advance(ShapeInference *inference) {
    InferredValue *top = inference->waiting.items[inference->waiting.count - 1];
    if (top->known_count == top->reads.count) {
        work_check(inference->work, try_lowering(inference->graph, lower_last_waiting, inference));
        inference->waiting.count--;
        return;
    }
    InferredValue *read =
        result_of(inference, find_definition(inference->work, top->definition->graph,
                                             top->reads.items[top->known_count]));
    if (start(inference, read)) {
        top->values[top->known_count++] = read->tensor;
    }
}

static void infer(void *argument) {
    const ShapeQuery *query = argument;
    ShapeInference *inference = query->inference;
    InferredValue *result =
        result_of(inference, find_definition(query->work, query->graph, query->name));
    start(inference, result);
    while (inference->waiting.count > 0) {
        advance(inference);
    }
    const Tensor *value = result->tensor;
    bool has_one_rank = !value->compound;
    while (value_is(value, COMPOUND_CHOICE)) {
        value = value->compound->sides[1];
    }
    if (value->compound) {
        work_fail(query->work, THIMBLE_ERROR_UNSUPPORTED, "\"%s\" is %s, and has no shape",
                  query->name, describe_value(value));
    }
    const Shape *shape = has_one_rank ? &value->shape : &(Shape){THIMBLE_UNKNOWN};
    thimble_port port = {result->definition->name, value->type, {shape->rank}};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        port.dim_names[axis] = "";
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *size = shape->dims[axis];
        port.shape.dims[axis] = expr_is_constant(size) ? size->max : THIMBLE_UNKNOWN;
        if (size->op == OP_SYMBOL) {
            const char *name = inference->graph->symbols.items[size->value.integer].name;
            bool is_declared = table_find(&inference->symbols, name, strlen(name)) == size;
            port.dim_names[axis] = is_declared ? name : "";
        }
    }
    *query->port = port;
}

static ShapeInference *create_inference(Work *work, const OnnxModel *model) {
    ShapeInference *inference = WORK_NEW(work, ShapeInference, 1);
    *inference =
        (ShapeInference){work, model, graph_create(work), .results = {work}, .symbols = {work}};
    inference->lowering = lowering_create(model, inference->graph);
    begin_postponing_constants(inference->graph);
    return inference;
}

static void answer(void *argument) {
    ShapeQuery *query = argument;
    Work *work = query->work;
    ModelState *state = query->graph->state;
    state->inference = state->inference ? state->inference : create_inference(work, state->model);
    ShapeInference *inference = query->inference = state->inference;
    thimble_status status = work_run(work, infer, query, work_error(work));
    // All that waited fails in the same way, so that asking again is quick.
    const char *failure =
        inference->waiting.count > 0 ? work_format(work, "%s", work_error(work)->message) : NULL;
    while (inference->waiting.count > 0) {
        InferredValue *result = inference->waiting.items[--inference->waiting.count];
        result->failure = failure;
        result->status = status;
    }
    work_check(work, status);
}

static void prepare_names(void *graph) {
    index_names(graph);
}

thimble_status thimble_graph_describe(thimble_graph *graph, const char *tensor, thimble_port *port,
                                      thimble_error *error) {
    CHECK_NOT_NULL(graph, error);
    CHECK_NOT_NULL(port, error);
    ModelState *state = graph->state;
    TRY(work_run(state->work, prepare_names, graph, error));
    // The builder gives any warnings.
    ShapeQuery query = {
        graph, tensor, state->inference ? state->inference->work : work_create(NULL), .port = port};
    if (!query.work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(query.work, answer, &query, error);
    if (status == THIMBLE_ERROR_MEMORY) {
        state->inference = NULL; // it may have stopped anywhere
        work_destroy(query.work);
    }
    return status;
}

void release_inference(ModelState *state) {
    work_destroy(state->inference ? state->inference->work : NULL);
}
