// A fetch on the GPU: the file's bytes pass through a small window on the host. The host fills one
// half of it while the other waits its turn in the stream.
#ifndef THIMBLE_RUNTIME_CUDA_FETCH_H
#define THIMBLE_RUNTIME_CUDA_FETCH_H

#include "runtime/executor.h"
#include "runtime/stream.h"

enum {
    STAGING_SLOTS = 2
};

// Empty for an engine that streams nothing.
typedef struct Staging {
    uint8_t *slots;
    size_t slot_bytes;
    bool is_pinned;
    CudaEvent copied[STAGING_SLOTS]; // a slot is free again once its event has happened
    int next_slot;
    int64_t *rows; // row numbers, read back from the device
    Lookahead lookahead;
} Staging;

Staging staging_carve(const thimble_engine *engine, Carver *carver);
// `staging_stop` follows even a failure, and needs the queued work to be done.
thimble_status staging_start(Staging *staging, const thimble_engine *engine, thimble_error *error);
void staging_stop(Staging *staging, const CudaDriver *driver);

// Returns when the last piece is queued, which may mean waiting for earlier work on the stream.
thimble_status cuda_fetch(Staging *staging, const Launch *launch, CudaStream stream,
                          thimble_error *error);

#endif
