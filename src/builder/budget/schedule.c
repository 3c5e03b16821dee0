#include "builder/budget/schedule.h"

#include "builder/budget/bands.h"

#include <stdlib.h>

enum {
    SMALLEST_STREAMED = 4096, // less would save no more than its step in the plan takes
    SHARES_TRIED = 16
};

typedef struct Candidate {
    Tensor *weights;
    int64_t bytes;
    int64_t reads; // in a run
} Candidate;

// The most often read first. Of equals the smaller, since every fetch has a fixed cost too.
static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left;
    const Candidate *b = right;
    if (a->reads != b->reads) {
        return a->reads > b->reads ? -1 : 1;
    }
    if (a->bytes != b->bytes) {
        return a->bytes < b->bytes ? -1 : 1;
    }
    return a->weights->id - b->weights->id;
}

static Candidate *rank_weights(const Survey *survey, const StretchList *path) {
    Graph *graph = survey->graph;
    int64_t *reads = WORK_NEW(graph->work, int64_t, (size_t)graph->tensor_count);
    for (int i = 0; i < path->count; i++) {
        const Stretch *stretch = &path->items[i];
        for (int node = stretch->first; node < stretch->first + stretch->count; node++) {
            const TensorList *weights = &survey->nodes[node].weights;
            for (int k = 0; k < weights->count; k++) {
                reads[weights->items[k]->id] += stretch->rounds;
            }
        }
    }
    Candidate *candidates = WORK_NEW(graph->work, Candidate, (size_t)survey->weights.count);
    for (int i = 0; i < survey->weights.count; i++) {
        Tensor *weights = survey->weights.items[i];
        candidates[i] = (Candidate){weights, typical_bytes(weights), reads[weights->id]};
    }
    qsort(candidates, (size_t)survey->weights.count, sizeof *candidates, compare_candidates);
    return candidates;
}

static int64_t unstreamable_bytes(const Survey *survey, bool streams) {
    int64_t total = 0;
    for (int i = 0; i < survey->weights.count; i++) {
        int64_t bytes = typical_bytes(survey->weights.items[i]);
        total += !streams || bytes < SMALLEST_STREAMED ? bytes : 0;
    }
    return total;
}

// Keeps as many weights resident as there is room for, and streams the rest.
static void place_weights(Schedule *schedule, int64_t available) {
    const Survey *survey = &schedule->survey;
    const Candidate *candidates = rank_weights(survey, &schedule->path);
    for (int i = 0; i < survey->weights.count; i++) {
        const Candidate *candidate = &candidates[i];
        if (candidate->bytes < SMALLEST_STREAMED) {
            continue;
        }
        if (schedule->bytes + candidate->bytes <= available) {
            schedule->bytes += candidate->bytes;
            continue;
        }
        LIST_PUSH(survey->graph->work, schedule->streamed, candidate->weights);
        double transfer = (double)candidate->bytes / survey->rates.stream_bytes_per_second;
        schedule->seconds += (double)candidate->reads * (survey->rates.launch + transfer);
    }
}

static Schedule schedule_within(Schedule schedule, const StretchList *stretches, int64_t limit) {
    schedule.path = quickest_path(&schedule.survey, stretches, limit);
    int64_t peak = 0;
    for (int i = 0; i < schedule.path.count; i++) {
        const Stretch *stretch = &schedule.path.items[i];
        peak = stretch->peak_bytes > peak ? stretch->peak_bytes : peak;
        schedule.seconds += stretch->extra_seconds;
    }
    schedule.bytes += peak;
    return schedule;
}

Schedule choose_schedule(const Survey *survey, int64_t available, bool streams) {
    Schedule empty = {.survey = *survey,
                      .memo = chain_memo_create(survey),
                      .bytes = unstreamable_bytes(survey, streams),
                      .seconds = survey->seconds};
    StretchList stretches = list_stretches(survey, empty.memo, streams);
    int64_t least = lowest_peak(survey, &stretches);
    least += least / 128; // the very last bytes cost bands of a single row
    int64_t most = available - empty.bytes > least ? available - empty.bytes : least;
    if (!streams) {
        return schedule_within(empty, &stretches, most);
    }
    // The last share tried leaves just enough for every weight.
    Schedule best = empty;
    for (int share = 0; share <= SHARES_TRIED + 1; share++) {
        int64_t limit = share <= SHARES_TRIED ? most - (most - least) * share / SHARES_TRIED
                                              : available - survey->weight_bytes;
        Schedule schedule = schedule_within(empty, &stretches, limit > least ? limit : least);
        place_weights(&schedule, available);
        best = share == 0 || schedule.seconds < best.seconds ? schedule : best;
    }
    return best;
}

static void log_chain(const Graph *graph, const Stretch *stretch) {
    Node *const *nodes = graph->nodes.items + stretch->first;
    log_message(work_logger(graph->work), THIMBLE_LOG_VERBOSE,
                "%d steps, from \"%s\" to \"%s\", run in %lld rounds of %lld along axis %d",
                stretch->count, nodes[0]->outputs[0]->name,
                nodes[stretch->count - 1]->outputs[0]->name, (long long)stretch->rounds,
                (long long)stretch->band, stretch->axis);
}

void apply_schedule(const Schedule *schedule) {
    Graph *graph = schedule->survey.graph;
    Chain *chain = WORK_NEW(graph->work, Chain, 1);
    NodeList nodes = {0};
    for (int i = 0; i < schedule->path.count; i++) {
        const Stretch *stretch = &schedule->path.items[i];
        for (int node = stretch->first; node < stretch->first + stretch->count; node++) {
            set_scratch_level(graph->nodes.items[node], stretch->scratch_level);
        }
        if (stretch->band == 0) {
            LIST_PUSH(graph->work, nodes, graph->nodes.items[stretch->first]);
            continue;
        }
        bool grows =
            chain_start(chain, &schedule->survey, schedule->memo, stretch->first, stretch->axis);
        while (grows && chain->count < stretch->count) {
            grows = chain_extend(chain);
        }
        log_chain(graph, stretch);
        run_in_bands(chain, stretch->band, stretch->thrift, &nodes);
    }
    graph->nodes = nodes;
    for (int i = 0; i < schedule->streamed.count; i++) {
        schedule->streamed.items[i]->is_streamed = true;
    }
}
