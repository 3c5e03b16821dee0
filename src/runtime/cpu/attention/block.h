// What the kernels for attention work on: some rows, each a query of a head, and a block of keys.
#ifndef THIMBLE_RUNTIME_CPU_ATTENTION_BLOCK_H
#define THIMBLE_RUNTIME_CPU_ATTENTION_BLOCK_H

#include "format/cpu_attention.h"

// A contiguous line for each key.
typedef struct KeyLines {
    const void *data;
    ptrdiff_t step;
    thimble_type type;
} KeyLines;

// Lines that will soon be copied, to fetch into the cache meanwhile.
typedef struct UpcomingLines {
    const void *data;
    ptrdiff_t step; // in bytes
    int bytes;
    int count;
} UpcomingLines;

// With many rows, vectors run across them: the queries, scores and sums have a line of `pitch`
// floats for each depth, key and width, and the keys and values are float32.
//
// With few, vectors run along each: those three have a line for each row. The depth and the width
// are then multiples of CPU_PANEL, and the keys and values may be float16.
typedef struct AttentionBlock {
    bool has_few_rows;
    int rows;
    int key_count;
    int depth;
    int width;
    ptrdiff_t pitch;
    float scale;
    KeyLines keys;
    KeyLines values;
    UpcomingLines upcoming; // with many rows

    const float *queries;
    float *scores; // of few rows, minus infinity up to a multiple of CPU_PANEL keys
    // Of all the blocks so far. The other two are in terms of exp(score - greatest).
    float *greatest;
    float *totals;
    float *sums;
} AttentionBlock;

#endif
