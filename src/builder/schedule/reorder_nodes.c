// Greedy: of the nodes whose inputs exist, the next is the one that frees most, or else the first.
#include "builder/ir/node.h"
#include "builder/passes/usage.h"
#include "builder/schedule/rewrites.h"

typedef struct Reorderer {
    const TensorSpan *spans;
    TensorList *inputs; // by position
    int *missing;       // by position: inputs that do not exist yet
    int *unread;        // by tensor id: readers that have not run yet
    LIST(int) ready;
} Reorderer;

static int64_t peak_of(Graph *graph, const NodeList *nodes) {
    const TensorSpan *spans = find_spans(graph, nodes);
    int64_t *changes = WORK_NEW(graph->work, int64_t, (size_t)nodes->count + 1);
    for (int id = 0; id < graph->tensor_count; id++) {
        changes[spans[id].first_writer] += spans[id].bytes;
        changes[spans[id].last_reader + 1] -= spans[id].bytes;
    }
    int64_t live = 0;
    int64_t peak = 0;
    for (int i = 0; i < nodes->count; i++) {
        live += changes[i];
        peak = live > peak ? live : peak;
    }
    return peak;
}

static int64_t growth(const Reorderer *sorter, const Node *node, int position) {
    int64_t bytes = 0;
    for (int i = 0; i < node->output_count; i++) {
        bytes += sorter->spans[node->outputs[i]->id].bytes;
    }
    for (int i = 0; i < sorter->inputs[position].count; i++) {
        int id = sorter->inputs[position].items[i]->id;
        bytes -= sorter->unread[id] == 1 ? sorter->spans[id].bytes : 0;
    }
    return bytes;
}

// A node that adds nothing to the live bytes goes at once. For the others, the model knows best.
static int take_next(Reorderer *sorter, const NodeList *nodes) {
    int best = 0;
    int64_t least = INT64_MAX;
    for (int i = 0; i < sorter->ready.count; i++) {
        int position = sorter->ready.items[i];
        int64_t bytes = growth(sorter, nodes->items[position], position);
        int64_t rank = bytes <= 0 ? bytes - 1 : position;
        if (rank < least) {
            best = i;
            least = rank;
        }
    }
    int position = sorter->ready.items[best];
    sorter->ready.items[best] = sorter->ready.items[--sorter->ready.count];
    return position;
}

void reorder_nodes(Graph *graph) {
    Work *work = graph->work;
    const NodeList *nodes = &graph->nodes;
    if (!order_follows_tensors(graph)) {
        return;
    }
    const NodeList *readers = find_readers(graph);
    const int *positions = find_positions(graph);
    Reorderer sorter = {.spans = find_spans(graph, nodes),
                        .inputs = WORK_NEW(work, TensorList, (size_t)nodes->count),
                        .missing = WORK_NEW(work, int, (size_t)nodes->count),
                        .unread = WORK_NEW(work, int, (size_t)graph->tensor_count)};
    for (int i = 0; i < nodes->count; i++) {
        sorter.inputs[i] = node_inputs(nodes->items[i]);
        for (int k = 0; k < sorter.inputs[i].count; k++) {
            int id = sorter.inputs[i].items[k]->id;
            sorter.unread[id]++;
            sorter.missing[i] += positions[id] >= 0;
        }
        if (sorter.missing[i] == 0) {
            LIST_PUSH(work, sorter.ready, i);
        }
    }

    NodeList sorted = {0};
    while (sorter.ready.count > 0) {
        int position = take_next(&sorter, nodes);
        Node *node = nodes->items[position];
        LIST_PUSH(work, sorted, node);
        for (int k = 0; k < sorter.inputs[position].count; k++) {
            sorter.unread[sorter.inputs[position].items[k]->id]--;
        }
        for (int k = 0; k < node->output_count; k++) {
            const NodeList *next = &readers[node->outputs[k]->id];
            for (int r = 0; r < next->count; r++) {
                int reader = positions[next->items[r]->outputs[0]->id];
                if (--sorter.missing[reader] == 0) {
                    LIST_PUSH(work, sorter.ready, reader);
                }
            }
        }
    }
    if (peak_of(graph, &sorted) < peak_of(graph, nodes)) {
        graph->nodes = sorted;
    }
}
