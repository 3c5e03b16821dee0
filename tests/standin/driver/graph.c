// Graphs. Nodes run in an order that honours their dependencies and nothing else.
#include "driver/state.h"

#include <stdlib.h>

struct CudaGraphNodeHandle {
    CudaGraph graph;
    size_t index;
    Operation operation;
    CudaGraphNode *dependencies;
    size_t dependency_count;
    CudaGraphNode older;
};

struct CudaGraphHandle {
    Object object;
    CudaGraphNode newest;
    size_t node_count;
};

struct CudaGraphExecHandle {
    Object object;
    CudaGraph graph;
    Operation *operations; // by node index
    size_t *order;
    size_t node_count;
};

// ---- Building ----

CudaGraph graph_create(void) {
    return object_create(OBJECT_GRAPH, sizeof(struct CudaGraphHandle));
}

void graph_destroy(CudaGraph graph) {
    while (graph->newest) {
        CudaGraphNode node = graph->newest;
        graph->newest = node->older;
        free(node->operation.owned);
        free(node->dependencies);
        free(node);
    }
    object_destroy(&graph->object);
}

static CudaGraphNode add_node(CudaGraph graph, Operation operation,
                              const CudaGraphNode *dependencies, size_t dependency_count) {
    CudaGraphNode node = allocate(1, sizeof *node);
    *node = (struct CudaGraphNodeHandle){
        .graph = graph,
        .index = graph->node_count++,
        .operation = operation,
        .dependencies = allocate(dependency_count, sizeof *dependencies),
        .dependency_count = dependency_count,
        .older = graph->newest,
    };
    for (size_t i = 0; i < dependency_count; i++) {
        node->dependencies[i] = dependencies[i];
    }
    graph->newest = node;
    return node;
}

void graph_append(CudaGraph graph, Operation operation) {
    add_node(graph, operation, &graph->newest, graph->newest ? 1 : 0);
}

CudaResult cuGraphCreate(CudaGraph *graph, unsigned flags) {
    ENTER(NEEDS_INIT);
    if (flags != 0) {
        return MISUSE(CUDA_INVALID_VALUE, "the flags must be 0");
    }
    *graph = graph_create();
    return CUDA_OK;
}

CudaResult cuGraphDestroy(CudaGraph graph) {
    ENTER(NEEDS_INIT | RELEASES);
    CHECK(check_object(graph, OBJECT_GRAPH));
    graph_destroy(graph);
    return CUDA_OK;
}

static CudaResult check_dependencies(CudaGraph graph, const CudaGraphNode *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!nodes[i] || nodes[i]->graph != graph) {
            return MISUSE(CUDA_INVALID_VALUE, "dependency %zu is not in the graph", i);
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (nodes[earlier] == nodes[i]) {
                return MISUSE(CUDA_INVALID_VALUE, "dependency %zu is given twice", earlier);
            }
        }
    }
    return CUDA_OK;
}

CudaResult cuGraphAddKernelNode(CudaGraphNode *node, CudaGraph graph,
                                const CudaGraphNode *dependencies, size_t dependency_count,
                                const CudaKernelNode *kernel) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_object(graph, OBJECT_GRAPH));
    CHECK(check_dependencies(graph, dependencies, dependency_count));
    Operation operation;
    CHECK(make_launch(&operation, kernel));
    *node = add_node(graph, operation, dependencies, dependency_count);
    return CUDA_OK;
}

CudaResult graph_add_edge(CudaGraph graph, CudaGraphNode from, CudaGraphNode to) {
    CHECK(check_object(graph, OBJECT_GRAPH));
    CHECK(check_dependencies(graph, (CudaGraphNode[]){from, to}, 2));
    if (to->dependency_count > 0 || from->index > to->index) {
        return MISUSE(CUDA_INVALID_VALUE, "the stand-in adds only a newer node's one dependency");
    }
    free(to->dependencies);
    to->dependencies = allocate(1, sizeof *to->dependencies);
    to->dependencies[to->dependency_count++] = from;
    return CUDA_OK;
}

// ---- Running ----

static void schedule(CudaGraphExec executable, CudaGraphNode node, bool *is_scheduled) {
    if (is_scheduled[node->index]) {
        return;
    }
    is_scheduled[node->index] = true;
    for (size_t i = 0; i < node->dependency_count; i++) {
        schedule(executable, node->dependencies[i], is_scheduled);
    }
    executable->operations[node->index] = duplicate_operation(&node->operation);
    executable->order[executable->node_count++] = node->index;
}

CudaResult cuGraphInstantiate(CudaGraphExec *executable, CudaGraph graph, CudaGraphNode *bad_node,
                              char *log, size_t log_capacity) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_object(graph, OBJECT_GRAPH));
    CudaGraphExec created = object_create(OBJECT_EXECUTABLE, sizeof *created);
    created->graph = graph;
    created->operations = allocate(graph->node_count, sizeof *created->operations);
    created->order = allocate(graph->node_count, sizeof *created->order);

    // Newest first, so that a missing dependency shows.
    bool *is_scheduled = allocate(graph->node_count, sizeof *is_scheduled);
    for (CudaGraphNode node = graph->newest; node; node = node->older) {
        schedule(created, node, is_scheduled);
    }
    free(is_scheduled);

    if (bad_node) {
        *bad_node = NULL;
    }
    if (log && log_capacity > 0) {
        log[0] = '\0';
    }
    counts.graph_instantiations++;
    *executable = created;
    return CUDA_OK;
}

CudaResult cuGraphExecKernelNodeSetParams(CudaGraphExec executable, CudaGraphNode node,
                                          const CudaKernelNode *kernel) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_own_object(executable, OBJECT_EXECUTABLE));
    // The node belongs to the original graph, and is destroyed with it.
    CHECK(check_object(executable->graph, OBJECT_GRAPH));
    if (!node || node->graph != executable->graph || node->index >= executable->node_count) {
        return MISUSE(CUDA_INVALID_VALUE, "the node was not in the graph when it was instantiated");
    }
    Operation *operation = &executable->operations[node->index];
    if (operation->function != kernel->function) {
        return MISUSE(CUDA_INVALID_VALUE, "older drivers cannot change a node's kernel");
    }
    Operation updated;
    CHECK(make_launch(&updated, kernel));
    free(operation->owned);
    *operation = updated;
    counts.node_updates++;
    return CUDA_OK;
}

CudaResult cuGraphLaunch(CudaGraphExec executable, CudaStream stream) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_own_object(executable, OBJECT_EXECUTABLE));
    CHECK(resolve_stream(&stream));
    CHECK(check_not_capturing(stream));
    for (size_t i = 0; i < executable->node_count; i++) {
        CHECK(submit(stream, duplicate_operation(&executable->operations[executable->order[i]])));
    }
    counts.graph_launches++;
    return CUDA_OK;
}

CudaResult cuGraphExecDestroy(CudaGraphExec executable) {
    ENTER(NEEDS_INIT | RELEASES);
    CHECK(check_object(executable, OBJECT_EXECUTABLE));
    for (size_t i = 0; i < executable->node_count; i++) {
        free(executable->operations[i].owned);
    }
    free(executable->operations);
    free(executable->order);
    object_destroy(&executable->object);
    return CUDA_OK;
}
