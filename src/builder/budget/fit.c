// Schedules are chosen by estimates, but an engine is accepted only by its exact total. The plain
// engine is tried first. After it comes a ladder of schedules, each the quickest within some number
// of bytes, and the first to fit is taken. The rungs do not depend on the budget, which only says
// where to start, so a larger budget never ends on a lower rung.
#include "builder/budget/fit.h"

#include "base/cuda_facts.h"
#include "base/values.h"
#include "builder/budget/search.h"
#include "builder/plan/profiles.h"

enum {
    DEFAULT_THREADS = 2,
    RUNG_DIGITS = 7,
    // What the estimates leave out varies from one schedule to the next, so rungs are at least
    // about an eighth of it apart.
    RUNG_PADDING = 1 << (RUNG_DIGITS - 3)
};

// Every engine has these, so there is no need to plan one to refuse a budget below them.
static void require_room_for_ports(const Build *build, const Graph *graph) {
    bool copies_outputs = false;
    for (int i = 0; i < build->gpus.count; i++) {
        copies_outputs |= !is_jetson(build->gpus.items[i].architecture);
    }
    int64_t bytes = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        bytes += budgeted_bytes(graph->inputs.items[i]);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        int64_t output = budgeted_bytes(graph->outputs.items[i]);
        // A size with no bound has an error of its own.
        bytes += output < UNBOUNDED_BYTES ? output * (copies_outputs ? 2 : 1) : 0;
    }
    if (bytes > build->options->budget) {
        work_fail(graph->work, THIMBLE_ERROR_OVER_CAP,
                  "a budget of %s cannot be met: the inputs and outputs alone take %s. Raise the "
                  "budget, or use smaller shapes; `budget=min` gives the smallest engine",
                  size_text_rounded_up(build->options->budget).text,
                  size_text_rounded_up(bytes).text);
    }
}

static void publish(Work *work, const Pick *pick, int64_t budget) {
    log_message(work_logger(work), THIMBLE_LOG_VERBOSE, "a run is estimated at %.3f microseconds",
                pick->schedule.seconds * 1e6);
    attempt_publish(work, pick->attempt, budget);
}

// Returns false if no rung fitted. `plain` says what an engine takes beside its schedule.
static bool publish_quickest(Search *search, const thimble_memory *plain) {
    int64_t budget = search->build->options->budget;
    int64_t aside = plain->total - plain->activations - plain->weights + BUDGET_HEADROOM;
    int64_t padding = RUNG_PADDING * (plain->code + plain->bookkeeping);
    for (int64_t limit = budget - aside; limit >= 0;) {
        int64_t rung = round_down_to_grid(limit + padding, RUNG_DIGITS) - padding;
        Pick pick = search_quickest(search, rung > 0 ? rung : 0);
        if (pick.schedule.bytes > rung) {
            return false;
        }
        search_write(search, &pick);
        int64_t excess = pick.attempt->memory.total + BUDGET_HEADROOM - budget;
        if (excess <= 0) {
            publish(search->work, &pick, budget);
            return true;
        }
        log_message(work_logger(search->work), THIMBLE_LOG_VERBOSE,
                    "that plan is %lld bytes over the budget; trying again", (long long)excess);
        attempt_discard(pick.attempt);
        limit = pick.least_available - 1;
    }
    return false;
}

static Pick write_smallest_of(Search search) {
    Pick pick = search_quickest(&search, 0);
    search_write(&search, &pick);
    search_end(&search);
    return pick;
}

// Streaming has bookkeeping of its own, which can outweigh the weights of a small model.
static Pick write_smallest(Work *work, const Build *build, int threads) {
    Pick first = write_smallest_of((Search){work, build, threads, !build->options->no_streaming});
    const thimble_memory *memory = &first.attempt->memory;
    if (memory->streamed == 0 || memory->streamed > MIB) {
        return first;
    }
    Pick resident = write_smallest_of((Search){work, build, threads, .may_stream = false});
    bool wins = resident.attempt->memory.total < memory->total;
    attempt_discard(wins ? first.attempt : resident.attempt);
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
    if (memory->states > 0) {
        text_append(&message, ", %s of states, which follow `context`",
                    size_text_rounded_up(memory->states).text);
    }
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

// Returns false if only the smallest engine is left to try.
static bool publish_any(Work *work, const Build *build) {
    const thimble_build_options *options = build->options;
    int threads = options->threads ? options->threads : DEFAULT_THREADS;
    Attempt *plain = attempt_plan(work, build, (Means){.is_plain = true, .threads = threads});
    attempt_write(work, plain, NULL);
    if (plain->usual_total <= options->budget) {
        attempt_publish(work, plain, options->budget);
        return true;
    }
    attempt_discard(plain);
    Search search = {work, build, threads, !options->no_streaming};
    bool is_published = publish_quickest(&search, &plain->memory);
    search_end(&search);
    return is_published;
}

void check_budget_is_possible(const Build *build, Graph *graph) {
    EngineRequest request = request_without_targets(build, graph);
    assume_largest_shapes(graph, &request);
    if (build->options->budget != THIMBLE_BUDGET_MIN) {
        require_room_for_ports(build, graph);
    }
}

void build_within_budget(Work *work, const Build *build) {
    int64_t budget = build->options->budget;
    if (budget != THIMBLE_BUDGET_MIN && publish_any(work, build)) {
        return;
    }
    Pick smallest =
        write_smallest(work, build, build->options->threads ? build->options->threads : 1);
    int64_t total = smallest.attempt->memory.total;
    if (budget != THIMBLE_BUDGET_MIN && total > budget) {
        refuse(work, build, smallest.attempt);
    }
    publish(work, &smallest, budget == THIMBLE_BUDGET_MIN ? total : budget);
}
