// Keys, filtering and sorting, which TopK and non-maximum suppression share.
#ifndef THIMBLE_RUNTIME_CPU_ALGORITHMS_SORT_H
#define THIMBLE_RUNTIME_CPU_ALGORITHMS_SORT_H

#include "runtime/cpu/algorithms/algorithms.h"

#include <math.h>
#include <string.h>

enum {
    FILTER_CHUNK = 256 // floats that are filtered at a time
};

typedef struct SortItem {
    uint64_t key;
    int64_t position;
} SortItem;

// Keys ascend as their numbers do. Both zeros have one key.
static inline uint64_t float_key(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    bits = bits << 1 ? bits : 0;
    return bits ^ (-(bits >> 31) | 1U << 31);
}

static inline uint64_t double_key(double x) {
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    bits = bits << 1 ? bits : 0;
    return bits ^ (-(bits >> 63) | 1ULL << 63);
}

// Lists the positions at which sign * x is not below the bound, as NaN never is. Returns how many.
int filter_floats(const float *x, int count, float sign, float bound, int *positions);
// The first of those, or the last position if there is none.
int first_not_below(const float *x, int count, float sign, float bound);

// Puts the `wanted` least keys first, in order; equal ones keep theirs. The rest may be lost.
// `spare` has room for `count` items.
void sort_items(SortItem *items, SortItem *spare, int64_t count, int64_t wanted);

// A single row has one thread, and the builder gives it the shared scratch.
static inline SortItem *scratch_for_sorting(const AlgorithmRun *run, int thread) {
    return run->thread_scratch_bytes ? scratch_of_thread(run, thread) : (void *)run->scratch;
}

#endif
