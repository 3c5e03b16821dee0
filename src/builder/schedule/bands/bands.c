#include "builder/schedule/bands/bands.h"

#include "builder/ir/layout.h"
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

// In the first rounds it may be negative.
static const Expr *band_start(const Link *link, int64_t rate, const Repeat *repeat) {
    return expr_plus(expr_times(repeat->index, rate), -link->lag);
}

static void put_in_repeat(Node *node, const Link *link, int64_t rate, const Repeat *repeat) {
    const Expr *start = band_start(link, rate, repeat);
    const Expr *begin = expr_max(start, expr_integer(start->graph, 0));
    const Expr *end = expr_min(expr_plus(start, rate), node->extents[link->axis]);
    node->windows[link->axis] = window_between(begin, end, rate);
    node->repeat = repeat;
    node->typical_round = (link->lag + rate - 1) / rate;
}

static void make_ring(Tensor *tensor, int axis, int64_t height, const Expr *origin) {
    store_as_ring(tensor, (Ring){axis, expr_integer(tensor->graph, height), origin});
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
    const Expr *is_older = expr_less(indices[rows->band->ring->axis], rows->begin);
    const Expr *is_valid = part->arguments[0];
    const Expr *older = expr_load_if(rows->kept, indices, expr_and(is_valid, is_older));
    return expr_select(is_older, older,
                       expr_load_if(rows->band, indices, expr_and(is_valid, expr_not(is_older))));
}

// The copies that carry a flow's kept rows from one round to the next. Either may be NULL.
typedef struct Carriers {
    Node *restore; // before its writer
    Node *save;    // after its last reader
} Carriers;

static Node *copy_rows(Tensor *to, Tensor *from, const Node *writer, Window rows) {
    Node *producer = to->producer;
    Node *copy = graph_map_node(to, load_in_place(from));
    to->producer = producer ? producer : copy;
    copy->windows[to->ring->axis] = rows;
    copy->repeat = writer->repeat;
    copy->typical_round = writer->typical_round;
    return copy;
}

// Gives the flow's band a buffer that lasts one round, and its kept rows a ring of their own.
static Carriers keep_rows_apart(const Chain *chain, const ChainFlow *flow, int64_t rate,
                                bool is_linear) {
    Node *const *nodes = chain->survey->graph->nodes.items + chain->first;
    const Node *writer = nodes[flow->link];
    const Link *link = &chain->links[flow->link];
    Tensor *tensor = flow->tensor;
    int64_t kept_rows = flow->kept_rows;
    const Expr *start = band_start(link, rate, writer->repeat);
    const Expr *oldest = expr_plus(start, -kept_rows);
    make_ring(tensor, link->axis, rate + (is_linear ? kept_rows : 0), is_linear ? oldest : NULL);
    tensor->lasts_one_round = true;
    Carriers carriers = {0};
    if (kept_rows == 0) {
        return carriers;
    }

    Tensor *kept = graph_tensor_like(tensor, &tensor->shape);
    make_ring(kept, link->axis, kept_rows, NULL);
    Window band = writer->windows[link->axis];
    const Expr *end = expr_add(band.begin, band.extent);
    const Expr *first_saved = expr_max(band.begin, expr_plus(end, -kept_rows));
    carriers.save = copy_rows(kept, tensor, writer, window_between(first_saved, end, kept_rows));
    if (is_linear) {
        Window older = window_between(expr_max(oldest, expr_integer(tensor->graph, 0)),
                                      expr_min(start, writer->extents[link->axis]), kept_rows);
        carriers.restore = copy_rows(tensor, kept, writer, older);
        return carriers;
    }
    for (int i = flow->link + 1; i < chain->count; i++) {
        node_rewrite(nodes[i], read_band_or_kept, &(KeptRows){tensor, kept, band.begin});
    }
    return carriers;
}

void run_in_bands(const Chain *chain, int64_t band, int thrift, NodeList *nodes) {
    Graph *graph = chain->survey->graph;
    const Repeat *repeat = make_repeat(chain, band);
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        put_in_repeat(graph->nodes.items[chain->first + i], link, link_rate(link, band), repeat);
    }

    ChainUse use;
    measure_chain(chain, band, thrift, &use);
    FlowStorage storage[COUNT_OF(chain->flows)];
    Carriers *carriers = WORK_NEW(graph->work, Carriers, (size_t)chain->flow_count);
    chain_choose_storage(chain, band, thrift, storage);
    for (int i = 0; i < chain->flow_count; i++) {
        const ChainFlow *flow = &chain->flows[i];
        const Link *link = &chain->links[flow->link];
        int64_t rate = link_rate(link, band);
        if (storage[i] == FLOW_RING) {
            make_ring(flow->tensor, link->axis, rate + flow->kept_rows, NULL);
        } else if (storage[i] != FLOW_WHOLE) {
            carriers[i] = keep_rows_apart(chain, flow, rate, storage[i] == FLOW_LINEAR);
        }
    }

    for (int link = 0; link < chain->count; link++) {
        int index = chain->first + link;
        for (int i = 0; i < chain->flow_count; i++) {
            if (carriers[i].restore && chain->flows[i].link == link) {
                LIST_PUSH(graph->work, *nodes, carriers[i].restore);
            }
        }
        graph->nodes.items[index]->joins_previous = use.joins_copies[link];
        LIST_PUSH(graph->work, *nodes, graph->nodes.items[index]);
        int first_copy = nodes->count;
        for (int i = 0; i < chain->flow_count; i++) {
            int last_reader = chain->survey->spans[chain->flows[i].tensor->id].last_reader;
            if (carriers[i].save && last_reader == index) {
                carriers[i].save->joins_previous = nodes->count > first_copy;
                LIST_PUSH(graph->work, *nodes, carriers[i].save);
            }
        }
    }
}
