// Gives a branch's result the type and layout of the output that it is merged into, if nothing else
// reads it. The branch then writes that output itself; see plan/merges.h.
#include "builder/ir/branches.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

void keep_merged_plain(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = NULL;
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.items[i];
        MergeArmList arms = leaves_engine(node->outputs[0]) ? merge_arms(node) : (MergeArmList){0};
        for (int k = 0; k < arms.count; k++) {
            Tensor *result = arms.items[k].copied;
            readers = readers ? readers : find_readers(graph);
            if (result && !result->is_frozen && readers[result->id].count == 1 &&
                result->type == node->outputs[0]->type) {
                result->is_plain = true;
            }
        }
    }
}
