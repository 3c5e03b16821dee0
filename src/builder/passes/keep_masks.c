// Keeps in FP32 what a float32 input adds to the scores of a softmax. It may be a mask, and callers
// fill those with anything down to the lowest float.
#include "builder/passes/flow.h"
#include "builder/passes/passes.h"

static bool carries_mask(const Expr *part, int argument) {
    Operation op = part->op;
    return op == OP_ADD || op == OP_SUBTRACT || op == OP_MULTIPLY || op == OP_SELECT ||
           op == OP_MIN || op == OP_MAX || op == OP_NEGATE || op == OP_REDUCE_MAX ||
           (op == OP_DIVIDE && argument == 0);
}

static void mark_scores(const Node *node, bool *is_score) {
    ExprList parts = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        const Expr *power = part->op == OP_EXP ? computation_of(part->arguments[0]) : NULL;
        if (power && power->op == OP_SUBTRACT && !expr_is_constant(power->arguments[1])) {
            TensorList sources = node_sources(node, part->arguments[0], carries_mask);
            for (int k = 0; k < sources.count; k++) {
                is_score[sources.items[k]->id] = true;
            }
        }
    }
}

void keep_masks(Graph *graph) {
    bool *is_score = new_marks(graph);
    bool *is_from_input = new_marks(graph);
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i];
        is_from_input[input->id] =
            input->type != THIMBLE_FLOAT16 && input->type != graph->half_type;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        mark_scores(graph->nodes.items[i], is_score);
    }
    Flow flow = find_flow(graph, carries_mask);
    spread_marks(&flow, flow.sources, is_score, NULL, NULL);
    spread_marks(&flow, flow.results, is_from_input, NULL, NULL);
    for (int i = 0; i < graph->nodes.count; i++) {
        Tensor *result = graph->nodes.items[i]->outputs[0];
        result->keeps_fp32 |= is_score[result->id] && is_from_input[result->id];
    }
}
