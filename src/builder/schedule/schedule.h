// Shares the available memory between the arena and resident weights.
#ifndef THIMBLE_BUILDER_SCHEDULE_SCHEDULE_H
#define THIMBLE_BUILDER_SCHEDULE_SCHEDULE_H

#include "builder/schedule/bands/stretches.h"

// All that a schedule is chosen from, which is the same for any budget.
typedef struct Choices {
    Survey survey;
    bool streams;
    ChainMemo *memo;       // NULL until a schedule is asked for
    StretchList stretches; // likewise
    int64_t least_peak;
} Choices;

typedef struct Schedule {
    const Choices *choices;
    StretchList path;
    TensorList streamed;
    int64_t bytes;  // arena and resident weights, as estimated
    double seconds; // of a run, likewise
} Schedule;

// The quickest schedule within `available` bytes, or if there is none, the smallest. More bytes
// never give a slower one.
Schedule choose_schedule(Choices *choices, int64_t available);
// No schedule within those bytes takes less. It is much quicker to find than the schedule is.
double least_seconds(const Choices *choices, int64_t available);
// The largest number of no more than `digits` significant bits that is at most `bytes`. Trying only
// such sizes keeps what is tried for one budget among what is tried for a larger one.
int64_t round_down_to_grid(int64_t bytes, int digits);
// Rewrites the graph to follow it.
void apply_schedule(const Schedule *schedule);

#endif
