// An allocator that keeps its own counts, and fails on request.
#ifndef THIMBLE_TESTS_SUPPORT_LEDGER_H
#define THIMBLE_TESTS_SUPPORT_LEDGER_H

#include <thimble/runtime.h>

typedef struct Ledger {
    int64_t held[2]; // by location
    int64_t peak[2];
    int64_t total_peak;
    int requests;
    int failing_request; // counting from 1; 0 means none
    bool keeps_failing;
    int refusals;
} Ledger;

thimble_allocator ledger_allocator(Ledger *ledger);
void assert_ledger_is_empty(const Ledger *ledger);

#endif
