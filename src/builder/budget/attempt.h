// One try at a budget: a graph of its own, rewritten for some means, which can be scheduled for
// any number of bytes, and then written once.
#ifndef THIMBLE_BUILDER_BUDGET_ATTEMPT_H
#define THIMBLE_BUILDER_BUDGET_ATTEMPT_H

#include "builder/schedule/schedule.h"
#include "builder/stages/stages.h"

// Which of the costlier means an attempt may use.
typedef struct Means {
    bool is_plain; // none at all: it is the engine that no budget gives
    bool recomputes;
    bool streams;
    int64_t piece_bytes; // streamed weights are cut to this size, unless it is 0
    int threads;
} Means;

typedef struct Attempt {
    const Build *build;
    Means means;

    Work *work;
    Graph *graph;
    bool is_redundant; // one of its means changed nothing, so a plainer attempt does the same
    EngineRequest request;
    Choices choices;

    // Once it is written.
    Draft draft;
    thimble_memory memory;  // at the worst shapes, on the worst target, however it is loaded
    int64_t usual_total;    // the same if it is loaded in the default way
    const char *peak_steps; // names, for a refusal
} Attempt;

// These fail `parent`, which also frees the attempt when it ends.
Attempt *attempt_plan(Work *parent, const Build *build, Means means);
// See choose_schedule.
Schedule attempt_schedule(Work *parent, Attempt *attempt, int64_t available);
// Writes and measures the engine. The plain one has no schedule.
void attempt_write(Work *parent, Attempt *attempt, const Schedule *schedule);
void attempt_publish(Work *parent, Attempt *attempt, int64_t budget);
// Frees it early. Accepts NULL.
void attempt_discard(Attempt *attempt);

// Makes the typical shapes the largest of the profile whose tensors take most memory.
void assume_largest_shapes(Graph *graph, const EngineRequest *request);

#endif
