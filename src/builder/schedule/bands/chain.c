#include "builder/schedule/bands/chain.h"

#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/schedule/bands/reach.h"

#include <math.h>

enum {
    COARSEST_GRANULE = 256
};

// Slopes and scales are ratios of small integers, held in doubles.
static const double TOLERANCE = 1e-7;

typedef struct NodeMemo {
    Node product;
    ExprList loads;
    Reach *reaches; // for each load and each axis of its tensor; a slope of 0 where not yet known
} NodeMemo;

struct ChainMemo {
    NodeMemo *nodes;
};

ChainMemo *chain_memo_create(const Survey *survey) {
    const NodeList *nodes = &survey->graph->nodes;
    Work *work = survey->graph->work;
    ChainMemo *memo = WORK_NEW(work, ChainMemo, 1);
    memo->nodes = WORK_NEW(work, NodeMemo, (size_t)nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        NodeMemo *node = &memo->nodes[i];
        node->product = node_as_product(nodes->items[i]);
        node->loads = node_loads(&node->product);
        node->reaches = WORK_NEW(work, Reach, (size_t)node->loads.count * MAX_RANK);
    }
    return memo;
}

static Reach reach_of(NodeMemo *node, int load, int tensor_axis) {
    Reach *reach = &node->reaches[load * MAX_RANK + tensor_axis];
    if (reach->slope == 0 && reach->axis == 0) {
        *reach = find_reach(&node->product, node->loads.items[load], tensor_axis);
    }
    return *reach;
}

static ChainFlow *find_flow(Chain *chain, const Tensor *tensor) {
    for (int i = chain->flow_count - 1; i >= 0; i--) {
        if (chain->flows[i].tensor == tensor) {
            return &chain->flows[i];
        }
    }
    return NULL;
}

// A product's columns are left alone: its weights are packed along them.
static bool can_window(const Node *node, int axis) {
    int rank = node->outputs[0]->shape.rank;
    bool is_columns = node->left && axis == node_channel_axis(node);
    return node_takes_windows(node) && axis >= 0 && axis < rank && !is_columns &&
           (!node->group || node->group->row_axes >> axis & 1) && !(node->reduced >> axis & 1) &&
           budgeted_size(node->extents[axis]) > 1;
}

static bool add_link(Chain *chain, Link link) {
    const Node *node = chain->survey->graph->nodes.items[chain->first + chain->count];
    if (!can_window(node, link.axis)) {
        return false;
    }
    int64_t granule = chain->granule;
    while (fabs(remainder(link.scale * (double)granule, 1)) > TOLERANCE &&
           granule <= COARSEST_GRANULE) {
        granule += chain->granule;
    }
    if (granule > COARSEST_GRANULE) {
        return false;
    }
    // The slices of one tensor must all keep step, for its readers.
    const Tensor *stored = tensor_storage(node->outputs[0]);
    const ChainFlow *sibling = find_flow(chain, stored);
    bool follows = sibling && chain->survey->spans[stored->id].is_read;
    const Link *leader = follows ? &chain->links[sibling->link] : &link;
    if (leader->axis != link.axis || leader->lag != link.lag || leader->scale != link.scale) {
        return false;
    }
    chain->granule = granule;
    link.rows = budgeted_size(node->extents[link.axis]);
    for (int i = 0; i < node->output_count && !sibling; i++) {
        chain->flows[chain->flow_count++] =
            (ChainFlow){tensor_storage(node->outputs[i]), chain->count};
    }
    chain->links[chain->count++] = link;
    return true;
}

bool chain_start(Chain *chain, const Survey *survey, ChainMemo *memo, int first, int axis) {
    chain->survey = survey;
    chain->memo = memo;
    chain->first = first;
    chain->count = 0;
    chain->flow_count = 0;
    chain->granule = 1;
    return add_link(chain, (Link){.axis = axis, .scale = 1});
}

