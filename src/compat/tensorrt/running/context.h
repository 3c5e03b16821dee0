// TensorRT takes shapes, addresses, the profile and the memory in any order. So they are kept here,
// and handed to a Thimble context when they are needed.
#ifndef THIMBLE_COMPAT_TENSORRT_RUNNING_CONTEXT_H
#define THIMBLE_COMPAT_TENSORRT_RUNNING_CONTEXT_H

#include "compat/tensorrt/running/engine.h"

typedef struct TrtBuffer {
    void *address;
    thimble_trt_output_allocator allocator;
    // Of a shape tensor, in its type. A queued run reads this copy, so the program's may change.
    int64_t values[THIMBLE_MAX_RANK];
    bool has_own_values; // they were not read from `address`
} TrtBuffer;

struct thimble_trt_context {
    const thimble_trt_engine *engine;
    thimble_trt_context *next; // of that engine's
    thimble_trt_context_options options;
    int profile;
    thimble_shape *shapes; // by tensor; of the outputs, those of the last run if `has_run`
    TrtBuffer *buffers;    // by tensor
    bool has_run;
    void *stream; // of the run that is being queued

    thimble_arena *arena; // over the program's memory
    void *memory;
    size_t memory_bytes;

    thimble_context *context; // NULL until it is needed, since its profile and arena are fixed
    bool is_captured;
    thimble_context *captured; // an earlier one, whose memory a graph of the program's still uses
    thimble_gpu *gpu;          // for a CPU engine that is given streams or events
};

static inline bool trt_is_shape_tensor(const thimble_trt_context *context, int tensor) {
    return thimble_trt_engine_values(context->engine, 0, tensor) != NULL;
}

// Copies what the shape tensors' addresses hold now. If that is new, the last run's shapes lapse.
thimble_status trt_read_shape_tensors(thimble_trt_context *context, thimble_error *error);
// Hands on the inputs' shapes and the shape tensors, and with `with_data` their addresses.
thimble_status trt_bind_inputs(thimble_trt_context *context, bool with_data, thimble_error *error);
thimble_status trt_check_bounded(const thimble_trt_context *context, int tensor,
                                 const thimble_shape *shape, thimble_error *error);
// Fails unless the engine can use `*address`, which it replaces if nothing is read or written
// there.
thimble_status trt_usable_address(const thimble_trt_context *context, int tensor, size_t bytes,
                                  void **address, thimble_error *error);

#endif
