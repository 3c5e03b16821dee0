// The ways in which each stretch of a graph can run, and the best path through them.
#ifndef THIMBLE_BUILDER_SCHEDULE_BANDS_STRETCHES_H
#define THIMBLE_BUILDER_SCHEDULE_BANDS_STRETCHES_H

#include "builder/schedule/bands/chain.h"

// One node as it is, or several as a chain.
typedef struct Stretch {
    int first;
    int count;
    int axis;     // of a chain's first link
    int64_t band; // 0 unless it is a chain
    int64_t rounds;
    int thrift;           // see chain.h
    int scratch_level;    // see survey.h
    int64_t peak_bytes;   // of the arena
    double extra_seconds; // over running its nodes plainly
} Stretch;

typedef LIST(Stretch) StretchList;

// In the order of their first nodes. With `streams`, a node's weights are part of its peak.
StretchList list_stretches(const Survey *survey, ChainMemo *memo, bool streams);

// The lowest peak of any path from the first node to the last.
int64_t lowest_peak(const Survey *survey, const StretchList *stretches);
// The quickest path whose peak is within a limit, which is at least the lowest.
StretchList quickest_path(const Survey *survey, const StretchList *stretches, int64_t limit);

#endif
