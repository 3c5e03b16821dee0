// The builder is the one judge of what is supported. Each group is checked, the node at which it
// fails is given up, and the rest are grouped again.
#include "partition.h"

#include "group.h"

#include <limits.h>
#include <string.h>

static thimble_status give_up(OfferedGraph *graph, OfferedNode *node, const char *reason,
                              thimble_error *error) {
    char *copy = NULL;
    TRY(pile_copy_text(&graph->pile, reason, &copy, error));
    node->obstacle = copy;
    return THIMBLE_OK;
}

// ---- One node at a time ----

static thimble_status screen_node(const ProviderSettings *settings, const OfferedGraph *graph,
                                  OfferedNode *node, thimble_graph *empty, thimble_error *error) {
    const thimble_node kind = {node->operator_name, .domain = node->domain};
    const char *provider = NULL;
    ASK(Node_GetEpName(node->original, &provider));
    if (provider && provider[0]) {
        node->obstacle = ""; // it is taken already
    } else if (graph->is_nested && settings->build.budget > 0) {
        node->obstacle =
            "a body is offered before the rest of the model, and would use up the budget";
    } else if (is_excluded(settings, node->operator_name)) {
        node->obstacle = "trt_op_types_to_exclude has it";
    } else if (!node->obstacle && !thimble_graph_has_operator(empty, &kind)) {
        node->obstacle = "Thimble lacks the operator, at this opset";
    }
    return THIMBLE_OK;
}

static thimble_status screen_nodes(const ProviderSettings *settings, OfferedGraph *graph,
                                   thimble_error *error) {
    thimble_graph *empty = NULL;
    thimble_status status = thimble_graph_create((int)graph->opset, NULL, &empty, error);
    for (size_t i = 0; status == THIMBLE_OK && i < graph->node_count; i++) {
        status = screen_node(settings, graph, &graph->nodes[i], empty, error);
    }
    thimble_graph_destroy(empty);
    return status;
}

// ---- Grouping ----

// A path that leaves Thimble and comes back arrives at a later stage. So the nodes of one stage can
// be fused without making a cycle.
typedef struct NodeStages {
    int earliest;
    int latest;
    bool is_of_constants; // it depends on no input
} NodeStages;

static int step_between(const OfferedNode *producer, const OfferedNode *reader) {
    return !producer->obstacle && reader->obstacle;
}

static void stage_early(const OfferedGraph *graph, const OfferedNode *node, NodeStages *stages) {
    NodeStages staging = {0, INT_MAX, !node->obstacle};
    for (size_t i = 0; i < node->inputs.count; i++) {
        const OfferedValue *input = node->inputs.items[i];
        if (input && input->producer) {
            const NodeStages *before = &stages[input->producer - graph->nodes];
            int stage = before->earliest + step_between(input->producer, node);
            staging.earliest = stage > staging.earliest ? stage : staging.earliest;
            staging.is_of_constants &= before->is_of_constants;
        } else if (input) {
            staging.is_of_constants &= input->is_constant;
        }
    }
    stages[node - graph->nodes] = staging;
}

// What only prepares weights, as DequantizeLinear does, waits for its first reader.
static int stage_late(const OfferedGraph *graph, const OfferedNode *node, NodeStages *stages) {
    const NodeStages *own = &stages[node - graph->nodes];
    int stage = own->is_of_constants && own->latest != INT_MAX ? own->latest : own->earliest;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const OfferedValue *input = node->inputs.items[i];
        if (input && input->producer) {
            int *latest = &stages[input->producer - graph->nodes].latest;
            int needed = stage - step_between(input->producer, node);
            *latest = needed < *latest ? needed : *latest;
        }
    }
    return stage;
}

// Returns the number of groups, of which some may be empty.
static int assign_groups(OfferedGraph *graph, NodeStages *stages) {
    int count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        stage_early(graph, &graph->nodes[i], stages);
    }
    for (size_t i = graph->node_count; i-- > 0;) {
        OfferedNode *node = &graph->nodes[i];
        int stage = stage_late(graph, node, stages);
        node->group = node->obstacle ? NO_GROUP : stage;
        count = node->group < count ? count : node->group + 1;
    }
    return count;
}

// ---- Checking a group ----

static bool reads_unknown_rank(const OfferedNode *node) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        const OfferedValue *input = node->inputs.items[i];
        if (input && !input->is_constant && input->port.shape.rank == THIMBLE_UNKNOWN &&
            (!input->producer || input->producer->obstacle ||
             input->producer->group != node->group)) {
            return true;
        }
    }
    return false;
}

static size_t count_obstacles(const NodeGroup *group) {
    size_t count = 0;
    for (size_t i = 0; i < group->node_count; i++) {
        count += group->nodes[i]->obstacle != NULL;
    }
    return count;
}

