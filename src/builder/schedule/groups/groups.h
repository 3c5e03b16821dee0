// Forms the groups of a fused graph; see ir/group.h. Each kind has a file that finds it.
#ifndef THIMBLE_BUILDER_SCHEDULE_GROUPS_GROUPS_H
#define THIMBLE_BUILDER_SCHEDULE_GROUPS_GROUPS_H

#include "builder/plan/target.h"

// A group is formed if one of the targets would run it as one kernel, or could in bands.
void form_groups(Graph *graph, Target *const *targets, int target_count);

// The same for projections and excitations, which only save launches. A budget could not cut their
// weights.
void form_projections(Graph *graph, Target *const *targets, int target_count);

typedef struct ChainSearch {
    Graph *graph;
    Target *const *targets;
    int target_count;
    bool has_budget; // which cannot cut a chain's weights
} ChainSearch;

// A chain of convolutions is formed if all the targets have a kernel for it, and it saves time.
void form_conv_chains(const ChainSearch *search);

// A group's node, and the graph's nodes that it replaces. It runs in place of the last of those.
typedef struct FoundGroup {
    Node *node;
    NodeList replaced;
} FoundGroup;

typedef LIST(FoundGroup) FoundGroupList;

// Whether its result may do without an address, and it may run where its reader does.
bool may_be_inner_member(const Node *node);

// Looks for a group that begins at `first`. `readers` is from find_readers.
typedef bool FindGroup(Node *first, const NodeList *readers, FoundGroup *found);

FindGroup find_softmax_attention; // or any whose weights depend on their whole row
FindGroup find_pointwise_attention;
FindGroup find_normalized_projection;
FindGroup find_gated_projection;
FindGroup find_excitation;
FoundGroupList find_conv_chains(const ChainSearch *search);

#endif
