#include "builder/probe/reference.h"

#include "base/element.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/opaque_call.h"
#include "builder/passes/passes.h"
#include "builder/probe/probe.h"

// The inputs that the graph has: all but the pinned and the optional ones.
static const thimble_tensor *graph_inputs(Work *work, const InputChoices *choices,
                                          const thimble_tensor *given) {
    thimble_tensor *inputs = WORK_NEW(work, thimble_tensor, (size_t)choices->count);
    int count = 0;
    for (int i = 0; i < choices->count; i++) {
        const thimble_port *port = choices->inputs[i].port;
        if (!input_is_given(&choices->inputs[i])) {
            continue;
        }
        check_shape_fits(work, port, &given[i].shape);
        bool is_empty = false;
        for (int axis = 0; axis < given[i].shape.rank; axis++) {
            is_empty |= given[i].shape.dims[axis] == 0;
        }
        if (given[i].type != port->type || given[i].location != THIMBLE_HOST ||
            (!given[i].data && !is_empty)) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT, "input \"%s\" must be %s, in host memory",
                      port->name, type_name(port->type));
        }
        inputs[count] = given[i];
        inputs[count++].data = is_empty ? "" : given[i].data;
    }
    return inputs;
}

static const thimble_tensor *interpret(Graph *graph, const thimble_tensor *inputs,
                                       Coarsening coarsening) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const OpaqueCall *call = graph->nodes.items[i]->opaque;
        if (call && !call->algorithm) {
            work_fail(graph->work, THIMBLE_ERROR_UNSUPPORTED,
                      "the reference interpreter cannot compute the plugin %s", call->name);
        }
    }
    thimble_tensor *outputs = WORK_NEW(graph->work, thimble_tensor, (size_t)graph->outputs.count);
    interpret_coarsely(graph, coarsening, inputs, outputs);
    return outputs;
}

// With fixed shapes, the reference shares none of an engine's reasoning about symbols.
static InputChoices at_given_shapes(Work *work, const InputChoices *choices,
                                    const thimble_tensor *given) {
    InputChoices fixed = {choices->count, WORK_NEW(work, InputChoice, (size_t)choices->count)};
    for (int i = 0; i < choices->count; i++) {
        const InputChoice *input = &choices->inputs[i];
        fixed.inputs[i] =
            (InputChoice){input->port,
                          input_is_given(input) ? &given[i].shape : NULL,
                          input->pinned,
                          .source = input->source == SOURCE_NONE ? SOURCE_NONE : SOURCE_CALLER,
                          .pixels = input->pixels,
                          .model_type = input->model_type};
    }
    fixed.output_types = choices->output_types;
    return fixed;
}

void interpret_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                     const ReferenceRun *run) {
    const thimble_tensor *inputs = graph_inputs(graph->work, choices, run->inputs);
    InputChoices fixed = at_given_shapes(graph->work, choices, run->inputs);
    lower_with_choices(graph, model, &fixed);
    remove_dead_nodes(graph, NULL);
    const thimble_tensor *outputs = interpret(graph, inputs, run->coarsening);
    for (int i = 0; i < graph->outputs.count; i++) {
        const thimble_layer layer = {.name = graph->outputs.items[i]->name,
                                     .reference = outputs[i]};
        run->visit(run->user, &layer);
    }
}

typedef struct Traced {
    const Tensor *tensor;
    NameList origins;
    int output_index;
} Traced;

typedef LIST(Traced) TracedList;

// The copies are added after the passes, so fusion and stored types are those of the real engine.
static TracedList copy_results_out(Graph *graph) {
    TracedList traced = {0};
    NodeList nodes = graph->nodes;
    graph->nodes = (NodeList){0};
    for (int i = 0; i < nodes.count; i++) {
        Node *node = nodes.items[i];
        LIST_PUSH(graph->work, graph->nodes, node);
        // A loop or a branch shows only in its results. So does an algorithm, which may leave the
        // end of a tensor unwritten.
        if (node->repeat || node->outputs[0]->slice || node->sets_symbol ||
            node->outputs[0]->check || node->opaque) {
            continue;
        }
        for (int k = 0; k < node->output_count; k++) {
            Tensor *result = node->outputs[k];
            int index = result->output_index;
            if (index < 0) {
                index = graph->outputs.count;
                add_probe_output(result);
            }
            LIST_PUSH(graph->work, traced, ((Traced){result, node->origins, index}));
        }
    }
    return traced;
}

void trace_graph(Graph *graph, const Build *build, const EngineRequest *request,
                 const ReferenceRun *run) {
    Work *work = graph->work;
    thimble_error *error = work_error(work);
    const thimble_tensor *inputs = graph_inputs(work, build->choices, run->inputs);
    TracedList traced = copy_results_out(graph);
    const thimble_tensor *expected = interpret(graph, inputs, run->coarsening);

    thimble_context *context = open_probe(build, graph, request);
    for (int i = 0; i < graph->inputs.count; i++) {
        work_check(work, thimble_context_set_input(context, i, &inputs[i], error));
    }
    work_check(work, thimble_context_run(context, NULL, error));
    for (int i = 0; i < traced.count; i++) {
        const Traced *result = &traced.items[i];
        thimble_layer layer = {
            .name = result->tensor->name,
            .node_count = result->origins.count,
            .nodes = result->origins.items,
            .stored_type = result->tensor->stored_type,
            .reference = expected[result->output_index],
        };
        work_check(work,
                   thimble_context_get_output(context, result->output_index, &layer.actual, error));
        run->visit(run->user, &layer);
    }
}
