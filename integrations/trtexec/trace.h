// When each stage of each query began and ended.
#ifndef THIMBLE_TRTEXEC_TRACE_H
#define THIMBLE_TRTEXEC_TRACE_H

#include "base/status.h"

// The first three follow each other on the device. The last is the host's call.
typedef enum Stage {
    STAGE_INPUT,
    STAGE_COMPUTE,
    STAGE_OUTPUT,
    STAGE_ENQUEUE,
    STAGE_COUNT
} Stage;

// Milliseconds since the warm-up began.
typedef struct Query {
    double start[STAGE_COUNT];
    double end[STAGE_COUNT];
} Query;

// A zeroed Trace is empty.
typedef struct Trace {
    Query *queries; // those after the warm-up
    size_t count;
    size_t capacity;
    size_t warm_up_count;
} Trace;

double stage_time(const Query *query, Stage stage);
// Both copies and the computation.
double query_latency(const Query *query);

thimble_status trace_add(Trace *trace, const Query *query, thimble_error *error);
// Adds the queries of `other`, and orders all by their start.
thimble_status trace_merge(Trace *trace, const Trace *other, thimble_error *error);
void trace_release(Trace *trace);

#endif
