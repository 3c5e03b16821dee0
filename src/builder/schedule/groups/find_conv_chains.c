// Finds the groups of ir/conv_chain.h. Convolutions that feed only the next form a path, which is
// cut into the chains that save the most time.
#include "builder/ir/group.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/groups/groups.h"

#include <math.h>

enum {
    LARGEST_RANK = 4,
    MOST_UNCUT_WEIGHTS = 64 << 10 // more would raise the least budget
};

// The convolution that alone reads this one's result, as its input; or NULL.
static Node *next_link(const Node *conv, const NodeList *readers) {
    Tensor *result = conv->outputs[0];
    if (conv->kind != NODE_CONV || result->shape.rank > LARGEST_RANK ||
        readers[result->id].count != 1 || !may_be_inner_member(conv)) {
        return NULL;
    }
    Node *next = readers[result->id].items[0];
    bool is_link = next->kind == NODE_CONV && next->repeat == conv->repeat &&
                   shape_equal(&next->conv.input, &result->shape) &&
                   next->left == load_in_place(result) && !value_reads(next->right, result) &&
                   !value_reads(next->values[0], result);
    return is_link ? next : NULL;
}

static double seconds_saved(const ChainSearch *search, Node *const *convs, int count) {
    ConvChain chain = {.count = count};
    int64_t weights = 0;
    for (int i = 0; i < count; i++) {
        chain.convs[i] = convs[i];
        weights += shape_element_count(search->graph, &convs[i]->conv.weights)->max;
    }
    double seconds = search->has_budget && weights > MOST_UNCUT_WEIGHTS ? -INFINITY : 0;
    for (int i = 0; i < search->target_count && isfinite(seconds); i++) {
        const Target *target = search->targets[i];
        bool has_kernel = target->chain_saving && !(search->has_budget && target->chains_are_whole);
        seconds += has_kernel ? target->chain_saving(target, &chain) : -INFINITY;
    }
    return seconds;
}

static FoundGroup chain_of(Work *work, Node *const *convs, int count) {
    FoundGroup found = {0};
    for (int i = 0; i < count; i++) {
        LIST_PUSH(work, found.replaced, convs[i]);
    }
    uint32_t all_but_channels = ((1U << convs[0]->axis_count) - 1) & ~(1U << 1);
    found.node = group_node(GROUP_CONV_CHAIN, found.replaced, all_but_channels);
    return found;
}

// The best way to run a path up to some point.
typedef struct PathCut {
    double seconds_saved;
    int last_length;
} PathCut;

static void cut_path(const ChainSearch *search, const NodeList *path, FoundGroupList *chains) {
    Work *work = search->graph->work;
    PathCut *best = WORK_NEW(work, PathCut, (size_t)path->count + 1);
    for (int end = 1; end <= path->count; end++) {
        best[end] = (PathCut){best[end - 1].seconds_saved, 1};
        for (int length = 2; length <= end && length <= LONGEST_CONV_CHAIN; length++) {
            double seconds = best[end - length].seconds_saved +
                             seconds_saved(search, path->items + end - length, length);
            best[end] = seconds > best[end].seconds_saved ? (PathCut){seconds, length} : best[end];
        }
    }
    for (int end = path->count; end > 0; end -= best[end].last_length) {
        int length = best[end].last_length;
        if (length > 1) {
            LIST_PUSH(work, *chains, chain_of(work, path->items + end - length, length));
        }
    }
}

FoundGroupList find_conv_chains(const ChainSearch *search) {
    Graph *graph = search->graph;
    const NodeList *readers = find_readers(graph);
    bool *is_on_path = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    FoundGroupList chains = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        NodeList path = {0};
        for (Node *node = graph->nodes.items[i];
             node && node->kind == NODE_CONV && !is_on_path[node->outputs[0]->id];
             node = next_link(node, readers)) {
            is_on_path[node->outputs[0]->id] = true;
            LIST_PUSH(graph->work, path, node);
        }
        if (path.count > 1) {
            cut_path(search, &path, &chains);
        }
    }
    return chains;
}
