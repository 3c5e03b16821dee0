// The tensors of a graph, by name.
#include "builder/model/model_graph.h"

#include <string.h>

static Definition *look_up(const thimble_graph *graph, const char *name) {
    for (; graph; graph = graph->outer) {
        Definition *definition = table_find(&graph->definitions, name, strlen(name));
        if (definition && definition->graph) {
            return definition;
        }
    }
    return NULL;
}

Definition *find_definition(Work *work, const thimble_graph *graph, const char *name) {
    Definition *definition = name ? look_up(graph, name) : NULL;
    if (!definition) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the graph has no tensor \"%s\"; add an input, a constant or a node's output of "
                  "that name first",
                  name ? name : "");
    }
    return definition;
}

static Definition *enter(thimble_graph *graph, Definition value) {
    Definition *definition = WORK_NEW(graph->state->work, Definition, 1);
    *definition = value;
    table_put(&graph->definitions, value.name, strlen(value.name), definition);
    return definition;
}

Definition *reserve_name(thimble_graph *graph, const char *name) {
    Work *work = graph->state->work;
    if (!name || !name[0]) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "an input or a constant needs a name");
    }
    if (look_up(graph, name)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the graph has a tensor \"%s\" already; give each a name of its own", name);
    }
    Definition *earlier = table_find(&graph->definitions, name, strlen(name));
    return earlier ? earlier : enter(graph, (Definition){.name = work_format(work, "%s", name)});
}

// What is wrong with a file's names is left for a builder to report.
void index_names(thimble_graph *graph) {
    if (graph->is_indexed) {
        return;
    }
    const OnnxGraph *source = graph->source;
    graph->definitions = (Table){graph->state->work};
    for (int i = 0; i < source->inputs.count; i++) {
        enter(graph, (Definition){graph, source->inputs.items[i].name, .input = i});
    }
    for (int i = 0; i < source->initializers.count; i++) {
        const OnnxTensor *constant = source->initializers.items[i];
        enter(graph, (Definition){graph, constant->name, .constant = constant});
    }
    for (int i = 0; i < source->nodes.count; i++) {
        const OnnxNode *node = source->nodes.items[i];
        for (int k = 0; k < node->outputs.count; k++) {
            if (node->outputs.items[k][0]) {
                enter(graph, (Definition){graph, node->outputs.items[k], node});
            }
        }
    }
    for (int i = 0; i < source->outputs.count; i++) {
        Definition *output = look_up(graph, source->outputs.items[i].name);
        if (output) {
            output->is_output = true;
        }
    }
    graph->is_indexed = true;
}