// Derives a link from what its node reads of the chain. Its axis stays -1 if that is nothing.
static bool follow_flows(Chain *chain, NodeMemo *node, Link *link) {
    for (int i = 0; i < node->loads.count; i++) {
        const ChainFlow *flow = find_flow(chain, node->loads.items[i]->tensor);
        if (!flow) {
            continue;
        }
        const Link *source = &chain->links[flow->link];
        Reach reach = reach_of(node, i, source->axis);
        double scale = reach.axis >= 0 ? source->scale / reach.slope : 0;
        bool disagrees = link->axis != reach.axis || fabs(link->scale - scale) > TOLERANCE;
        if (reach.axis < 0 || (link->axis >= 0 && disagrees)) {
            return false;
        }
        int64_t lag = (int64_t)floor((reach.high + (double)source->lag) / reach.slope + TOLERANCE);
        *link = (Link){reach.axis, scale, lag > link->lag ? lag : link->lag};
    }
    return true;
}

static void keep_rows_for(Chain *chain, NodeMemo *node, const Link *link) {
    for (int i = 0; i < node->loads.count; i++) {
        ChainFlow *flow = find_flow(chain, node->loads.items[i]->tensor);
        if (flow) {
            const Link *source = &chain->links[flow->link];
            Reach reach = reach_of(node, i, source->axis);
            double lowest = ceil(reach.low - reach.slope * (double)link->lag - TOLERANCE);
            int64_t kept = -source->lag - (int64_t)lowest;
            flow->kept_rows = kept > flow->kept_rows ? kept : flow->kept_rows;
        }
    }
}

bool chain_extend(Chain *chain) {
    const NodeList *nodes = &chain->survey->graph->nodes;
    int index = chain->first + chain->count;
    if (index == nodes->count || chain->count == MAX_LINKS ||
        !node_takes_windows(nodes->items[index])) {
        return false;
    }
    NodeMemo *node = &chain->memo->nodes[index];
    Link link = {.axis = -1};
    if (!follow_flows(chain, node, &link)) {
        return false;
    }
    if (link.axis < 0) {
        // A side branch. Any pace is right; this one lets it join the others later.
        link.axis = chain->links[0].axis;
        if (!can_window(nodes->items[index], link.axis)) {
            return false;
        }
        link.scale = simple_ratio(node->product.extents[link.axis],
                                  nodes->items[chain->first]->extents[link.axis]);
    }
    if (!add_link(chain, link)) {
        return false;
    }
    keep_rows_for(chain, node, &link);
    return true;
}

int64_t link_rate(const Link *link, int64_t band) {
    return llround(link->scale * (double)band);
}

int64_t chain_rounds(const Chain *chain, int64_t band) {
    int64_t rounds = 0;
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        int64_t rate = link_rate(link, band);
        int64_t needed = (link->rows + link->lag + rate - 1) / rate;
        rounds = needed > rounds ? needed : rounds;
    }
    return rounds;
}

int64_t flow_bytes(const Chain *chain, const ChainFlow *flow, int64_t rows) {
    return chain->survey->spans[flow->tensor->id].bytes / chain->links[flow->link].rows * rows;
}

static bool stays_whole(const Chain *chain, const ChainFlow *flow, int64_t band) {
    const TensorSpan *span = &chain->survey->spans[flow->tensor->id];
    const Link *link = &chain->links[flow->link];
    const Tensor *tensor = flow->tensor;
    // A ring along the innermost axis would break up the runs that kernels read as vectors.
    bool is_innermost = tensor->order[tensor->shape.rank - 1] == link->axis;
    return span->bytes == 0 || span->first_writer < chain->first ||
           span->last_reader >= chain->first + chain->count || is_innermost ||
           link_rate(link, band) + flow->kept_rows >= link->rows;
}

