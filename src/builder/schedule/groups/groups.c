#include "builder/schedule/groups/groups.h"

#include "builder/ir/group.h"
#include "builder/ir/node.h"
#include "builder/ir/verify.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"
#include "builder/plan/group_bands.h"

// No node is in two groups, so the earlier kinds have the first choice.
static FindGroup *const ATTENTION[] = {find_softmax_attention, find_pointwise_attention, NULL};
static FindGroup *const PROJECTIONS[] = {find_normalized_projection, find_gated_projection,
                                         find_excitation, NULL};

bool may_be_inner_member(const Node *node) {
    const Tensor *result = node->outputs[0];
    bool is_free = node->output_count == 1 && !leaves_engine(result) && !result->is_frozen;
    // It will run later than it does now, by when those may have been written again.
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        is_free &= !inputs.items[i]->is_frozen;
    }
    return is_free;
}

static bool is_wanted(const Node *node, Target *const *targets, int target_count) {
    Node thriftiest = *node;
    thriftiest.band_thrift = GROUP_THRIFT_LEVELS - 1;
    for (int i = 0; i < target_count; i++) {
        if (target_fuses(targets[i], node) ||
            (node->group->row_axes && group_needs_bands(&thriftiest, targets[i]))) {
            return true;
        }
    }
    return false;
}

// Returns false if another group has one of the nodes.
static bool take_nodes(Graph *graph, const int *positions, const FoundGroup *found) {
    const NodeList *replaced = &found->replaced;
    Node **place = NULL;
    for (int i = 0; i < replaced->count; i++) {
        const Node *node = replaced->items[i];
        if (graph->nodes.items[positions[node->outputs[0]->id]] != node) {
            return false;
        }
    }
    for (int i = 0; i < replaced->count; i++) {
        place = &graph->nodes.items[positions[replaced->items[i]->outputs[0]->id]];
        *place = i + 1 < replaced->count ? NULL : found->node;
    }
    found->node->outputs[0]->producer = found->node;
    return true;
}

static void close_gaps(Graph *graph, int formed) {
    NodeList *nodes = &graph->nodes;
    int kept = 0;
    for (int i = 0; i < nodes->count; i++) {
        if (nodes->items[i]) {
            nodes->items[kept++] = nodes->items[i];
        }
    }
    nodes->count = kept;
    remove_dead_nodes(graph, NULL);
    log_message(work_logger(graph->work), THIMBLE_LOG_VERBOSE, "groups formed: %d; nodes left: %d",
                formed, nodes->count);
    verify_graph(graph, "forming groups");
}

static void form(Graph *graph, FindGroup *const *finders, Target *const *targets,
                 int target_count) {
    const NodeList *readers = find_readers(graph);
    const int *positions = find_positions(graph);
    NodeList *nodes = &graph->nodes;
    int formed = 0;
    for (; *finders; finders++) {
        for (int i = 0; i < nodes->count; i++) {
            FoundGroup found = {0};
            formed += nodes->items[i] && (*finders)(nodes->items[i], readers, &found) &&
                      is_wanted(found.node, targets, target_count) &&
                      take_nodes(graph, positions, &found);
        }
    }
    close_gaps(graph, formed);
}

void form_groups(Graph *graph, Target *const *targets, int target_count) {
    form(graph, ATTENTION, targets, target_count);
}

void form_projections(Graph *graph, Target *const *targets, int target_count) {
    form(graph, PROJECTIONS, targets, target_count);
}

void form_conv_chains(const ChainSearch *search) {
    const FoundGroupList chains = find_conv_chains(search);
    const int *positions = find_positions(search->graph);
    for (int i = 0; i < chains.count; i++) {
        take_nodes(search->graph, positions, &chains.items[i]);
    }
    if (chains.count > 0) {
        close_gaps(search->graph, chains.count);
    }
}
