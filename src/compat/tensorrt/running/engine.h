// An engine, as its contexts see it.
#ifndef THIMBLE_COMPAT_TENSORRT_RUNNING_ENGINE_H
#define THIMBLE_COMPAT_TENSORRT_RUNNING_ENGINE_H

#include "base/temporary.h"

#include <thimble/trt_runtime.h>

struct thimble_trt_engine {
    thimble_trt_engine_info info;
    thimble_engine *engine;
    thimble_gpu *gpu; // NULL for a CPU engine
    bool machine_has_gpu;
    thimble_logger logger;
    thimble_trt_allocator allocator;

    // The engine's bytes, for its weights and for serializing, are in one of these two.
    TemporaryFile file;
    void *heap;
    Source bytes;

    thimble_port *tensors; // with an implicit batch's axis; `info` has copies without, after these
    char **binding_names;
    thimble_trt_context *contexts; // see trt_close_contexts
};

typedef enum TensorMode {
    ANY_TENSOR,
    INPUT_TENSOR,
    OUTPUT_TENSOR
} TensorMode;

thimble_status trt_check_tensor(const thimble_trt_engine *engine, int tensor, TensorMode mode,
                                thimble_error *error);
thimble_status trt_check_profile(const thimble_trt_engine *engine, int profile,
                                 thimble_error *error);

// Makes each of its contexts let go of the Thimble engine, until it is next used.
void trt_close_contexts(const thimble_trt_engine *engine);
// As a program sees it.
thimble_shape trt_without_batch(const thimble_trt_engine *engine, thimble_shape shape);

// With the program's own buffers, at these shapes of the inputs or, with NULL, at all of the
// profile's.
thimble_usage trt_usage(const thimble_trt_engine *engine, int profile, const thimble_shape *shapes);

#endif
