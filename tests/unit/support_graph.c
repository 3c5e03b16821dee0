#include "support_graph.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

typedef struct Names {
    char text[256];
    const char *items[8];
    int count;
} Names;

static void split(Names *names, const char *list) {
    snprintf(names->text, sizeof names->text, "%s", list);
    names->count = 0;
    for (char *rest = list[0] ? names->text : NULL; rest;) {
        const char *name = cut_at(&rest, ' ');
        names->items[names->count++] = strcmp(name, "-") == 0 ? "" : name;
    }
}

thimble_status add_node(thimble_graph *graph, const char *op_type, const char *inputs,
                        const char *outputs, const thimble_attribute *attributes,
                        thimble_error *error) {
    Names read;
    Names written;
    split(&read, inputs);
    split(&written, outputs);
    thimble_node node = {op_type,       read.count,    read.items,
                         written.count, written.items, .attributes = attributes};
    while (attributes && attributes[node.attribute_count].name) {
        node.attribute_count++;
    }
    return thimble_graph_add_node(graph, &node, error);
}

thimble_status add_output(thimble_graph *graph, const char *name, thimble_error *error) {
    return thimble_graph_add_output(graph, &(thimble_port){name}, error);
}

thimble_status follow_recipe(Recipe *recipe, int step, thimble_error *error) {
    thimble_graph *graph = recipe->graph;
    thimble_graph *body = recipe->body;
    const thimble_port body_inputs[] = {{"round", THIMBLE_INT64},
                                        {"goes_on", THIMBLE_BOOL},
                                        {"sum", THIMBLE_FLOAT32, {2, {THIMBLE_UNKNOWN, 2}}, {"n"}}};
    const thimble_port x = {"x", THIMBLE_FLOAT32, {2, {THIMBLE_UNKNOWN, 2}}, {"n"}};
    const thimble_tensor weights = {THIMBLE_FLOAT32, {1, {2}}, THIMBLE_HOST, recipe->weights};
    const thimble_tensor rounds = {THIMBLE_INT64, {0}, THIMBLE_HOST, &recipe->rounds};
    const thimble_attribute loop[] = {{"body", THIMBLE_ATTRIBUTE_GRAPH, .graph = body}, {0}};
    thimble_port port;
    switch (step) {
    case 0:
        return thimble_graph_add_input(graph, &x, error);
    case 1:
        return thimble_graph_borrow_constant(graph, "weights", &weights, error);
    case 2:
        return thimble_graph_add_constant(graph, "rounds", &rounds, error);
    case 3:
        return add_node(graph, "Mul", "x weights", "scaled", NULL, error);
    case 4:
        return thimble_graph_add_subgraph(graph, &recipe->body, error);
    case 5:
    case 6:
    case 7:
        return thimble_graph_add_input(body, &body_inputs[step - 5], error);
    case 8:
        return add_node(body, "Add", "sum scaled", "next", NULL, error);
    case 9:
        return add_output(body, "goes_on", error);
    case 10:
        return add_output(body, "next", error);
    case 11:
        return add_node(graph, "Loop", "rounds - scaled", "y", loop, error);
    case 12:
        return thimble_graph_describe(graph, "y", &port, error);
    case 13:
        return add_output(graph, "scaled", error);
    case 14:
        return add_output(graph, "y", error);
    default:
        return thimble_graph_remove_output(graph, "scaled", error);
    }
}
