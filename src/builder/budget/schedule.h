// Shares the available memory between the arena and resident weights.
#ifndef THIMBLE_BUILDER_BUDGET_SCHEDULE_H
#define THIMBLE_BUILDER_BUDGET_SCHEDULE_H

#include "builder/budget/stretches.h"

typedef struct Schedule {
    Survey survey;
    ChainMemo *memo;
    StretchList path;
    TensorList streamed;
    int64_t bytes;  // arena and resident weights, as estimated
    double seconds; // of a run, likewise
} Schedule;

// The quickest schedule within `available` bytes, or if there is none, the smallest.
Schedule choose_schedule(const Survey *survey, int64_t available, bool streams);
// Rewrites the graph to follow it.
void apply_schedule(const Schedule *schedule);

#endif