static thimble_status check_with_builder(const ProviderSettings *settings, NodeGroup *group,
                                         thimble_builder **builder, thimble_error *error) {
    const thimble_port *outputs = NULL;
    TRY(group_create_builder(group, NULL, builder, error));
    TRY(profiles_apply(&settings->profiles, group, *builder, error));
    TRY(thimble_builder_check(*builder, &outputs, NULL, error));
    for (size_t i = 0; i < group->outputs.count; i++) {
        const OfferedValue *output = group->outputs.items[i];
        if (outputs[i].type != output->port.type) {
            output->producer->obstacle = "Thimble would give its result another type";
        }
    }
    return THIMBLE_OK;
}

// If no one node is the cause, then the profiles are, or the lack of memory: that is a failure.
static thimble_status blame_node(OfferedGraph *graph, const NodeGroup *group,
                                 const thimble_builder *builder, thimble_status status,
                                 thimble_error *error) {
    const char *name = builder ? thimble_builder_failed_node(builder) : NULL;
    for (size_t i = 0; name && status != THIMBLE_ERROR_MEMORY && i < group->node_count; i++) {
        if (strcmp(group->nodes[i]->name, name) == 0) {
            return give_up(graph, group->nodes[i], error->message, error);
        }
    }
    return status;
}

// Gives up some of the nodes, or none if the group is good.
static thimble_status check_group(const ProviderSettings *settings, OfferedGraph *graph,
                                  NodeGroup *group, thimble_error *error) {
    for (size_t i = 0; i < group->node_count; i++) {
        OfferedNode *node = group->nodes[i];
        if (group->outputs.count == 0) {
            node->obstacle = "nothing reads its result";
        } else if (group->node_count < (size_t)settings->choices.fewest_nodes) {
            node->obstacle = "its group is smaller than trt_min_subgraph_size";
        } else if (reads_unknown_rank(node)) {
            node->obstacle = "ONNX Runtime does not know the rank of one of its inputs";
        }
    }
    if (group->node_count == 0 || count_obstacles(group) > 0) {
        return THIMBLE_OK;
    }
    thimble_builder *builder = NULL;
    thimble_status status = check_with_builder(settings, group, &builder, error);
    if (status != THIMBLE_OK) {
        status = blame_node(graph, group, builder, status, error);
    }
    thimble_builder_destroy(builder);
    return status;
}

static thimble_status settle_groups(const ProviderSettings *settings, OfferedGraph *graph,
                                    int *count, thimble_error *error) {
    NodeStages *stages = NULL;
    TAKE(&graph->pile, stages, graph->node_count);
    for (bool is_settled = false; !is_settled;) {
        *count = assign_groups(graph, stages);
        is_settled = true;
        for (int number = 0; number < *count; number++) {
            NodeGroup group;
            thimble_status status = group_collect(graph, number, &group, error);
            if (status == THIMBLE_OK) {
                status = check_group(settings, graph, &group, error);
                is_settled &= count_obstacles(&group) == 0;
            }
            pile_release(&group.pile);
            TRY(status);
        }
    }
    return THIMBLE_OK;
}

// ---- Claiming ----

thimble_status claim_nodes(OrtEpGraphSupportInfo *support, const OrtNode *const *nodes,
                           size_t count, thimble_error *error) {
    const OrtNodeFusionOptions fusion = {OLDEST_ORT_API, .drop_constant_initializers = true};
    ASK(GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes, count, &fusion));
    return THIMBLE_OK;
}

static void log_obstacles(const thimble_logger *logger, const OfferedGraph *graph) {
    for (size_t i = 0; i < graph->node_count; i++) {
        const OfferedNode *node = &graph->nodes[i];
        if (node->obstacle && node->obstacle[0]) {
            log_message(logger, THIMBLE_LOG_INFO, "leaving %s \"%s\" to ONNX Runtime: %s",
                        node->operator_name, node->name, node->obstacle);
        }
    }
}

thimble_status claim_groups(const ProviderSettings *settings, OfferedGraph *graph,
                            OrtEpGraphSupportInfo *support, thimble_error *error) {
    TRY(screen_nodes(settings, graph, error));
    int group_count = 0;
    TRY(settle_groups(settings, graph, &group_count, error));
    log_obstacles(&settings->logger, graph);

    const OrtNode **members = NULL;
    TAKE(&graph->pile, members, graph->node_count);
    for (int number = 0; number < group_count; number++) {
        size_t count = 0;
        for (size_t i = 0; i < graph->node_count; i++) {
            if (graph->nodes[i].group == number) {
                members[count++] = graph->nodes[i].original;
            }
        }
        if (count > 0) {
            TRY(claim_nodes(support, members, count, error));
        }
    }
    return THIMBLE_OK;
}
