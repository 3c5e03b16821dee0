// Adding to a graph. Each call first does all that can fail, and only then changes the graph.
#include "base/options.h"
#include "builder/model/copies.h"

#include <math.h>
#include <string.h>

// The arguments of one call, for the function that work_run is given.
typedef struct Edit {
    thimble_graph *graph;
    const char *name;
    const thimble_port *port;
    const thimble_tensor *value;
    bool borrows;
    int index; // in the original graph
    float magnitude;
    const thimble_node *node;
    thimble_graph **subgraph;
    void (*apply)(const struct Edit *edit, Work *work);
} Edit;

// So that the next LIST_PUSH cannot fail.
#define MAKE_ROOM(work, list)                                                                      \
    ((list).items =                                                                                \
         work_grow((work), (list).items, (list).count, &(list).capacity, sizeof *(list).items))

static void apply_edit(void *argument) {
    const Edit *edit = argument;
    ModelState *state = edit->graph->state;
    for (const thimble_graph *graph = edit->graph; graph; graph = graph->outer) {
        if (graph->is_in_node) {
            work_fail(state->work, THIMBLE_ERROR_ARGUMENT,
                      "a subgraph cannot be changed once a node has it; finish it first");
        }
    }
    index_names(edit->graph);
    edit->apply(edit, state->work);
    state->model->is_edited = true;
}

static thimble_status run(void (*apply)(const Edit *edit, Work *work), Edit edit,
                          thimble_error *error) {
    if (!edit.graph) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the graph must not be NULL");
    }
    edit.apply = apply;
    return work_run(edit.graph->state->work, apply_edit, &edit, error);
}

// ---- Inputs and constants ----

static void add_input(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    Definition *definition = reserve_name(graph, edit->port->name);
    const OnnxValue value = copy_declaration(work, definition->name, edit->port);
    const thimble_port port = input_port(work, &value);
    MAKE_ROOM(work, graph->inputs);
    LIST_PUSH(work, graph->source->inputs, value);
    LIST_PUSH(work, graph->inputs, port);
    *definition = (Definition){graph, value.name, .input = graph->source->inputs.count - 1};
}

thimble_status thimble_graph_add_input(thimble_graph *graph, const thimble_port *input,
                                       thimble_error *error) {
    CHECK_NOT_NULL(input, error);
    return run(add_input, (Edit){graph, .port = input}, error);
}

static void add_constant(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    Definition *definition = reserve_name(graph, edit->name);
    const OnnxTensor *constant = copy_tensor(work, definition->name, edit->value, edit->borrows);
    LIST_PUSH(work, graph->source->initializers, constant);
    count_weights(graph->state->model, constant);
    *definition = (Definition){graph, constant->name, .constant = constant};
}

thimble_status thimble_graph_add_constant(thimble_graph *graph, const char *name,
                                          const thimble_tensor *value, thimble_error *error) {
    return run(add_constant, (Edit){graph, name, .value = value}, error);
}

thimble_status thimble_graph_borrow_constant(thimble_graph *graph, const char *name,
                                             const thimble_tensor *value, thimble_error *error) {
    return run(add_constant, (Edit){graph, name, .value = value, .borrows = true}, error);
}

static const OnnxGraph *original_of(const Edit *edit, Work *work) {
    if (!edit->graph->state->original) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "only a derived graph has a source to copy from");
    }
    return edit->graph->state->original;
}

static void copy_constant(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    const OnnxGraph *original = original_of(edit, work);
    if (edit->index < 0 || edit->index >= original->initializers.count) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the source has no initializer %d", edit->index);
    }
    Definition *definition = reserve_name(graph, edit->name);
    OnnxTensor *constant = WORK_NEW(work, OnnxTensor, 1);
    *constant = *original->initializers.items[edit->index];
    constant->name = definition->name;
    LIST_PUSH(work, graph->source->initializers, constant);
    *definition = (Definition){graph, constant->name, .constant = constant};
}

thimble_status thimble_graph_copy_constant(thimble_graph *graph, int index, const char *name,
                                           thimble_error *error) {
    return run(copy_constant, (Edit){graph, name, .index = index}, error);
}

static void set_range(const Edit *edit, Work *work) {
    if (!(edit->magnitude >= 0) || !isfinite(edit->magnitude)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the range of \"%s\" cannot be %g", edit->name,
                  edit->magnitude);
    }
    const TensorRange range = {find_definition(work, edit->graph, edit->name)->name,
                               edit->magnitude};
    LIST_PUSH(work, edit->graph->state->model->ranges, range);
}

thimble_status thimble_graph_set_range(thimble_graph *graph, const char *tensor, float magnitude,
                                       thimble_error *error) {
    CHECK_NOT_NULL(tensor, error);
    return run(set_range, (Edit){graph, tensor, .magnitude = magnitude}, error);
}

// ---- Nodes ----

static void try_operator(void *argument) {
    const Edit *edit = argument;
    const ModelState *state = edit->graph->state;
    require_supported_node(state->work, state->model, copy_operator(state->work, edit->node));
}

bool thimble_graph_has_operator(thimble_graph *graph, const thimble_node *node) {
    return work_run(graph->state->work, try_operator, &(Edit){graph, .node = node}, NULL) ==
           THIMBLE_OK;
}

// A subgraph counts each time that it is used.
static int64_t count_inner_nodes(const Edit *edit, Work *work) {
    int64_t count = 0;
    for (int i = 0; i < edit->node->attribute_count; i++) {
        const thimble_attribute *attribute = &edit->node->attributes[i];
        if (attribute->type == THIMBLE_ATTRIBUTE_GRAPH) {
            if (attribute->graph->outer != edit->graph) {
                work_fail(work, THIMBLE_ERROR_ARGUMENT,
                          "the attribute \"%s\" must be a subgraph of its node's graph",
                          attribute->name);
            }
            count += 1 + attribute->graph->source->nodes.count + attribute->graph->inner_node_count;
        }
    }
    return count;
}

