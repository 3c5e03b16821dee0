// Runs large attention a band of queries at a time on the CPU, budget or not. The scores then stay
// in the cache between their three steps, and take memory in proportion to the length.
#include "builder/budget/bands.h"
#include "builder/budget/rewrites.h"
#include "builder/ir/layout.h"

enum {
    LARGE_BYTES = 4 << 20,
    BAND_BYTES = 2 << 20,
    FEWEST_ROWS = 144, // each band gathers the keys and values again
    MOST_STEPS = 4
};

// Whether the chain has come to a matmul, with no other result needed after it.
static bool is_complete(const Chain *chain) {
    int last = chain->first + chain->count - 1;
    bool is_closed = chain->survey->graph->nodes.items[last]->kind == NODE_MATMUL;
    for (int i = 0; i + 1 < chain->flow_count; i++) {
        const Flow *flow = &chain->flows[i];
        is_closed &=
            chain->survey->spans[flow->tensor->id].last_reader <= last && flow->kept_rows == 0;
    }
    return is_closed && chain->granule == 1;
}

static bool find_chain(Chain *chain, const Survey *survey, ChainMemo *memo, int first) {
    const Node *node = survey->graph->nodes.items[first];
    const Tensor *scores = node->outputs[0];
    if (node->kind != NODE_MATMUL || survey->spans[scores->id].bytes < LARGE_BYTES ||
        value_is_constant(node->right) ||
        !chain_start(chain, survey, memo, first, scores->shape.rank - 2)) {
        return false;
    }
    while (chain->count < MOST_STEPS && chain_extend(chain)) {
        if (is_complete(chain)) {
            return true;
        }
    }
    return false;
}

void band_large_scores(Graph *graph) {
    const Survey survey = {graph, .wants_linear_rows = true,
                           .spans = find_spans(graph, &graph->nodes)};
    ChainMemo *memo = chain_memo_create(&survey);
    Chain *chain = WORK_NEW(graph->work, Chain, 1);
    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        int64_t band = 0;
        if (find_chain(chain, &survey, memo, i)) {
            int64_t rows = BAND_BYTES / flow_bytes(chain, &chain->flows[0], 1);
            band = rows > FEWEST_ROWS ? rows / FEWEST_ROWS * FEWEST_ROWS : FEWEST_ROWS;
        }
        if (band > 0 && 2 * band <= chain->links[0].rows) {
            run_in_bands(chain, band, 0, &nodes);
            i += chain->count - 1;
        } else {
            LIST_PUSH(graph->work, nodes, graph->nodes.items[i]);
        }
    }
    graph->nodes = nodes;
}
