#include "builder/plan/merges.h"

#include "builder/ir/branches.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/plan/in_place.h"

static bool is_stored_whole(const Tensor *tensor) {
    return !tensor->ring && !tensor->band && !tensor->slice && !tensor->is_frozen;
}

static bool has_layout_of(const Tensor *tensor, const Tensor *model) {
    Tensor twin = *model;
    twin.shape = tensor->shape;
    const Expr *indices[MAX_RANK];
    shape_indices(&tensor->shape, indices);
    return tensor->stored_type == model->stored_type &&
           tensor_stored_bytes(tensor) == tensor_stored_bytes(&twin) &&
           tensor_offset(tensor, indices) == tensor_offset(&twin, indices);
}

// By tensor id, how many nodes read it outside the branch that computes it.
static const int *count_outside_readers(Graph *graph) {
    int *counts = WORK_NEW(graph->work, int, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *reader = graph->nodes.items[i];
        TensorList inputs = node_inputs(reader);
        for (int k = 0; k < inputs.count; k++) {
            const Node *producer = inputs.items[k]->producer;
            counts[inputs.items[k]->id] += producer && producer->repeat != reader->repeat &&
                                           !node_repeat_below(reader, producer->repeat);
        }
    }
    return counts;
}

// Later nodes may overwrite the merged tensor, so the merge must be the last to read this one.
static bool can_move_in(const Tensor *result, const Tensor *merged, const int *outside_readers) {
    return result && result == result->producer->outputs[0] && tensor_is_in_arena(result) &&
           outside_readers[result->id] == 1 && is_stored_whole(result) && is_stored_whole(merged) &&
           has_layout_of(result, merged);
}

static Node *copy_in_branch(const Node *merge, const MergeArm *arm) {
    Node *copy = WORK_NEW(arm->value->graph->work, Node, 1);
    *copy = *merge;
    copy->repeat = arm->branch;
    copy->values[0] = arm->value;
    return copy;
}

NodeList split_merges(Graph *graph, Tensor **homes) {
    const int *outside_readers = NULL;
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        Tensor *merged = node->outputs[0];
        MergeArmList arms = merge_arms(node);
        if (arms.count > 0 && !outside_readers) {
            outside_readers = count_outside_readers(graph);
        }
        bool is_split = false;
        for (int k = 0; k < arms.count; k++) {
            if (can_move_in(arms.items[k].copied, merged, outside_readers)) {
                homes[arms.items[k].copied->id] = merged;
                is_split = true;
            }
        }
        if (!is_split) {
            LIST_PUSH(graph->work, nodes, node);
            continue;
        }
        homes[merged->id] = NULL;
        for (int k = 0; k < arms.count; k++) {
            const MergeArm *arm = &arms.items[k];
            bool is_empty =
                expr_is(expr_inside(shape_element_count(graph, &merged->shape), arm->branch), 0);
            if (!is_empty && !(arm->copied && homes[arm->copied->id] == merged)) {
                LIST_PUSH(graph->work, nodes, copy_in_branch(node, arm));
            }
        }
    }
    return nodes;
}
