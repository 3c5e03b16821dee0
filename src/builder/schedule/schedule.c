#include "builder/schedule/schedule.h"

#include "builder/schedule/bands/bands.h"

#include <math.h>
#include <stdlib.h>

enum {
    SMALLEST_STREAMED = 4096, // less would save no more than its step in the plan takes
    ARENA_DIGITS = 6          // of the limits that are tried for the arena
};

typedef struct Candidate {
    Tensor *weights;
    int64_t bytes;
    int64_t reads; // in a run
} Candidate;

typedef LIST(Candidate) CandidateList;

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

// Those that can be streamed.
static CandidateList rank_weights(const Survey *survey, const StretchList *path) {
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
    CandidateList candidates = {0};
    for (int i = 0; i < survey->weights.count; i++) {
        Tensor *weights = survey->weights.items[i];
        Candidate candidate = {weights, budgeted_bytes(weights), reads[weights->id]};
        if (candidate.bytes >= SMALLEST_STREAMED) {
            LIST_PUSH(graph->work, candidates, candidate);
        }
    }
    if (candidates.count > 1) {
        qsort(candidates.items, (size_t)candidates.count, sizeof(Candidate), compare_candidates);
    }
    return candidates;
}

static int64_t unstreamable_bytes(const Survey *survey, bool streams) {
    int64_t total = 0;
    for (int i = 0; i < survey->weights.count; i++) {
        int64_t bytes = budgeted_bytes(survey->weights.items[i]);
        total += !streams || bytes < SMALLEST_STREAMED ? bytes : 0;
    }
    return total;
}

// What some of the candidates take while resident, and what they cost while streamed.
typedef struct Totals {
    int64_t bytes;
    double seconds;
} Totals;

// Entry i is for the first i.
static const Totals *add_up(const Survey *survey, const CandidateList *candidates) {
    Totals *totals = WORK_NEW(survey->graph->work, Totals, (size_t)candidates->count + 1);
    for (int i = 0; i < candidates->count; i++) {
        const Candidate *candidate = &candidates->items[i];
        double transfer = (double)candidate->bytes / survey->rates.stream_bytes_per_second;
        totals[i + 1] = (Totals){totals[i].bytes + candidate->bytes,
                                 totals[i].seconds +
                                     (double)candidate->reads * (survey->rates.launch + transfer)};
    }
    return totals;
}

// Keeps the first few candidates resident, fills the rest of the room from those that are read
// least, and streams the others. Taking each one that still fits could do worse with more room.
static void place_weights(Schedule *schedule, int64_t available) {
    const Survey *survey = &schedule->choices->survey;
    const CandidateList candidates = rank_weights(survey, &schedule->path);
    const Totals *totals = add_up(survey, &candidates);
    int count = candidates.count;
    int fillers = count;
    while (fillers > 0 &&
           candidates.items[fillers - 1].reads == candidates.items[count - 1].reads) {
        fillers--;
    }
    int64_t room = available - schedule->bytes;
    Totals best = {0};
    int kept = 0;
    int filled = fillers;
    for (int first = 0, end = count; first <= fillers && totals[first].bytes <= room; first++) {
        while (totals[first].bytes + totals[end].bytes - totals[fillers].bytes > room) {
            end--;
        }
        double saved = totals[first].seconds + totals[end].seconds - totals[fillers].seconds;
        if (saved > best.seconds) {
            best = (Totals){totals[first].bytes + totals[end].bytes - totals[fillers].bytes, saved};
            kept = first;
            filled = end;
        }
    }
    schedule->bytes += best.bytes;
    for (int i = kept; i < count; i++) {
        if (i < fillers || i >= filled) {
            LIST_PUSH(survey->graph->work, schedule->streamed, candidates.items[i].weights);
            schedule->seconds += totals[i + 1].seconds - totals[i].seconds;
        }
    }
}

static Schedule schedule_within(Schedule schedule, int64_t limit) {
    schedule.path = quickest_path(&schedule.choices->survey, &schedule.choices->stretches, limit);
    int64_t peak = 0;
    for (int i = 0; i < schedule.path.count; i++) {
        const Stretch *stretch = &schedule.path.items[i];
        peak = stretch->peak_bytes > peak ? stretch->peak_bytes : peak;
        schedule.seconds += stretch->extra_seconds;
    }
    schedule.bytes += peak;
    return schedule;
}

int64_t round_down_to_grid(int64_t bytes, int digits) {
    int dropped = 0;
    while (bytes >> (dropped + digits) > 0) {
        dropped++;
    }
    return bytes >> dropped << dropped;
}

double least_seconds(const Choices *choices, int64_t available) {
    const Survey *survey = &choices->survey;
    double excess = fmax(0, (double)(survey->weight_bytes - available));
    return survey->seconds + excess / survey->rates.stream_bytes_per_second;
}

Schedule choose_schedule(Choices *choices, int64_t available) {
    const Survey *survey = &choices->survey;
    if (!choices->memo) {
        choices->memo = chain_memo_create(survey);
        choices->stretches = list_stretches(survey, choices->memo, choices->streams);
        choices->least_peak = lowest_peak(survey, &choices->stretches);
        choices->least_peak += choices->least_peak / 128; // the last bytes cost bands of one row
    }
    const Schedule empty = {choices, .bytes = unstreamable_bytes(survey, choices->streams),
                            .seconds = survey->seconds};
    int64_t least = choices->least_peak;
    int64_t limit = available - empty.bytes > least ? available - empty.bytes : least;
    if (!choices->streams) {
        return schedule_within(empty, limit);
    }
    // A smaller arena leaves more room for weights, until its bands alone cost more than the best.
    Schedule best = {.seconds = INFINITY};
    limit += limit >> (ARENA_DIGITS - 2); // a path for a higher limit may still fit
    for (bool is_last = false; !is_last;) {
        limit = round_down_to_grid(limit, ARENA_DIGITS);
        is_last = limit <= least;
        Schedule schedule = schedule_within(empty, is_last ? least : limit);
        is_last |= schedule.seconds >= best.seconds;
        limit = schedule.bytes > empty.bytes ? schedule.bytes - empty.bytes - 1 : 0;
        if (schedule.bytes <= available || is_last) {
            place_weights(&schedule, available);
            best = schedule.seconds < best.seconds ? schedule : best;
        }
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
    const Choices *choices = schedule->choices;
    Graph *graph = choices->survey.graph;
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
            chain_start(chain, &choices->survey, choices->memo, stretch->first, stretch->axis);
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
