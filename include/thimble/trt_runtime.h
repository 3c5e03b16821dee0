// What TensorRT's engines and execution contexts mean in Thimble. NvInfer.h and thimble.tensorrt
// are spellings of this header and of trt_builder.h. It needs only the runtime library.
#ifndef THIMBLE_TRT_RUNTIME_H
#define THIMBLE_TRT_RUNTIME_H

#include <thimble/device.h>

#ifdef __cplusplus
extern "C" {
#endif

// Gives room for a result whose size the caller cannot know. `allocate` returns NULL to refuse.
typedef struct thimble_trt_sink {
    void *(*allocate)(void *user, size_t bytes);
    void *user;
} thimble_trt_sink;

// Between Thimble's types and the values of TensorRT's DataType. The first gives -1, and the second
// 0, for a type that the other side lacks.
THIMBLE_API int thimble_trt_data_type(thimble_type type);
THIMBLE_API thimble_type thimble_trt_element_type(int data_type);
// Such as "Row major linear FP32 format (kLINEAR)". NULL for a type that TensorRT lacks.
THIMBLE_API const char *thimble_trt_describe_format(thimble_type type);
// Fails if TensorRT's API cannot describe the tensor.
THIMBLE_API thimble_status thimble_trt_check_type(const char *tensor, thimble_type type,
                                                  thimble_error *error);

// The value of TensorRT's ErrorCode, for an IErrorRecorder.
THIMBLE_API int thimble_trt_error_code(thimble_status status);

// ---- Engines ----

typedef struct thimble_trt_engine thimble_trt_engine;

// An IGpuAllocator. Set both functions or neither.
typedef struct thimble_trt_allocator {
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory);
    void *user;
} thimble_trt_allocator;

// Set either `bytes` or `read`.
typedef struct thimble_trt_engine_options {
    // The caller may free these after the call. They are copied to a temporary file, or to the heap
    // if none can be written.
    const void *bytes;
    size_t size;
    // Gives the next piece, which lasts until it is called again, and returns its size: 0 at the
    // end.
    size_t (*read)(void *user, const void **piece);
    void *user;
    thimble_logger logger;
    thimble_trt_allocator allocator;
    THIMBLE_ROOM_TO_GROW;
} thimble_trt_engine_options;

// Loads it on this thread's GPU.
THIMBLE_API thimble_status thimble_trt_engine_load(const thimble_trt_engine_options *options,
                                                   thimble_trt_engine **engine,
                                                   thimble_error *error);
// Puts another build of the same network in its place, which its contexts use from then on. None
// of them may be in a call, and a graph that one was captured in is no longer valid.
THIMBLE_API thimble_status thimble_trt_engine_reload(thimble_trt_engine *engine, const void *bytes,
                                                     size_t size, thimble_error *error);
// Destroy the engine's contexts first.
THIMBLE_API void thimble_trt_engine_destroy(thimble_trt_engine *engine);
THIMBLE_API thimble_status thimble_trt_engine_serialize(const thimble_trt_engine *engine,
                                                        const thimble_trt_sink *sink,
                                                        thimble_error *error);

// Tensors are numbered with the inputs first. In 8.x, each profile has a binding for every tensor.
typedef struct thimble_trt_engine_info {
    const thimble_engine *engine;
    thimble_location location; // of every tensor but a shape tensor
    int gpu;
    int input_count;
    int tensor_count;
    const thimble_port *tensors;
    int profile_count;
    int binding_count;
    const char *const *binding_names;
    int max_batch_size; // 0 unless the batch is implicit; shapes then leave it out
    bool is_refittable;
} thimble_trt_engine_info;

// The result lives as long as the engine.
THIMBLE_API const thimble_trt_engine_info *
thimble_trt_engine_get_info(const thimble_trt_engine *engine);
// On failure `tensor` is -1, and the message lists the names that exist.
THIMBLE_API thimble_status thimble_trt_engine_find(const thimble_trt_engine *engine,
                                                   const char *name, int *tensor,
                                                   thimble_error *error);
THIMBLE_API thimble_status thimble_trt_engine_range(const thimble_trt_engine *engine, int profile,
                                                    int tensor, thimble_shape_range *range,
                                                    thimble_error *error);
// The range of a shape tensor's values, with a "dimension" for each, or NULL for any other tensor.
// A shape tensor is an input that the profiles give values, and is in host memory.
THIMBLE_API const thimble_shape_range *thimble_trt_engine_values(const thimble_trt_engine *engine,
                                                                 int profile, int tensor);
// The device memory that a context needs for all the shapes of a profile, or with THIMBLE_UNKNOWN
// of every profile.
THIMBLE_API thimble_status thimble_trt_engine_memory(const thimble_trt_engine *engine, int profile,
                                                     int64_t *bytes, thimble_error *error);

// A layer is a step, of the first profile.
THIMBLE_API int thimble_trt_engine_layer_count(const thimble_trt_engine *engine);
// Gives the sink what an IEngineInspector says, with a zero at its end: of a layer, or with
// THIMBLE_UNKNOWN of the engine.
THIMBLE_API thimble_status thimble_trt_engine_inspect(const thimble_trt_engine *engine, int profile,
                                                      int layer, bool is_json,
                                                      const thimble_trt_sink *sink,
                                                      thimble_error *error);

// ---- Execution contexts ----

// Takes shapes, addresses, its profile and its memory in any order.
typedef struct thimble_trt_context thimble_trt_context;

