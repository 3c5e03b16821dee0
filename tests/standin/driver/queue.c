// A stream's work runs as late as it may: when the host waits for it, or for work that depends on
// it. So a missing wait or synchronisation gives a wrong result, where a GPU might get lucky.
#include "driver/state.h"

#include "base/system.h"

#include <stdlib.h>
#include <string.h>

// A real driver's queues and staging buffers fill up too.
enum {
    MOST_QUEUED_OPERATIONS = 1 << 14,
    MOST_QUEUED_BYTES = 16 << 20
};

Operation duplicate_operation(const Operation *operation) {
    Operation duplicate = *operation;
    if (operation->owned) {
        duplicate.owned = allocate(operation->owned_bytes, 1);
        memcpy(duplicate.owned, operation->owned, operation->owned_bytes);
    }
    return duplicate;
}

void enqueue(CudaStream stream, Operation operation) {
    if (stream->enqueued - stream->completed >= MOST_QUEUED_OPERATIONS ||
        stream->queued_bytes >= MOST_QUEUED_BYTES) {
        run_stream(stream);
    }
    Operation *queued = allocate(1, sizeof *queued);
    *queued = operation;
    if (stream->first) {
        stream->last->next = queued;
    } else {
        stream->first = queued;
    }
    stream->last = queued;
    stream->enqueued++;
    stream->queued_bytes += operation.owned_bytes;
}

static void advance(Milestone milestone);

static void run_operation(const Operation *operation) {
    switch (operation->kind) {
    case OPERATION_LAUNCH:
        run_launch(operation);
        break;
    case OPERATION_COPY:
        memcpy(operation->copy.to, operation->copy.from ? operation->copy.from : operation->owned,
               operation->copy.bytes);
        break;
    case OPERATION_FILL:
        memset(operation->copy.to, operation->fill, operation->copy.bytes);
        break;
    case OPERATION_RECORD:
        *operation->time = monotonic_milliseconds();
        break;
    case OPERATION_WAIT:
        advance(operation->awaited);
        break;
    }
}

// A wait refers only to work that was enqueued before it, so the recursion ends.
static void advance(Milestone milestone) {
    CudaStream stream = milestone.stream;
    while (stream->completed < milestone.operations) {
        Operation *operation = stream->first;
        run_operation(operation);
        stream->first = operation->next;
        stream->completed++;
        stream->queued_bytes -= operation->owned_bytes;
        free(operation->owned);
        free(operation);
    }
}

bool is_reached(Milestone milestone) {
    return !milestone.stream || milestone.stream->completed >= milestone.operations;
}

Milestone end_of_stream(CudaStream stream) {
    return (Milestone){stream, stream->enqueued};
}

void run_until(Milestone milestone) {
    if (!is_reached(milestone)) {
        allow_device_access(true);
        advance(milestone);
        allow_device_access(false);
    }
}

void run_stream(CudaStream stream) {
    run_until(end_of_stream(stream));
}

void enqueue_wait(CudaStream stream, Milestone milestone) {
    if (!is_reached(milestone)) {
        enqueue(stream, (Operation){.kind = OPERATION_WAIT, .awaited = milestone});
    }
}