static Definition **reserve_outputs(thimble_graph *graph, OnnxNode *node, Work *work) {
    Definition **definitions = WORK_NEW(work, Definition *, (size_t)node->outputs.count);
    for (int i = 0; i < node->outputs.count; i++) {
        if (!node->outputs.items[i][0]) {
            continue;
        }
        definitions[i] = reserve_name(graph, node->outputs.items[i]);
        if (definitions[i]->node == node) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT, "node \"%s\" names two outputs \"%s\"",
                      node->name, definitions[i]->name);
        }
        definitions[i]->node = node;
    }
    return definitions;
}

static void append_node(thimble_graph *graph, OnnxNode *node, int64_t inner_nodes, Work *work) {
    int64_t inner_count = graph->inner_node_count + inner_nodes;
    if (graph->source->nodes.count + inner_count >= MAX_NODES) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED, "a graph cannot have more than %d nodes",
                  MAX_NODES);
    }
    require_supported_node(work, graph->state->model, node);
    for (int i = 0; i < node->inputs.count; i++) {
        if (node->inputs.items[i][0]) {
            find_definition(work, graph, node->inputs.items[i]);
        }
    }
    Definition **outputs = reserve_outputs(graph, node, work);
    LIST_PUSH(work, graph->source->nodes, node);

    graph->inner_node_count = inner_count;
    for (int i = 0; i < node->outputs.count; i++) {
        if (outputs[i]) {
            outputs[i]->graph = graph;
        }
    }
}

static void add_node(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    OnnxNode *node = copy_node(work, edit->node);
    append_node(graph, node, count_inner_nodes(edit, work), work);
    for (int i = 0; i < node->attributes.count; i++) {
        if (node->attributes.items[i].graph) {
            edit->node->attributes[i].graph->is_in_node = true;
        } else if (node->attributes.items[i].tensor) {
            count_weights(graph->state->model, node->attributes.items[i].tensor);
        }
    }
}

thimble_status thimble_graph_add_node(thimble_graph *graph, const thimble_node *node,
                                      thimble_error *error) {
    CHECK_NOT_NULL(node, error);
    TRY(CHECK_OPTIONS(node, error));
    return run(add_node, (Edit){graph, .node = node}, error);
}

static void copy_original_node(const Edit *edit, Work *work) {
    const OnnxGraph *original = original_of(edit, work);
    if (edit->index < 0 || edit->index >= original->nodes.count) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the source has no node %d", edit->index);
    }
    OnnxNode *node = copy_node_as(work, original->nodes.items[edit->index], edit->node);
    append_node(edit->graph, node, 0, work);
}

thimble_status thimble_graph_copy_node(thimble_graph *graph, int index, const thimble_node *as,
                                       thimble_error *error) {
    CHECK_NOT_NULL(as, error);
    TRY(CHECK_OPTIONS(as, error));
    return run(copy_original_node, (Edit){graph, .node = as, .index = index}, error);
}

static void add_subgraph(const Edit *edit, Work *work) {
    thimble_graph *outer = edit->graph;
    if (outer->depth == MAX_SCOPE_DEPTH) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED, "graphs cannot be nested more than %d deep",
                  MAX_SCOPE_DEPTH);
    }
    thimble_graph *inner = WORK_NEW(work, thimble_graph, 1);
    *inner = (thimble_graph){outer->state, WORK_NEW(work, OnnxGraph, 1), outer, outer->depth + 1};
    *edit->subgraph = inner;
}

thimble_status thimble_graph_add_subgraph(thimble_graph *graph, thimble_graph **subgraph,
                                          thimble_error *error) {
    CHECK_NOT_NULL(subgraph, error);
    *subgraph = NULL;
    return run(add_subgraph, (Edit){graph, .subgraph = subgraph}, error);
}

// ---- Outputs ----

static void add_output(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    Definition *definition = find_definition(work, graph, edit->port->name);
    // A subgraph's outputs go by their places, so one tensor may be several of them.
    if (!graph->outer && definition->is_output) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "\"%s\" is an output already", definition->name);
    }
    const OnnxValue value = edit->port->type ? copy_declaration(work, definition->name, edit->port)
                                             : (OnnxValue){definition->name};
    MAKE_ROOM(work, graph->outputs);
    LIST_PUSH(work, graph->source->outputs, value);
    LIST_PUSH(work, graph->outputs, declared_port(&value));
    definition->is_output |= !graph->outer;
}

thimble_status thimble_graph_add_output(thimble_graph *graph, const thimble_port *output,
                                        thimble_error *error) {
    CHECK_NOT_NULL(output, error);
    return run(add_output, (Edit){graph, .port = output}, error);
}

static void remove_output(const Edit *edit, Work *work) {
    thimble_graph *graph = edit->graph;
    Definition *definition = find_definition(work, graph, edit->name);
    ValueList values = {0};
    PortList ports = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        if (strcmp(graph->outputs.items[i].name, edit->name) != 0) {
            LIST_PUSH(work, values, graph->source->outputs.items[i]);
            LIST_PUSH(work, ports, graph->outputs.items[i]);
        }
    }
    if (ports.count == graph->outputs.count) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "\"%s\" is no output", edit->name);
    }
    graph->source->outputs = values;
    graph->outputs = ports;
    definition->is_output &= graph->outer != NULL;
}

thimble_status thimble_graph_remove_output(thimble_graph *graph, const char *name,
                                           thimble_error *error) {
    return run(remove_output, (Edit){graph, name}, error);
}
