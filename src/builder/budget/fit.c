// Schedules are chosen by estimates, but an engine is accepted only by its exact total. One that is
// over teaches the next attempt how much to leave aside.
#include "builder/budget/fit.h"

#include "base/values.h"
#include "builder/budget/attempt.h"

enum {
    KIB = 1 << 10,
    DEFAULT_THREADS = 2,
    SMALLEST_PIECE = 512 * KIB,
    LARGEST_PIECE = 8 * MIB,
    PIECES_IN_BUDGET = 8,
    FIRST_MARGIN = 8 * KIB, // four times as much after each further write
    MOST_WRITES = 5
};

static bool fits(const Attempt *attempt) {
    return attempt->schedule.bytes <= attempt->available;
}

static bool is_better(const Attempt *a, const Attempt *b) {
    if (a->is_redundant) {
        return false;
    }
    if (!b) {
        return true;
    }
    if (fits(a) && fits(b)) {
        return a->schedule.seconds < b->schedule.seconds;
    }
    return a->schedule.bytes < b->schedule.bytes;
}

static int64_t piece_bytes_for(int64_t available) {
    int64_t share = available / PIECES_IN_BUDGET;
    if (share < SMALLEST_PIECE) {
        return SMALLEST_PIECE;
    }
    return share > LARGEST_PIECE ? LARGEST_PIECE : share;
}

// Returns the quickest attempt that is estimated to fit, or else the smallest.
static Attempt *plan_best(Work *work, const Build *build, int64_t available, int threads,
                          bool may_stream) {
    int64_t piece = piece_bytes_for(available);
    const Means choices[] = {
        {.streams = false},
        {.streams = true},
        {.streams = true, .piece_bytes = piece},
        {.recomputes = true},
        {.recomputes = true, .streams = true},
        {.recomputes = true, .streams = true, .piece_bytes = piece},
    };
    Attempt *best = NULL;
    bool can_recompute = true;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        Means means = choices[i];
        means.threads = threads;
        bool is_free =
            best && fits(best) && best->schedule.seconds == best->schedule.survey.seconds;
        if (is_free || (means.streams && !may_stream) || (means.recomputes && !can_recompute)) {
            continue;
        }
        Attempt *attempt = attempt_plan(work, build, means, available);
        can_recompute &= !(attempt->is_redundant && means.piece_bytes == 0);
        if (is_better(attempt, best)) {
            attempt_discard(best);
            best = attempt;
        } else {
            attempt_discard(attempt);
        }
    }
    return best;
}

// The copies of inputs and outputs: what the total has beside the schedule, at the least.
static int64_t port_bytes(const Build *build, const Graph *graph) {
    int64_t bytes = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        bytes += typical_bytes(graph->inputs.items[i]);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        bytes += typical_bytes(graph->outputs.items[i]) * (build->gpus.count ? 2 : 1);
    }
    return bytes;
}

// Returns false if no attempt fitted.
static bool publish_quickest(Work *work, const Build *build, int64_t aside, int threads) {
    int64_t budget = build->options->budget;
    for (int writes = 0; writes < MOST_WRITES; writes++) {
        Attempt *attempt =
            plan_best(work, build, budget - aside, threads, !build->options->no_streaming);
        if (!fits(attempt)) {
            attempt_discard(attempt);
            return false;
        }
        attempt_write(work, attempt);
        int64_t excess = attempt->memory.total - budget;
        if (excess <= 0) {
            attempt_publish(work, attempt, budget);
            return true;
        }
        int64_t margin = (int64_t)FIRST_MARGIN << (2 * writes);
        aside = attempt->memory.total - attempt->schedule.bytes + margin;
        log_message(work_logger(work), THIMBLE_LOG_VERBOSE,
                    "that plan is %lld bytes over the budget; trying again", (long long)excess);
        attempt_discard(attempt);
    }
    return false;
}

// Streaming has bookkeeping of its own, which can outweigh the weights of a small model.
static Attempt *write_smallest(Work *work, const Build *build, int threads) {
    Attempt *first = plan_best(work, build, 0, threads, !build->options->no_streaming);
    attempt_write(work, first);
    const thimble_memory *memory = &first->memory;
    if (memory->streamed == 0 || memory->streamed > MIB) {
        return first;
    }
    Attempt *resident = plan_best(work, build, 0, threads, false);
    attempt_write(work, resident);
    bool wins = resident->memory.total < memory->total;
    attempt_discard(wins ? first : resident);
    return wins ? resident : first;
}

static _Noreturn void refuse(Work *work, const Build *build, const Attempt *smallest) {
    const thimble_memory *memory = &smallest->memory;
    Text message = {work};
    text_append(&message, "a budget of %s cannot be met; the smallest that can is %s: ",
                size_text_rounded_up(build->options->budget).text,
                size_text_rounded_up(memory->total).text);
    text_append(&message, "%s of inputs and outputs, %s of weights",
                size_text_rounded_up(memory->io).text, size_text_rounded_up(memory->weights).text);
    text_append(&message, ", %s of code and bookkeeping",
                size_text_rounded_up(memory->code + memory->bookkeeping).text);
    text_append(&message, ", and %s of activations",
                size_text_rounded_up(memory->activations).text);
    if (smallest->peak_steps[0]) {
        text_append(&message, ", which peak at %s", smallest->peak_steps);
    }
    bool can_halve = smallest->draft.plan.precision == THIMBLE_PRECISION_FP32;
    text_append(&message, ". Raise the budget%s%s, or use smaller shapes",
                build->options->no_streaming ? ", leave out `no_streaming`" : "",
                can_halve ? ", try `precision=fp16`" : "");
    work_fail(work, THIMBLE_ERROR_OVER_CAP, "%s", text_string(&message));
}

void build_within_budget(const Build *build, Graph *graph, const EngineRequest *request) {
    Work *work = graph->work;
    int64_t budget = build->options->budget;
    int threads = build->options->threads ? build->options->threads : DEFAULT_THREADS;
    assume_largest_shapes(graph, request);
    if (budget != THIMBLE_BUDGET_MIN &&
        publish_quickest(work, build, port_bytes(build, graph), threads)) {
        return;
    }
    Attempt *smallest = write_smallest(work, build, build->options->threads ? threads : 1);
    if (budget != THIMBLE_BUDGET_MIN && smallest->memory.total > budget) {
        refuse(work, build, smallest);
    }
    attempt_publish(work, smallest, budget == THIMBLE_BUDGET_MIN ? smallest->memory.total : budget);
}
