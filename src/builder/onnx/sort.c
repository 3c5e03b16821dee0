// Puts nodes in running order. ONNX requires that of a file, but graph editors do not keep to it.
// Nodes that are in order stay so, because the exporter's order tends to keep few tensors alive.
#include "builder/onnx/model.h"

#include <string.h>

typedef enum Progress {
    UNVISITED,
    WAITING, // for the nodes that it reads
    PLACED
} Progress;

// A node, or with no node an input or an initializer.
typedef struct SortedNode {
    const OnnxNode *node;
    NameList reads; // its inputs, and what its own graphs capture
    int next_read;
    bool is_needed;
    Progress progress;
} SortedNode;

typedef LIST(SortedNode *) DefinitionList;

typedef struct NodeSorter {
    Work *work;
    OnnxGraph *graph;
    Table definitions;
    SortedNode given;
} NodeSorter;

static SortedNode *find_definition(const NodeSorter *sorter, const char *name) {
    return table_find(&sorter->definitions, name, strlen(name));
}

static void define_given(NodeSorter *sorter, const char *name) {
    table_put(&sorter->definitions, name, strlen(name), &sorter->given);
}

const OnnxNode *sort_subgraphs(Work *work, const OnnxNode *node, NameList *reads) {
    for (int i = 0; i < node->inputs.count; i++) {
        if (node->inputs.items[i][0]) {
            LIST_PUSH(work, *reads, node->inputs.items[i]);
        }
    }
    OnnxNode *copy = NULL;
    for (int i = 0; i < node->attributes.count; i++) {
        if (!node->attributes.items[i].graph) {
            continue;
        }
        if (!copy) {
            copy = WORK_NEW(work, OnnxNode, 1);
            *copy = *node;
            copy->attributes = (AttributeList){0};
            for (int k = 0; k < node->attributes.count; k++) {
                LIST_PUSH(work, copy->attributes, node->attributes.items[k]);
            }
        }
        OnnxGraph *inner = WORK_NEW(work, OnnxGraph, 1);
        *inner = *node->attributes.items[i].graph;
        sort_graph(work, inner);
        copy->attributes.items[i].graph = inner;
        for (int k = 0; k < inner->captures.count; k++) {
            LIST_PUSH(work, *reads, inner->captures.items[k]);
        }
    }
    return copy ? copy : node;
}

static void define_node(NodeSorter *sorter, const OnnxNode *node, SortedNode *definition) {
    definition->node = sort_subgraphs(sorter->work, node, &definition->reads);
    for (int i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        if (!name[0]) {
            continue;
        }
        if (find_definition(sorter, name)) {
            work_fail(sorter->work, THIMBLE_ERROR_MODEL,
                      "node \"%s\" computes \"%s\", which the model already defines; give each "
                      "tensor a name of its own",
                      node->name, name);
        }
        table_put(&sorter->definitions, name, strlen(name), definition);
    }
}

// Also finds the captures: the needed names that this graph does not define.
static void mark_needed(NodeSorter *sorter) {
    NameList pending = {0};
    for (int i = 0; i < sorter->graph->outputs.count; i++) {
        LIST_PUSH(sorter->work, pending, sorter->graph->outputs.items[i].name);
    }
    while (pending.count > 0) {
        const char *name = pending.items[--pending.count];
        SortedNode *definition = find_definition(sorter, name);
        if (!definition) {
            LIST_PUSH(sorter->work, sorter->graph->captures, name);
            define_given(sorter, name);
        } else if (!definition->is_needed) {
            definition->is_needed = true;
            for (int i = 0; i < definition->reads.count; i++) {
                LIST_PUSH(sorter->work, pending, definition->reads.items[i]);
            }
        }
    }
}

// Places a node after all that it reads. The stack is explicit because chains can be very long.
static void place(NodeSorter *sorter, SortedNode *root, DefinitionList *stack,
                  OnnxNodeList *sorted) {
    LIST_PUSH(sorter->work, *stack, root);
    while (stack->count > 0) {
        SortedNode *top = stack->items[stack->count - 1];
        top->progress = WAITING;
        if (top->next_read == top->reads.count) {
            top->progress = PLACED;
            LIST_PUSH(sorter->work, *sorted, top->node);
            stack->count--;
            continue;
        }
        SortedNode *read = find_definition(sorter, top->reads.items[top->next_read++]);
        if (read->progress == WAITING) {
            work_fail(sorter->work, THIMBLE_ERROR_MODEL,
                      "node \"%s\" depends on its own output; a model must have no cycle",
                      read->node->name);
        }
        if (read->progress == UNVISITED) {
            LIST_PUSH(sorter->work, *stack, read);
        }
    }
}

void sort_graph(Work *work, OnnxGraph *graph) {
    NodeSorter sorter = {work, graph, .definitions = {work}, .given = {.progress = PLACED}};
    for (int i = 0; i < graph->inputs.count; i++) {
        define_given(&sorter, graph->inputs.items[i].name);
    }
    for (int i = 0; i < graph->initializers.count; i++) {
        define_given(&sorter, graph->initializers.items[i]->name);
    }
    SortedNode *definitions = WORK_NEW(work, SortedNode, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++) {
        define_node(&sorter, graph->nodes.items[i], &definitions[i]);
    }
    mark_needed(&sorter);

    DefinitionList stack = {0};
    OnnxNodeList sorted = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        if (definitions[i].is_needed && definitions[i].progress == UNVISITED) {
            place(&sorter, &definitions[i], &stack, &sorted);
        }
    }
    graph->nodes = sorted;
}
