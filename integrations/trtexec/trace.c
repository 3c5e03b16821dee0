#include "trace.h"

#include <stdlib.h>

double stage_time(const Query *query, Stage stage) {
    return query->end[stage] - query->start[stage];
}

double query_latency(const Query *query) {
    return stage_time(query, STAGE_INPUT) + stage_time(query, STAGE_COMPUTE) +
           stage_time(query, STAGE_OUTPUT);
}

thimble_status trace_add(Trace *trace, const Query *query, thimble_error *error) {
    if (trace->count == trace->capacity) {
        size_t capacity = 2 * trace->capacity + 1024;
        Query *queries = realloc(trace->queries, capacity * sizeof *queries);
        if (!queries) {
            return FAIL(error, THIMBLE_ERROR_MEMORY,
                        "there is no memory for more times; lower --duration or --iterations");
        }
        trace->queries = queries;
        trace->capacity = capacity;
    }
    trace->queries[trace->count++] = *query;
    return THIMBLE_OK;
}

static int compare_starts(const void *left, const void *right) {
    double a = ((const Query *)left)->start[STAGE_INPUT];
    double b = ((const Query *)right)->start[STAGE_INPUT];
    return (a > b) - (a < b);
}

thimble_status trace_merge(Trace *trace, const Trace *other, thimble_error *error) {
    trace->warm_up_count += other->warm_up_count;
    for (size_t i = 0; i < other->count; i++) {
        TRY(trace_add(trace, &other->queries[i], error));
    }
    if (trace->count > 0) {
        qsort(trace->queries, trace->count, sizeof(Query), compare_starts);
    }
    return THIMBLE_OK;
}

void trace_release(Trace *trace) {
    free(trace->queries);
    *trace = (Trace){0};
}