void chain_choose_storage(const Chain *chain, int64_t band, int thrift, FlowStorage *storage) {
    // How many times smaller than the largest a band may be, and still repay its copies.
    static const int LARGEST_RATIO[THRIFT_LEVELS] = {3, 5, 12};
    int64_t largest = 0;
    for (int i = 0; i < chain->flow_count; i++) {
        const ChainFlow *flow = &chain->flows[i];
        storage[i] = stays_whole(chain, flow, band) ? FLOW_WHOLE : FLOW_RING;
        int64_t bytes = flow_bytes(chain, flow, link_rate(&chain->links[flow->link], band));
        largest = storage[i] == FLOW_RING && bytes > largest ? bytes : largest;
    }
    for (int i = 0; i < chain->flow_count; i++) {
        const ChainFlow *flow = &chain->flows[i];
        if (storage[i] == FLOW_WHOLE) {
            continue;
        }
        int64_t rate = link_rate(&chain->links[flow->link], band);
        bool repays = (thrift > 0 || 2 * flow->kept_rows <= rate) &&
                      LARGEST_RATIO[thrift] * flow_bytes(chain, flow, rate) >= largest;
        if (chain->survey->wants_linear_rows && thrift + 1 < THRIFT_LEVELS) {
            storage[i] = flow->kept_rows <= rate ? FLOW_LINEAR : FLOW_RING;
        } else if (flow->kept_rows == 0 || repays) {
            storage[i] = FLOW_PASSING;
        }
    }
}

// A copy that runs beside the next link keeps its band alive for that, which must not raise the
// peak. `saved_bytes` has the bands that are copied after each link.
static void join_copies(const Chain *chain, const int64_t *saved_bytes, ChainUse *use) {
    use->copy_launches = 0;
    for (int i = 0; i < chain->count; i++) {
        if (saved_bytes[i] == 0) {
            continue;
        }
        if (i + 1 < chain->count && use->live_bytes[i + 1] + saved_bytes[i] <= use->peak_bytes) {
            use->live_bytes[i + 1] += saved_bytes[i];
            use->joins_copies[i + 1] = true;
        } else {
            use->copy_launches++;
        }
    }
}

void measure_chain(const Chain *chain, int64_t band, int thrift, ChainUse *use) {
    const Survey *survey = chain->survey;
    FlowStorage storage[COUNT_OF(chain->flows)];
    int64_t changes[MAX_LINKS + 1] = {survey->nodes[chain->first].carried_bytes};
    int64_t saved_bytes[MAX_LINKS] = {0};
    *use = (ChainUse){0};
    chain_choose_storage(chain, band, thrift, storage);
    for (int i = 0; i < chain->flow_count; i++) {
        const ChainFlow *flow = &chain->flows[i];
        const TensorSpan *span = &survey->spans[flow->tensor->id];
        if (storage[i] == FLOW_WHOLE) {
            changes[0] += span->first_writer >= chain->first ? span->bytes : 0;
            continue;
        }
        int64_t rows = link_rate(&chain->links[flow->link], band);
        int64_t band_bytes =
            flow_bytes(chain, flow, rows + (storage[i] == FLOW_LINEAR ? flow->kept_rows : 0));
        changes[0] += flow_bytes(chain, flow, flow->kept_rows);
        if (storage[i] == FLOW_RING) {
            changes[0] += band_bytes;
            continue;
        }
        changes[flow->link] += band_bytes;
        changes[span->last_reader - chain->first + 1] -= band_bytes;
        if (flow->kept_rows > 0) {
            use->copy_launches += storage[i] == FLOW_LINEAR ? 2 : 1;
            saved_bytes[span->last_reader - chain->first] += band_bytes;
        }
    }
    for (int i = 0; i < chain->count; i++) {
        use->live_bytes[i] = (i > 0 ? use->live_bytes[i - 1] : 0) + changes[i];
        use->peak_bytes =
            use->live_bytes[i] > use->peak_bytes ? use->live_bytes[i] : use->peak_bytes;
    }
    if (survey->joins_launches) {
        join_copies(chain, saved_bytes, use);
    }
}
