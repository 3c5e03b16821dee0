// One of --infStreams: a context that runs query after query, and times each.
//
// On a GPU, inputs, kernels and outputs have a stream each, and two queries are under way. So the
// copies of one overlap the kernels of the other, and the GPU never waits for the host.
#ifndef THIMBLE_TRTEXEC_LANE_H
#define THIMBLE_TRTEXEC_LANE_H

#include "bindings.h"
#include "trace.h"

enum {
    DEVICE_STAGES = STAGE_OUTPUT + 1,
    QUERIES_IN_FLIGHT = 2
};

// What the times of all lanes are counted from.
typedef struct TimeOrigin {
    void *event; // NULL for a CPU engine
    double host_ms;
} TimeOrigin;

typedef struct Flight {
    bool is_queued;
    Query query;
    void *starts[DEVICE_STAGES];
    void *ends[DEVICE_STAGES];
} Flight;

// A zeroed Lane is closed.
typedef struct Lane {
    const TimeOrigin *origin;
    BoundContext bound;
    void *streams[DEVICE_STAGES];
    Flight flights[QUERIES_IN_FLIGHT];
    int next_flight;
    Trace trace;
} Lane;

// Close the lane even after a failure.
thimble_status lane_open(Lane *lane, const Session *session, const TimeOrigin *origin,
                         thimble_error *error);
void lane_close(Lane *lane);

// Starts a query, and adds an earlier one to the trace.
thimble_status lane_step(Lane *lane, thimble_error *error);
// Waits for the queries that are under way, and leaves the outputs on the host.
thimble_status lane_finish(Lane *lane, thimble_error *error);

#endif
