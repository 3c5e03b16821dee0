#include "builder/budget/bands.h"

#include "builder/ir/node.h"
#include "builder/ir/views.h"

static const Expr *rows_of(const Chain *chain, int link) {
    const Node *node = chain->survey->graph->nodes.items[chain->first + link];
    return node->extents[chain->links[link].axis];
}

static const Repeat *make_repeat(const Chain *chain, int64_t band) {
    Graph *graph = chain->survey->graph;
    const Expr *rounds = expr_integer(graph, 0);
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        const Expr *rate = expr_integer(graph, link_rate(link, band));
        rounds = expr_max(rounds, expr_ceil_divide(expr_plus(rows_of(chain, i), link->lag), rate));
    }
    return graph_repeat(graph, rounds);
}

static Window window_between(const Expr *begin, const Expr *end, int64_t most) {
    Graph *graph = begin->graph;
    const Expr *extent = expr_max(expr_subtract(end, begin), expr_integer(graph, 0));
    return (Window){begin, expr_min(extent, expr_integer(graph, most))};
}

static void put_in_repeat(Node *node, const Link *link, int64_t rate, const Repeat *repeat) {
    const Expr *start = expr_plus(expr_times(repeat->index, rate), -link->lag);
    const Expr *begin = expr_max(start, expr_integer(start->graph, 0));
    const Expr *end = expr_min(expr_plus(start, rate), node->extents[link->axis]);
    node->windows[link->axis] = window_between(begin, end, rate);
    node->repeat = repeat;
    node->typical_round = (link->lag + rate - 1) / rate;
}

static void make_ring(Tensor *tensor, int axis, int64_t height) {
    tensor->ring_axis = axis;
    tensor->ring_height = expr_integer(tensor->graph, height);
}

typedef struct KeptRows {
    Tensor *band;
    Tensor *kept;
    const Expr *begin; // of the band
} KeptRows;

static const Expr *read_band_or_kept(const Expr *part, void *user) {
    const KeptRows *rows = user;
    if (part->op != OP_LOAD || part->tensor != rows->band) {
        return part;
    }
    const Expr *const *indices = part->arguments + 1;
    const Expr *is_older = expr_less(indices[rows->band->ring_axis], rows->begin);
    const Expr *is_valid = part->arguments[0];
    const Expr *older = expr_load_if(rows->kept, indices, expr_and(is_valid, is_older));
    return expr_select(is_older, older,
                       expr_load_if(rows->band, indices, expr_and(is_valid, expr_not(is_older))));
}

// Points the flow's readers at its kept rows too, and returns the copy that saves them.
static Node *keep_rows_apart(const Chain *chain, const Flow *flow) {
    Node *const *nodes = chain->survey->graph->nodes.items + chain->first;
    const Node *writer = nodes[flow->link];
    int axis = chain->links[flow->link].axis;
    Window band = writer->windows[axis];
    KeptRows rows = {flow->tensor, graph_tensor_like(flow->tensor, &flow->tensor->shape),
                     band.begin};
    make_ring(rows.kept, axis, flow->kept_rows);
    for (int i = flow->link + 1; i < chain->count; i++) {
        node_rewrite(nodes[i], read_band_or_kept, &rows);
    }

    Node *save = graph_map_node(rows.kept, load_in_place(flow->tensor));
    const Expr *end = expr_add(band.begin, band.extent);
    save->windows[axis] = window_between(expr_max(band.begin, expr_plus(end, -flow->kept_rows)),
                                         end, flow->kept_rows);
    save->repeat = writer->repeat;
    save->typical_round = writer->typical_round;
    return save;
}

void run_in_bands(const Chain *chain, int64_t band, int thrift, NodeList *nodes) {
    Graph *graph = chain->survey->graph;
    const Repeat *repeat = make_repeat(chain, band);
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        put_in_repeat(graph->nodes.items[chain->first + i], link, link_rate(link, band), repeat);
    }

    FlowStorage storage[COUNT_OF(chain->flows)];
    Node **saves = WORK_NEW(graph->work, Node *, (size_t)chain->flow_count);
    chain_choose_storage(chain, band, thrift, storage);
    for (int i = 0; i < chain->flow_count; i++) {
        const Flow *flow = &chain->flows[i];
        const Link *link = &chain->links[flow->link];
        if (storage[i] == FLOW_RING) {
            make_ring(flow->tensor, link->axis, link_rate(link, band) + flow->kept_rows);
        } else if (storage[i] == FLOW_PASSING) {
            make_ring(flow->tensor, link->axis, link_rate(link, band));
            flow->tensor->lasts_one_round = true;
            saves[i] = flow->kept_rows > 0 ? keep_rows_apart(chain, flow) : NULL;
        }
    }

    for (int index = chain->first; index < chain->first + chain->count; index++) {
        LIST_PUSH(graph->work, *nodes, graph->nodes.items[index]);
        for (int i = 0; i < chain->flow_count; i++) {
            if (saves[i] && chain->survey->spans[chain->flows[i].tensor->id].last_reader == index) {
                LIST_PUSH(graph->work, *nodes, saves[i]);
            }
        }
    }
}
