#include "builder/stages/scratch_limit.h"

#include "builder/ir/group.h"
#include "builder/plan/profiles.h"

#include <inttypes.h>

// The kernels are those for the opt shapes, but they also run at the largest.
static int64_t most_scratch(const EngineRequest *request, Target *target, const Node *node) {
    Graph *graph = node->outputs[0]->graph;
    int64_t most = 0;
    for (int profile = 0; profile < request->profile_count; profile++) {
        SymbolValues opt = profile_symbols(graph, request, profile, SHAPES_OPT);
        const Expr *scratch = measure_node(target, node, 1, &opt).scratch;
        SymbolValues largest = profile_symbols(graph, request, profile, SHAPES_LARGEST);
        int64_t bytes = expr_evaluate(scratch, &largest);
        most = bytes > most ? bytes : most;
    }
    return most;
}

static void limit_node(const EngineRequest *request, Target *target, Node *node, int64_t limit) {
    if (node->group && !target_fuses(target, node)) {
        for (int i = 0; i < node->group->members.count; i++) {
            limit_node(request, target, node->group->members.items[i], limit);
        }
        return;
    }
    if (most_scratch(request, target, node) <= limit) {
        return;
    }
    node->saves_scratch = true;
    int64_t least = most_scratch(request, target, node);
    if (least > limit) {
        Graph *graph = node->outputs[0]->graph;
        graph->origin = node->origins.count ? node->origins.items[0] : node->outputs[0]->name;
        graph_fail(graph, THIMBLE_ERROR_OVER_CAP,
                   "its kernel needs %" PRId64 " bytes of scratch, and the limit is %" PRId64
                   ". Raise the limit; scratch is a small part of an engine's memory, and `budget` "
                   "caps all of it",
                   least, limit);
    }
}

void limit_scratch(const Build *build, Graph *graph, const EngineRequest *request) {
    int64_t limit = build->options->scratch_limit;
    for (int i = 0; limit > 0 && i < request->target_count; i++) {
        Target *target = create_target(build, graph, i);
        for (int k = 0; k < graph->nodes.count; k++) {
            limit_node(request, target, graph->nodes.items[k], limit);
        }
    }
}
