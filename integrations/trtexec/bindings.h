// A context, and the buffers of its inputs and outputs.
#ifndef THIMBLE_TRTEXEC_BINDINGS_H
#define THIMBLE_TRTEXEC_BINDINGS_H

#include "files/host_tensor.h"
#include "session.h"

typedef struct PortBuffer {
    HostTensor host;
    size_t bytes;
    bool is_page_locked;
    void *device; // NULL for a CPU engine
} PortBuffer;

// A zeroed one is closed.
typedef struct BoundContext {
    const Session *session;
    thimble_context *context;
    PortBuffer *ports;
} BoundContext;

// Fills the inputs on the host. Close it even after a failure.
thimble_status bound_context_open(BoundContext *bound, const Session *session,
                                  thimble_error *error);
void bound_context_close(BoundContext *bound);
// Makes the integer inputs that are random 0, and returns whether there are any.
bool zero_random_integers(const BoundContext *bound);

thimble_status queue_input_copies(const BoundContext *bound, void *stream, thimble_error *error);
thimble_status queue_output_copies(const BoundContext *bound, void *stream, thimble_error *error);

// An output of the last run, once it has been copied to the host.
thimble_status host_output(const BoundContext *bound, int index, thimble_tensor *output,
                           thimble_error *error);

#endif
