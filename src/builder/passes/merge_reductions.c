// Joins reductions of one tensor over the same axes, such as a mean and a variance, into a node
// with several outputs that reads the tensor once.
#include "builder/ir/node.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static bool is_live_reduction(const Node *node) {
    // What reads a symbol of the run may not move up, past the node that sets it.
    bool can_move = !node->outputs[0]->is_frozen && !(node->values[0]->contents & HAS_REPEAT_INDEX);
    return can_move && node->kind == NODE_MAP && node_shrinks(node) &&
           node->outputs[0]->producer == node;
}

static bool have_one_domain(const Node *a, const Node *b) {
    if (a->axis_count != b->axis_count || a->reduced != b->reduced || a->repeat != b->repeat) {
        return false;
    }
    for (int axis = 0; axis < a->axis_count; axis++) {
        if (a->extents[axis] != b->extents[axis]) {
            return false;
        }
    }
    return shape_equal(&a->outputs[0]->shape, &b->outputs[0]->shape);
}

static bool can_run_at(const Node *node, int position, const int *positions) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        if (positions[inputs.items[i]->id] >= position) {
            return false;
        }
    }
    return true;
}

static void try_merge(Node *first, const Node *later) {
    Node merged = *later;
    merged.output_count = first->output_count + 1;
    for (int i = 0; i < first->output_count; i++) {
        merged.outputs[i] = first->outputs[i];
        merged.values[i] = first->values[i];
    }
    merged.outputs[first->output_count] = later->outputs[0];
    merged.values[first->output_count] = later->values[0];
    if (is_within_fusion_limits(&merged)) {
        node_add_origins(&merged, first);
        *first = merged;
        later->outputs[0]->producer = first;
    }
}

void merge_reductions(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = find_readers(graph);
    const int *positions = find_positions(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *first = graph->nodes.items[i];
        const Expr *source = is_live_reduction(first) ? largest_load(first) : NULL;
        if (!source) {
            continue;
        }
        const NodeList *siblings = &readers[source->tensor->id];
        for (int k = 0; k < siblings->count && first->output_count < MAX_MAP_OUTPUTS; k++) {
            const Node *later = siblings->items[k];
            if (positions[later->outputs[0]->id] > i && is_live_reduction(later) &&
                have_one_domain(first, later) && can_run_at(later, i, positions)) {
                try_merge(first, later);
            }
        }
    }
}
