// One try at a budget: a graph of its own, rewritten and scheduled, and then perhaps written.
#ifndef THIMBLE_BUILDER_BUDGET_ATTEMPT_H
#define THIMBLE_BUILDER_BUDGET_ATTEMPT_H

#include "builder/budget/schedule.h"
#include "builder/build.h"

// Which of the costlier means an attempt may use.
typedef struct Means {
    bool recomputes;
    bool streams;
    int64_t piece_bytes; // streamed weights are cut to this size, unless it is 0
    int threads;
} Means;

typedef struct Attempt {
    const Build *build;
    Means means;
    int64_t available; // for the arena and resident weights

    Work *work;
    bool is_redundant; // one of its means changed nothing, so a plainer attempt does the same
    EngineRequest request;
    Schedule schedule;

    // Once it is written.
    Draft draft;
    thimble_memory memory;  // at the worst shapes, on the worst target
    const char *peak_steps; // names, for a refusal
} Attempt;

// These fail `parent`, which also frees the attempt when it ends.
Attempt *attempt_plan(Work *parent, const Build *build, Means means, int64_t available);
void attempt_write(Work *parent, Attempt *attempt);
void attempt_publish(Work *parent, Attempt *attempt, int64_t budget);
// Frees it early. Accepts NULL.
void attempt_discard(Attempt *attempt);

// Makes the typical shapes the largest of the profile whose tensors take most memory.
void assume_largest_shapes(Graph *graph, const EngineRequest *request);

#endif