// The values are those of TensorRT's ExecutionContextAllocationStrategy.
typedef enum thimble_trt_strategy {
    THIMBLE_TRT_STATIC,            // holds room for the profile's largest shapes
    THIMBLE_TRT_ON_PROFILE_CHANGE, // follows the shapes in use, until a run is captured in a graph
    THIMBLE_TRT_USER_MANAGED       // thimble_trt_context_set_memory
} thimble_trt_strategy;

typedef struct thimble_trt_context_options {
    thimble_trt_strategy strategy;
    // A run fails if an output without an allocator turns out smaller than its bound.
    bool needs_output_allocators;
    THIMBLE_ROOM_TO_GROW;
} thimble_trt_context_options;

THIMBLE_API thimble_status thimble_trt_context_create(const thimble_trt_engine *engine,
                                                      const thimble_trt_context_options *options,
                                                      thimble_trt_context **context,
                                                      thimble_error *error);
// The failure of a queued run that has not been reported goes to the engine's logger.
THIMBLE_API void thimble_trt_context_destroy(thimble_trt_context *context);

// The inputs lose the shapes that the new profile does not allow.
THIMBLE_API thimble_status thimble_trt_context_set_profile(thimble_trt_context *context,
                                                           int profile, thimble_error *error);
THIMBLE_API int thimble_trt_context_profile(const thimble_trt_context *context);
// After a failure the context has no memory.
THIMBLE_API thimble_status thimble_trt_context_set_memory(thimble_trt_context *context,
                                                          void *memory, size_t bytes,
                                                          thimble_error *error);
// The device memory that the shapes now set need.
THIMBLE_API thimble_status thimble_trt_context_memory(const thimble_trt_context *context,
                                                      int64_t *bytes, thimble_error *error);

// After a failure a dynamic input has no shape, so that no run uses the one from before.
THIMBLE_API thimble_status thimble_trt_context_set_shape(thimble_trt_context *context, int tensor,
                                                         const thimble_shape *shape,
                                                         thimble_error *error);
// Of an implicit batch, where it starts as 1. An explicit batch takes only that.
THIMBLE_API thimble_status thimble_trt_context_set_batch(thimble_trt_context *context, int size,
                                                         thimble_error *error);
// Returns how many inputs still lack a shape, and gives the names of the first `capacity`.
THIMBLE_API int thimble_trt_context_missing_shapes(const thimble_trt_context *context, int capacity,
                                                   const char **names);
// A shape tensor's values are read from its address whenever they are needed, unless they were
// given here since that was set.
THIMBLE_API thimble_status thimble_trt_context_set_values(thimble_trt_context *context, int tensor,
                                                          const thimble_shape *values,
                                                          thimble_error *error);
THIMBLE_API thimble_status thimble_trt_context_values(thimble_trt_context *context, int tensor,
                                                      thimble_shape *values, thimble_error *error);
// As thimble_trt_context_missing_shapes, for the shape tensors that lack their values.
THIMBLE_API int thimble_trt_context_missing_values(const thimble_trt_context *context, int capacity,
                                                   const char **names);
// Dynamic axes are THIMBLE_UNKNOWN while an input lacks its shape or a shape tensor its values. An
// axis that depends on other data is given its bound if it has one, and after a run its size.
THIMBLE_API thimble_status thimble_trt_context_shape(thimble_trt_context *context, int tensor,
                                                     thimble_shape *shape, thimble_error *error);
THIMBLE_API thimble_status thimble_trt_context_max_output_bytes(thimble_trt_context *context,
                                                                int tensor, int64_t *bytes,
                                                                thimble_error *error);

THIMBLE_API thimble_status thimble_trt_context_set_address(thimble_trt_context *context, int tensor,
                                                           void *address, thimble_error *error);
THIMBLE_API void *thimble_trt_context_address(const thimble_trt_context *context, int tensor);
// Sets every address. There is one for each tensor, or one for each binding.
THIMBLE_API thimble_status thimble_trt_context_set_bindings(thimble_trt_context *context,
                                                            void *const *addresses, int count,
                                                            thimble_error *error);

// An IOutputAllocator. Each run asks it for the output's bound, or without one for its size once
// that is known, and then tells it the shape.
typedef struct thimble_trt_output_allocator {
    void *(*reallocate)(void *user, const char *name, void *memory, size_t bytes, size_t alignment,
                        void *stream);
    void (*notify_shape)(void *user, const char *name, const thimble_shape *shape);
    void *user;
} thimble_trt_output_allocator;

// NULL means none.
THIMBLE_API thimble_status thimble_trt_context_set_output_allocator(
    thimble_trt_context *context, int tensor, const thimble_trt_output_allocator *allocator,
    thimble_error *error);

// As thimble_context_run_polling: with a stream it only queues the work. `consumed` is an event to
// record once the inputs may change, or NULL.
THIMBLE_API thimble_status thimble_trt_context_run(thimble_trt_context *context, void *stream,
                                                   void *consumed, const thimble_poll *poll,
                                                   thimble_error *error);
// As thimble_context_wait.
THIMBLE_API thimble_status thimble_trt_context_wait(thimble_trt_context *context,
                                                    thimble_error *error);
// What debug sync does after a run that has waited: it logs each of its layers.
THIMBLE_API void thimble_trt_context_log_layers(const thimble_trt_context *context);
// Runs the last run again, step by step, for an IProfiler.
THIMBLE_API thimble_status thimble_trt_context_time_layers(thimble_trt_context *context,
                                                           void (*report)(void *user,
                                                                          const char *layer,
                                                                          double milliseconds),
                                                           void *user, thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
