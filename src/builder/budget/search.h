// Finds the quickest schedule within some bytes, among the attempts with each set of means.
#ifndef THIMBLE_BUILDER_BUDGET_SEARCH_H
#define THIMBLE_BUILDER_BUDGET_SEARCH_H

#include "builder/budget/attempt.h"

enum {
    MEANS_COUNT = 10
};

// Start with the first four fields.
typedef struct Search {
    Work *work;
    const Build *build;
    int threads;
    bool may_stream;
    Attempt *attempts[MEANS_COUNT]; // made as they are needed, and kept for the next question
} Search;

typedef struct Pick {
    Attempt *attempt;
    Schedule schedule;
    int64_t least_available; // down to which the search gives the same
} Pick;

// The quickest that is estimated to fit, or else the smallest. More bytes never give a slower one.
Pick search_quickest(Search *search, int64_t available);
// Writes and measures it. Its attempt is then the caller's.
void search_write(Search *search, const Pick *pick);
void search_end(Search *search);

#endif
