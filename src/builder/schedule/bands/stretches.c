#include "builder/schedule/bands/stretches.h"

#include <math.h>

// How much longer a chain takes whose kernels want linear rows, and get rings.
static const double RING_COST = 0.3;
// Bands along an inner axis have shorter runs, so each place in memory costs this much more.
static const double INNER_AXIS_COST = 0.25;

typedef struct StretchLister {
    const Survey *survey;
    bool streams;
    StretchList stretches;
} StretchLister;

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Adds the stretch as it is, and at each level of scratch that lowers its peak further.
// `tensor_bytes` has what is live at each of its nodes.
static void add_stretch(StretchLister *lister, Stretch plain, const int64_t *tensor_bytes) {
    int64_t lowest = INT64_MAX;
    for (int level = 0; level < lister->survey->scratch_levels; level++) {
        Stretch stretch = plain;
        stretch.scratch_level = level;
        for (int i = 0; i < stretch.count; i++) {
            const NodeCosts *costs = &lister->survey->nodes[stretch.first + i];
            int64_t bytes = tensor_bytes[i] + (lister->streams ? costs->weight_bytes : 0);
            stretch.peak_bytes = larger(stretch.peak_bytes, bytes + costs->scratch[level].bytes);
            stretch.extra_seconds += costs->scratch[level].extra_seconds;
        }
        if (stretch.peak_bytes < lowest) {
            LIST_PUSH(lister->survey->graph->work, lister->stretches, stretch);
            lowest = stretch.peak_bytes;
        }
    }
}

// Tries bands of 1, 2, 3, 4, 5, 6, 8, 10, 12, 16... granules.
static int64_t next_multiple(int64_t multiple) {
    int64_t power = 1;
    while (power * 8 <= multiple) {
        power *= 2;
    }
    return multiple + (multiple == 6 * power ? 2 * power : power);
}

// Adds each level of thrift that lowers the peak further. Returns false if none lowers it at all.
static bool add_band(StretchLister *lister, const Chain *chain, int64_t band, double weight) {
    enum {
        MOST_ROUNDS = 512
    };
    const Rates *rates = &lister->survey->rates;
    int64_t plain_peak = 0;
    double plain_seconds = 0;
    double seconds_per_round = 0;
    for (int i = 0; i < chain->count; i++) {
        const NodeCosts *costs = &lister->survey->nodes[chain->first + i];
        plain_peak = larger(plain_peak, costs->live_bytes);
        plain_seconds += costs->seconds;
        seconds_per_round += costs->launches * rates->launch +
                             (double)costs->weight_bytes / rates->reread_bytes_per_second;
    }
    Stretch stretch = {.first = chain->first,
                       .count = chain->count,
                       .axis = chain->links[0].axis,
                       .band = band,
                       .rounds = chain_rounds(chain, band)};
    int64_t lowest = plain_peak;
    for (; stretch.thrift < THRIFT_LEVELS; stretch.thrift++) {
        ChainUse use;
        measure_chain(chain, band, stretch.thrift, &use);
        int64_t peak = use.peak_bytes;
        stretch.extra_seconds = weight * ((double)(stretch.rounds - 1) * seconds_per_round +
                                          (double)stretch.rounds * use.copy_launches * rates->copy);
        if (lister->survey->wants_linear_rows && stretch.thrift + 1 == THRIFT_LEVELS) {
            stretch.extra_seconds += RING_COST * plain_seconds;
        }
        if (peak < lowest && stretch.rounds <= MOST_ROUNDS) {
            add_stretch(lister, stretch, use.live_bytes);
        }
        lowest = peak < lowest ? peak : lowest;
    }
    return lowest < plain_peak;
}

// `place` is that of its axis in memory, from the outermost.
static void add_chain(StretchLister *lister, const Chain *chain, int place) {
    double weight = 1 + INNER_AXIS_COST * place;
    int64_t multiple = 1;
    while (multiple * chain->granule < chain->links[0].rows &&
           add_band(lister, chain, multiple * chain->granule, weight)) {
        multiple = next_multiple(multiple);
    }
}

// A long chain is worth starting and ending only where little is carried. Otherwise the choices
// would grow with the square of its length.
static bool is_narrow_place(const Survey *survey, int node) {
    if (node == 0 || node + 1 >= survey->graph->nodes.count) {
        return true;
    }
    int64_t carried = survey->nodes[node].carried_bytes;
    return carried < survey->nodes[node - 1].carried_bytes &&
           carried <= survey->nodes[node + 1].carried_bytes;
}

StretchList list_stretches(const Survey *survey, ChainMemo *memo, bool streams) {
    enum {
        SHORT_CHAIN = 24,
        MOST_PLACES = 3 // the outermost axes, along which bands are tried
    };
    StretchLister lister = {survey, streams};
    const NodeList *nodes = &survey->graph->nodes;
    Chain *chain = WORK_NEW(survey->graph->work, Chain, 1);
    for (int first = 0; first < nodes->count; first++) {
        Stretch alone = {.first = first, .count = 1, .rounds = 1};
        add_stretch(&lister, alone, &survey->nodes[first].live_bytes);
        const Tensor *output = nodes->items[first]->outputs[0];
        for (int place = 0; place + 1 < output->shape.rank && place < MOST_PLACES; place++) {
            if (!chain_start(chain, survey, memo, first, output->order[place])) {
                continue;
            }
            while ((chain->count < SHORT_CHAIN || is_narrow_place(survey, first)) &&
                   chain_extend(chain)) {
                if (chain->count <= SHORT_CHAIN || is_narrow_place(survey, first + chain->count)) {
                    add_chain(&lister, chain, place);
                }
            }
        }
    }
    return lister.stretches;
}

// ---- Paths ----

int64_t lowest_peak(const Survey *survey, const StretchList *stretches) {
    int count = survey->graph->nodes.count;
    int64_t *from = WORK_NEW(survey->graph->work, int64_t, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        from[i] = INT64_MAX;
    }
    for (int i = stretches->count - 1; i >= 0; i--) {
        const Stretch *stretch = &stretches->items[i];
        int64_t peak = larger(stretch->peak_bytes, from[stretch->first + stretch->count]);
        from[stretch->first] = peak < from[stretch->first] ? peak : from[stretch->first];
    }
    return from[0];
}

typedef struct Way {
    double seconds; // from a node to the end
    const Stretch *next;
} Way;

StretchList quickest_path(const Survey *survey, const StretchList *stretches, int64_t limit) {
    Work *work = survey->graph->work;
    int count = survey->graph->nodes.count;
    Way *from = WORK_NEW(work, Way, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        from[i].seconds = INFINITY;
    }
    for (int i = stretches->count - 1; i >= 0; i--) {
        const Stretch *stretch = &stretches->items[i];
        double seconds = stretch->extra_seconds + from[stretch->first + stretch->count].seconds;
        if (stretch->peak_bytes <= limit && seconds < from[stretch->first].seconds) {
            from[stretch->first] = (Way){seconds, stretch};
        }
    }
    StretchList path = {0};
    for (int node = 0; from[node].next; node += from[node].next->count) {
        LIST_PUSH(work, path, *from[node].next);
    }
    return path;
}
