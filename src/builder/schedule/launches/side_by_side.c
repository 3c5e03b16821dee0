// Moves each node up beside an earlier one that it does not depend on, as far as the peak of memory
// stays what it was. The nodes that stand side by side are a stage, and may share a launch.
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/usage.h"
#include "builder/schedule/launches/launches.h"
#include "builder/schedule/survey.h"

enum {
    MOST_STAGE_NODES = 4,
    FURTHEST_MOVE = 64 // in stages, which keeps the time linear
};

typedef struct GraphStage {
    int count;
    Node *nodes[MOST_STAGE_NODES];
    int64_t live_bytes; // a tensor with readers still to be placed counts to the end
} GraphStage;

typedef struct TensorStages {
    int ready; // the first stage that can read it
    int last_read;
    int placed_readers;
} TensorStages;

typedef struct Stager {
    const TensorSpan *spans;
    const NodeList *readers;
    int64_t peak;
    int64_t carried_bytes; // past the last stage
    TensorStages *tensors; // by id
    GraphStage *stages;
    int count;
    int first_open; // nothing moves into an earlier stage
} Stager;

static bool is_attention(const Node *node) {
    return node->group && node->group->kind == GROUP_ATTENTION;
}

// Attention may take over the maps that stand just before it.
static bool keeps_its_place(const Stager *stager, const Node *node) {
    const Tensor *output = node->outputs[0];
    const NodeList *readers = &stager->readers[output->id];
    bool is_prelude =
        node->kind == NODE_MAP && readers->count > 0 && is_attention(readers->items[0]);
    return node->opaque || node->generator || output->is_frozen || is_attention(node) || is_prelude;
}

static int choose_stage(const Stager *stager, const TensorList *inputs, int64_t bytes) {
    int earliest = stager->count - FURTHEST_MOVE;
    earliest = stager->first_open > earliest ? stager->first_open : earliest;
    for (int i = 0; i < inputs->count; i++) {
        int ready = stager->tensors[inputs->items[i]->id].ready;
        earliest = ready > earliest ? ready : earliest;
    }
    int chosen = stager->count;
    for (int i = stager->count - 1;
         i >= earliest && stager->stages[i].live_bytes + bytes <= stager->peak; i--) {
        chosen = stager->stages[i].count < MOST_STAGE_NODES ? i : chosen;
    }
    return chosen;
}

static void add_bytes_from(Stager *stager, int first, int64_t bytes) {
    for (int i = first; i < stager->count; i++) {
        stager->stages[i].live_bytes += bytes;
    }
    stager->carried_bytes += bytes;
}

static void place_node(Stager *stager, Node *node) {
    const TensorList inputs = node_inputs(node);
    int64_t bytes = 0;
    for (int i = 0; i < node->output_count; i++) {
        bytes += stager->spans[node->outputs[i]->id].bytes;
    }
    bool stays = keeps_its_place(stager, node);
    int place = stays ? stager->count : choose_stage(stager, &inputs, bytes);
    if (place == stager->count) {
        stager->stages[stager->count++].live_bytes = stager->carried_bytes;
    }
    stager->first_open = stays ? stager->count : stager->first_open;
    GraphStage *stage = &stager->stages[place];
    node->joins_previous = stage->count > 0;
    stage->nodes[stage->count++] = node;

    add_bytes_from(stager, place, bytes);
    for (int i = 0; i < node->output_count; i++) {
        TensorStages *output = &stager->tensors[tensor_storage(node->outputs[i])->id];
        output->ready = place + 1 > output->ready ? place + 1 : output->ready;
    }
    for (int i = 0; i < inputs.count; i++) {
        int id = inputs.items[i]->id;
        TensorStages *input = &stager->tensors[id];
        input->last_read = place > input->last_read ? place : input->last_read;
        if (++input->placed_readers == stager->readers[id].count) {
            add_bytes_from(stager, input->last_read + 1, -stager->spans[id].bytes);
        }
    }
}

void put_side_by_side(Graph *graph) {
    if (!order_follows_tensors(graph)) {
        return;
    }
    Stager stager = {.spans = find_spans(graph, &graph->nodes),
                     .readers = find_readers(graph),
                     .tensors = WORK_NEW(graph->work, TensorStages, (size_t)graph->tensor_count),
                     .stages = WORK_NEW(graph->work, GraphStage, (size_t)graph->nodes.count)};
    live_bytes_at_nodes(graph, &stager.peak);
    for (int i = 0; i < graph->nodes.count; i++) {
        place_node(&stager, graph->nodes.items[i]);
    }
    int position = 0;
    for (int i = 0; i < stager.count; i++) {
        for (int k = 0; k < stager.stages[i].count; k++) {
            graph->nodes.items[position++] = stager.stages[i].nodes[k];
        }
    }
}
