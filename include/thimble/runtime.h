// Thimble's runtime: load an engine file, and run it.
//
// An engine is immutable and may be shared between threads. A context holds the memory of one
// inference and belongs to one thread at a time. A zeroed options struct, or NULL, means the
// defaults. Every `error` argument may be NULL.
#ifndef THIMBLE_RUNTIME_H
#define THIMBLE_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define THIMBLE_API __attribute__((visibility("default")))
#elif defined(THIMBLE_BUILDING)
#define THIMBLE_API __declspec(dllexport)
#else
#define THIMBLE_API
#endif

#define THIMBLE_VERSION "0.2.0"
#define THIMBLE_MAX_RANK 8

// Ends each struct that may gain fields. They take their place from it, so that compiled callers
// keep working. Leave it zeroed: a library refuses options that it does not know. A struct that
// only the library allocates may gain fields at its end, and an enumeration may gain values.
#define THIMBLE_ROOM_TO_GROW uint64_t future[16]

// The version of the library in use, which may be newer than THIMBLE_VERSION.
THIMBLE_API const char *thimble_version(void);

// ---- Errors, logging and allocation ----

typedef enum thimble_status {
    THIMBLE_OK = 0,
    THIMBLE_ERROR_ARGUMENT,    // a call or an option is wrong
    THIMBLE_ERROR_FILE,        // a file cannot be read or written
    THIMBLE_ERROR_MODEL,       // the model is not valid ONNX
    THIMBLE_ERROR_UNSUPPORTED, // the model is valid, but Thimble cannot run it
    THIMBLE_ERROR_ENGINE,      // the file is damaged, or is not a Thimble engine
    THIMBLE_ERROR_SHAPE,       // the engine does not accept these input shapes
    THIMBLE_ERROR_MEMORY,      // an allocation failed
    THIMBLE_ERROR_DEVICE,      // there is no usable GPU, or its driver failed
    THIMBLE_ERROR_COMPILER,    // NVRTC is missing or failed
    THIMBLE_ERROR_NEEDS_PIN,   // an input's value decides an axis, so the builder must know it
    THIMBLE_ERROR_INTERNAL,    // a fault in Thimble
    THIMBLE_ERROR_OVER_CAP,    // the request would exceed a budget, a cap or the caller's arena
    THIMBLE_ERROR_BUSY,        // another thread is using the engine
    THIMBLE_ERROR_DEVICE_LOST, // a fault has ruined the CUDA context; restart the process
    THIMBLE_ERROR_CANCELLED,   // the caller stopped the build or the run
    THIMBLE_ERROR_NEEDS_SHAPE, // the model builds only if the builder is given its inputs' shapes
    THIMBLE_ERROR_INDEX,       // an index, such as a token's id, is out of range
    THIMBLE_ERROR_OVERFLOW,    // a value was too large for a tensor that Thimble stores in FP16
    THIMBLE_ERROR_STATE_FULL   // the run would take a state past its capacity
} thimble_status;

// Filled in when a call fails. The message names the cause and, where there is one, the remedy.
typedef struct thimble_error {
    thimble_status status;
    char message[4096];
} thimble_error;

typedef enum thimble_log_level {
    THIMBLE_LOG_WARNING,
    THIMBLE_LOG_INFO,
    THIMBLE_LOG_VERBOSE
} thimble_log_level;

// The libraries never print. Without a `write` function they are silent.
typedef struct thimble_logger {
    void (*write)(void *user, thimble_log_level level, const char *message);
    void *user;
} thimble_logger;

typedef enum thimble_location {
    THIMBLE_HOST,
    THIMBLE_DEVICE
} thimble_location;

// Serves every byte that an engine and its contexts request. Set both functions or neither.
// `allocate` returns NULL to refuse. Device requests are made with the CUDA context current.
// Contexts on different threads may call it at the same time.
typedef struct thimble_allocator {
    void *(*allocate)(void *user, thimble_location location, size_t bytes, size_t alignment);
    void (*release)(void *user, thimble_location location, void *memory, size_t bytes);
    void *user;
} thimble_allocator;

// ---- Tensors ----

// The values are those of ONNX's TensorProto.DataType.
typedef enum thimble_type {
    THIMBLE_FLOAT32 = 1,
    THIMBLE_UINT8 = 2,
    THIMBLE_INT8 = 3,
    THIMBLE_UINT16 = 4,
    THIMBLE_INT16 = 5,
    THIMBLE_INT32 = 6,
    THIMBLE_INT64 = 7,
    THIMBLE_BOOL = 9,
    THIMBLE_FLOAT16 = 10,
    THIMBLE_FLOAT64 = 11,
    THIMBLE_UINT32 = 12,
    THIMBLE_UINT64 = 13,
    THIMBLE_BFLOAT16 = 16
} thimble_type;

// Bytes per element; 0 if `type` is none of the above.
THIMBLE_API size_t thimble_type_size(thimble_type type);
// Such as "float32"; "unknown" if `type` is none of the above.
THIMBLE_API const char *thimble_type_name(thimble_type type);

// Stands for a dimension or a byte count that is not fixed, or has no bound.
#define THIMBLE_UNKNOWN (-1)

typedef struct thimble_shape {
    int rank;
    int64_t dims[THIMBLE_MAX_RANK];
} thimble_shape;

// Dense, row-major data. Device data is aligned to 16 bytes, host data to its element size.
typedef struct thimble_tensor {
    thimble_type type;
    thimble_shape shape;
    thimble_location location;
    const void *data;
} thimble_tensor;

// An input or output as the model declares it. The strings live as long as their owner.
typedef struct thimble_port {
    const char *name;
    thimble_type type;
    thimble_shape shape;                     // THIMBLE_UNKNOWN on dynamic axes
    const char *dim_names[THIMBLE_MAX_RANK]; // "" where an axis has no name
} thimble_port;

// ---- Devices ----

typedef enum thimble_device {
    THIMBLE_DEVICE_AUTO, // only in build options: a usable GPU if there is one, else the CPU
    THIMBLE_DEVICE_CPU,
    THIMBLE_DEVICE_CUDA
} thimble_device;

typedef enum thimble_precision {
    THIMBLE_PRECISION_MODEL, // only in build options: the model's own
    THIMBLE_PRECISION_FP32,
    THIMBLE_PRECISION_FP16,
    THIMBLE_PRECISION_INT8, // and for the rest, FP16 on a GPU and FP32 on the CPU
    THIMBLE_PRECISION_BF16  // FP16's size with FP32's range; on a GPU, from sm_80 on
} thimble_precision;

typedef struct thimble_gpu_info {
    char name[128];
    int architecture;    // 87 for sm_87
    int driver_version;  // 12040 for CUDA 12.4
    int multiprocessors; // in a green context, the thread's share of them
    bool integrated;     // shares its memory with the host, as a Jetson does
    int64_t memory_bytes;
    int64_t clock_hertz;             // the highest; 0 if the driver does not say
    int64_t memory_bytes_per_second; // likewise
    int64_t cache_bytes;             // L2
    uint64_t future[15];
} thimble_gpu_info;

// Describes a GPU, or says why it cannot be used. Creates no CUDA context.
THIMBLE_API thimble_status thimble_gpu_query(int gpu, thimble_gpu_info *info, thimble_error *error);

// ---- Pools ----

// Bytes as measured, for an engine with its contexts, for a shared arena, or for a pool.
typedef struct thimble_memory_use {
    int64_t host_peak;   // through the allocator
    int64_t device_peak; // through the allocator
    int64_t total_peak;  // the most at one time, host and device together
    int64_t mapped;      // weights used in place, and code handed to the driver
    int64_t host;        // held through the allocator now
    int64_t device;      // held through the allocator now
    THIMBLE_ROOM_TO_GROW;
} thimble_memory_use;

// Caps the sum of several engines, their contexts and their shared arenas, mapped bytes included.
// What would exceed it is refused before anything is freed or allocated. Any thread may use it.
typedef struct thimble_pool thimble_pool;

typedef struct thimble_pool_options {
    int64_t total_cap;           // on host and device together; 0 means none
    int64_t device_cap;          // 0 means none
    thimble_allocator allocator; // for the pool's own record, which is outside the cap
    THIMBLE_ROOM_TO_GROW;
} thimble_pool_options;

THIMBLE_API thimble_status thimble_pool_create(const thimble_pool_options *options,
                                               thimble_pool **pool, thimble_error *error);
// Destroy the pool's engines and arenas first.
THIMBLE_API void thimble_pool_destroy(thimble_pool *pool);
THIMBLE_API thimble_memory_use thimble_pool_memory_use(const thimble_pool *pool);

// ---- Engines ----

typedef struct thimble_engine thimble_engine;

typedef struct thimble_engine_options {
    int gpu;          // the CUDA device ordinal
    bool plan_only;   // read no weights and touch no GPU: the engine can be described, not run
    int architecture; // with `plan_only`, the GPU to describe; 0 means the engine's first
    thimble_allocator allocator;
    thimble_logger logger;
    thimble_pool *pool;
    int plugin_count;
    const struct thimble_plugin *plugins; // those that a CPU engine was built with; see plugin.h
    // Even on a GPU that shares the host's memory, kernels work on copies of the context's host
    // buffers. An allocator of the caller's implies it.
    bool copies_buffers;
    // Nothing else in the process runs kernels on this GPU. Thimble then frees the stacks that the
    // driver reserves for every thread, without which a recursive kernel faults.
    bool exclusive_gpu;
    THIMBLE_ROOM_TO_GROW;
} thimble_engine_options;

THIMBLE_API thimble_status thimble_engine_load(const char *path,
                                               const thimble_engine_options *options,
                                               thimble_engine **engine, thimble_error *error);
// The descriptor stays the caller's, and may be closed after the call.
THIMBLE_API thimble_status thimble_engine_load_descriptor(int descriptor,
                                                          const thimble_engine_options *options,
                                                          thimble_engine **engine,
                                                          thimble_error *error);
// A CPU engine uses its weights in place: `bytes` is aligned to 64 and outlives the engine. For a
// CUDA engine it is aligned to 16, and is read again only after thimble_engine_release_device.
THIMBLE_API thimble_status thimble_engine_load_bytes(const void *bytes, size_t size,
                                                     const thimble_engine_options *options,
                                                     thimble_engine **engine, thimble_error *error);
// Destroy the engine's contexts first.
THIMBLE_API void thimble_engine_destroy(thimble_engine *engine);

// Frees the device memory of an idle engine and of its contexts, after waiting for queued work.
// The next run takes it back. Any thread may call this; it does nothing to a CPU engine.
THIMBLE_API thimble_status thimble_engine_release_device(const thimble_engine *engine,
                                                         thimble_error *error);

// The shapes that one input may take in one profile. `max` is THIMBLE_UNKNOWN where unbounded.
typedef struct thimble_shape_range {
    thimble_shape min;
    thimble_shape opt;
    thimble_shape max;
} thimble_shape_range;

// A tensor that a context keeps from run to run, in place of one of the model's inputs.
typedef struct thimble_state {
    const char *name;    // of that input
    thimble_type type;   // as it is stored, which may be in fewer bits than the model's
    thimble_shape shape; // with its capacity on `axis`
    int axis;            // the one whose size changes, or THIMBLE_UNKNOWN
    bool is_appended;    // runs only add rows to it
    uint64_t future[4];
} thimble_state;

// The values in a row of the input "sampling", of an engine that was built to generate.
typedef enum thimble_sampling {
    THIMBLE_SAMPLING_TEMPERATURE, // the logits are divided by it; above 0
    THIMBLE_SAMPLING_TOP_K,       // only this many of the likeliest tokens are kept; 0 means all
    THIMBLE_SAMPLING_TOP_P,       // and of those, the fewest that have this share of their weight
    THIMBLE_SAMPLING_DRAW,        // a random number from 0 to 1, new for each run
    THIMBLE_SAMPLING_COUNT
} thimble_sampling;

typedef struct thimble_engine_info {
    thimble_device device;
    thimble_precision precision;
    int input_count;
    const thimble_port *inputs;
    int output_count;
    const thimble_port *outputs;
    int profile_count;                 // at least 1
    const thimble_shape_range *ranges; // [profile * input_count + input]
    int architecture_count;            // 0 for the CPU
    const int *architectures;
    const int *oldest_drivers; // that can load each architecture's code: 11040 for CUDA 11.4
    int64_t budget;            // the most that thimble_memory.total may be; 0 if there is none
    int64_t process_budget;    // what the builder's caller derived `budget` from, or 0
    bool shares_buffers;       // kernels use the context's host buffers in place, as on a Jetson
    bool has_int8_weights;     // from the build options, or from a quantised model
    bool has_int4_weights;     // likewise
    int state_count;
    const thimble_state *states;
    // Like `ranges`, for the inputs' values. The rank is 0 where none are given. May be NULL.
    const thimble_shape_range *value_ranges;
    // The sizes that come from data and have no bound. Memory follows them during a run, so it has
    // no prediction; see thimble_builder_set_bound.
    int unbounded_size_count;
    const char *const *unbounded_sizes;
    // Inputs that a run may leave out. They follow the others in `inputs`, and are numbered on from
    // them, but `input_count` and `ranges` do not cover them.
    int optional_input_count;
} thimble_engine_info;

// The result lives as long as the engine.
THIMBLE_API const thimble_engine_info *thimble_engine_get_info(const thimble_engine *engine);
// On failure the message lists the names that exist.
THIMBLE_API thimble_status thimble_engine_find_input(const thimble_engine *engine, const char *name,
                                                     int *index, thimble_error *error);
THIMBLE_API thimble_status thimble_engine_find_output(const thimble_engine *engine,
                                                      const char *name, int *index,
                                                      thimble_error *error);

// ---- Memory ----

// Bytes for an engine and one context. What has no bound is THIMBLE_UNKNOWN.
typedef struct thimble_memory {
    int64_t weights;
    int64_t code;        // for one architecture
    int64_t activations; // with scratch
    int64_t io;          // the copies of inputs and outputs that Thimble owns
    int64_t bookkeeping;
    int64_t total; // the sum of the above and `states`, and also of the two below
    int64_t host;
    int64_t device;
    int64_t streamed; // read from the engine's file in each run; no part of `total`
    int64_t states;   // at their capacity
    uint64_t future[15];
} thimble_memory;

typedef enum thimble_input_owner {
    THIMBLE_INPUT_OWNER_DEFAULT, // the context for a CPU engine, the caller for a CUDA engine
    THIMBLE_INPUT_OWNER_CALLER,  // thimble_context_set_input
    THIMBLE_INPUT_OWNER_CONTEXT  // thimble_context_input_buffer
} thimble_input_owner;

// How a context will be used. Zeroed: the largest allowed shapes, the default thread count, inputs
// on the host, and outputs in host buffers that the context owns. So the default counts each input
// once, where the kernels read it.
typedef struct thimble_usage {
    const thimble_shape *input_shapes; // one for each input
    int threads;
    thimble_input_owner input_owner;
    thimble_location input_location; // of the caller's input buffers
    bool caller_owns_outputs;
    thimble_location output_location; // of the caller's output buffers
    bool has_profile;                 // the context is tied to `profile`
    int profile;
    bool reserved; // thimble_context_reserve holds room for these shapes and all smaller ones
    // Beside `input_shapes`, one for each optional input, with the rank THIMBLE_UNKNOWN if it is
    // left out. NULL leaves them all out.
    const thimble_shape *optional_input_shapes;
    uint64_t future[15];
} thimble_usage;

typedef struct thimble_step_info {
    const char *name;
    const char *kernel;
    int node_count;
    const char *const *nodes; // the model's nodes that this step computes
    int64_t live_bytes;       // activations in use while it runs, or THIMBLE_UNKNOWN
    int64_t runs;             // how often it runs, since a step can be repeated; or THIMBLE_UNKNOWN
    int64_t streamed_bytes;   // read from the engine's file each time; or THIMBLE_UNKNOWN
    // The least that any kernel would have to do. Both are THIMBLE_UNKNOWN except at the profile's
    // opt shapes. They cover all the bands of a step, but only one round of a model's loop.
    int64_t operations;  // two for each multiply-add of a convolution or a matmul
    int64_t least_bytes; // each element that it needs, read once, and its results
} thimble_step_info;

// A buffer in the arena.
typedef struct thimble_buffer_info {
    const char *name; // that of the first step to use it
    int64_t offset;
    int64_t bytes;
    int first_step; // counted from 0 in the order of `visit_step`
    int last_step;  // inclusive
    bool is_thread_scratch;
    bool is_streamed; // holds weights that a step fetches
} thimble_buffer_info;

// Optional results of thimble_engine_predict; the arrays are the caller's.
typedef struct thimble_prediction_details {
    thimble_shape *input_shapes;  // the shapes that were assumed, one for each input
    thimble_shape *output_shapes; // one for each output
    int *threads;                 // how many the context will have, which a budget may lower
    void (*visit_step)(void *user, const thimble_step_info *step); // called in running order
    // Called after the steps for each buffer that is not empty, unless the shapes have no bound.
    void (*visit_buffer)(void *user, const thimble_buffer_info *buffer);
    void *user;
    THIMBLE_ROOM_TO_GROW;
} thimble_prediction_details;

// Works out the memory from the plan alone, and allocates nothing. `details`, and each of its
// fields, may be NULL. `visit_step` sees each step once. Visitors must not call into this engine.
// A usage that exceeds the engine's budget is described here, and refused by the context.
THIMBLE_API thimble_status thimble_engine_predict(const thimble_engine *engine,
                                                  const thimble_usage *usage,
                                                  thimble_memory *memory,
                                                  const thimble_prediction_details *details,
                                                  thimble_error *error);

// What has been measured so far for the engine and all its contexts, without shared arenas.
THIMBLE_API thimble_memory_use thimble_engine_memory_use(const thimble_engine *engine);

// ---- Shared arenas ----

// Holds the activations of contexts that take turns, of one engine or several. Their runs wait for
// each other, on the host and across streams. It is as large as the largest of them needs.
typedef struct thimble_arena thimble_arena;

typedef struct thimble_arena_options {
    thimble_location location; // THIMBLE_DEVICE for CUDA engines
    int gpu;
    void *memory; // the caller's own, aligned to 256; NULL means that the arena allocates
    size_t bytes; // of `memory`
    thimble_allocator allocator;
    thimble_pool *pool; // the same as that of the engines
    THIMBLE_ROOM_TO_GROW;
} thimble_arena_options;

THIMBLE_API thimble_status thimble_arena_create(const thimble_arena_options *options,
                                                thimble_arena **arena, thimble_error *error);
// Destroy the arena's contexts first.
THIMBLE_API void thimble_arena_destroy(thimble_arena *arena);
THIMBLE_API thimble_memory_use thimble_arena_memory_use(const thimble_arena *arena);

// ---- Contexts ----

typedef struct thimble_context thimble_context;

typedef struct thimble_context_options {
    int threads;      // for a CPU engine, as far as its budget allows; 0 means one for each core
    bool has_profile; // use `profile` alone, and not the first that holds the shapes
    int profile;
    thimble_arena *arena; // NULL means one of the context's own
    // What is too large for FP16 becomes infinite, and the run goes on. For timing made-up inputs.
    bool ignores_overflow;
    uint64_t future[15];
} thimble_context_options;

THIMBLE_API thimble_status thimble_context_create(const thimble_engine *engine,
                                                  const thimble_context_options *options,
                                                  thimble_context **context, thimble_error *error);
THIMBLE_API void thimble_context_destroy(thimble_context *context);

// Sets an input's shape and data. The data is read by every run until the input is set again.
// An optional input is left out until it is set, and again once `tensor` is NULL.
THIMBLE_API thimble_status thimble_context_set_input(thimble_context *context, int index,
                                                     const thimble_tensor *tensor,
                                                     thimble_error *error);

// Rows that need not follow each other, as a decoder pads those of a frame.
typedef struct thimble_plane {
    const void *data;
    size_t rows;
    size_t row_bytes; // without the padding
    size_t pitch;     // from the start of a row to that of the next
} thimble_plane;

// Sets an input whose bytes are the rows of these planes, end to end; the tensor's `data` is not
// used. Every run reads the list too. It gathers them into a copy that counts in `io`, as an input
// on the host does with the default usage. Planes on the device need no alignment, and no waiting.
THIMBLE_API thimble_status thimble_context_set_input_planes(thimble_context *context, int index,
                                                            const thimble_tensor *tensor,
                                                            const thimble_plane *planes,
                                                            int plane_count, thimble_error *error);
// Sets an input's shape, and gives a host buffer of the context's own for the caller to fill. It
// counts in `io`. It keeps its address and contents until this input is set to another size or to
// the caller's data, or the context is reserved or trimmed. It is NULL if empty.
THIMBLE_API thimble_status thimble_context_input_buffer(thimble_context *context, int index,
                                                        const thimble_shape *shape, void **data,
                                                        thimble_error *error);
// Makes runs write an output to the caller's buffer. With `data` NULL, which is how a context
// starts, the context owns a host buffer for it.
THIMBLE_API thimble_status thimble_context_set_output(thimble_context *context, int index,
                                                      void *data, size_t capacity,
                                                      thimble_location location,
                                                      thimble_error *error);

typedef struct thimble_output_request {
    void *user; // the allocator's
    int output;
    thimble_shape shape; // as thimble_context_output_shape gives it, but with every axis known
    size_t bytes;
} thimble_output_request;

// Gives the memory for an output once in each run, on the running thread, as soon as the size is
// known. The memory stays the caller's. NULL fails the run, unless no bytes were asked for. It must
// not use the context.
typedef struct thimble_output_allocator {
    void *(*allocate)(const thimble_output_request *request);
    void *user;
    thimble_location location;
} thimble_output_allocator;

// Takes the place of a buffer, until thimble_context_set_output is called again.
THIMBLE_API thimble_status thimble_context_set_output_allocator(
    thimble_context *context, int index, const thimble_output_allocator *allocator,
    thimble_error *error);
// The shape that an output will have for the inputs now set. Allocates nothing. An axis that
// depends on the data is given its bound, or THIMBLE_UNKNOWN if it has none. Then a caller's buffer
// that proves too small fails the run. thimble_context_get_output has the size after a run.
THIMBLE_API thimble_status thimble_context_output_shape(thimble_context *context, int index,
                                                        thimble_shape *shape, thimble_error *error);

// The same, but such an axis is given its exact size if that follows from inputs whose values have
// a range in the profiles, and which are in host memory. A buffer of that shape is then enough.
THIMBLE_API thimble_status thimble_context_forecast_shape(thimble_context *context, int index,
                                                          thimble_shape *shape,
                                                          thimble_error *error);

// A context's memory follows its shapes, down as well as up. This holds room for the usage's shapes
// so that they and all smaller ones never allocate. Its threads and profile are ignored. The room
// for a size that has no bound is then kept too, at the most that any run has needed.
THIMBLE_API thimble_status thimble_context_reserve(thimble_context *context,
                                                   const thimble_usage *usage,
                                                   thimble_error *error);
// Ends a reservation, and frees the activations and the context's own inputs and outputs.
THIMBLE_API void thimble_context_trim(thimble_context *context);

// Restarts the model's random operators, so that the runs that follow are repeatable. Without this,
// each context draws other numbers. It first waits, and can fail, as thimble_context_wait does.
THIMBLE_API thimble_status thimble_context_set_seed(thimble_context *context, uint64_t seed,
                                                    thimble_error *error);

// Runs the model. `stream` is a CUstream or cudaStream_t, or NULL for the context's own stream.
// With the caller's stream and every buffer on the device, the call only queues the work.
// Otherwise the outputs are complete when it returns. A run at unchanged shapes allocates nothing.
// An input whose values have a range may be on the host and the work still be queued; if its memory
// is page-locked, or the run is captured, it is read when the work is done.
//
// The data can fail a run, with THIMBLE_ERROR_INDEX or THIMBLE_ERROR_OVERFLOW, and the context
// stays usable. The failure of a run that was only queued is reported once: by
// thimble_context_wait, or else by a later run, in its stead.
THIMBLE_API thimble_status thimble_context_run(thimble_context *context, void *stream,
                                               thimble_error *error);

// Asked on the running thread, between steps, about ten times a second. Returning false ends the
// run with THIMBLE_ERROR_CANCELLED. It must not use that context, except to cancel it.
typedef struct thimble_poll {
    bool (*goes_on)(void *user);
    void *user;
} thimble_poll;

// thimble_context_run for a thread that must stay responsive, such as an interpreter's that has
// signals to handle. `poll` may be NULL.
THIMBLE_API thimble_status thimble_context_run_polling(thimble_context *context, void *stream,
                                                       const thimble_poll *poll,
                                                       thimble_error *error);
// Waits for the context's queued runs, and fails if one of them did. Of a graph that the caller has
// captured, it reports the launches that have finished.
THIMBLE_API thimble_status thimble_context_wait(thimble_context *context, thimble_error *error);
// Whether a queued run has failed so far, which thimble_context_wait would then report. It does not
// wait, and any thread may call it.
THIMBLE_API bool thimble_context_has_failed(const thimble_context *context);
// Makes the context's run, or timing, fail with THIMBLE_ERROR_CANCELLED before its next step. Any
// thread or signal handler may call this. A run that starts later is not affected, so repeat the
// call until the run has returned. Work that is already queued on a GPU is not taken back.
THIMBLE_API void thimble_context_cancel(thimble_context *context);
// An output of the last run. Data that the context owns lasts until the next run. If its shape
// depends on the data, this waits for a queued run; after a capture, it is the last launch's shape.
THIMBLE_API thimble_status thimble_context_get_output(const thimble_context *context, int index,
                                                      thimble_tensor *tensor, thimble_error *error);

// Runs the inputs now set `count` times, with them already on the device, and gives the
// milliseconds that each repetition took.
THIMBLE_API thimble_status thimble_context_time_runs(thimble_context *context, int count,
                                                     double *milliseconds, thimble_error *error);
// Likewise for one repetition, step by step, in the order that thimble_engine_predict visits.
THIMBLE_API thimble_status thimble_context_time_steps(thimble_context *context, int step_count,
                                                      double *milliseconds, thimble_error *error);

// ---- A whole run in one call ----

// For a language in which each call into C is slow.
typedef struct thimble_call {
    // One for each input and then each optional input, with the rank THIMBLE_UNKNOWN if left out.
    const thimble_tensor *inputs;
    thimble_tensor
        *outputs;        // one for each output, whose `data` is written and has room for `shape`
    bool has_new_shapes; // set by a run that has changed a shape in `outputs`
    THIMBLE_ROOM_TO_GROW;
} thimble_call;

// Sets the inputs, and fills in the outputs' shapes as thimble_context_output_shape gives them.
THIMBLE_API thimble_status thimble_context_prepare_call(thimble_context *context,
                                                        thimble_call *call, thimble_error *error);
// Sets the inputs and outputs, runs on the context's own stream, and gives the outputs their shapes
// as thimble_context_get_output has them. `poll` may be NULL.
THIMBLE_API thimble_status thimble_context_call(thimble_context *context, thimble_call *call,
                                                const thimble_poll *poll, thimble_error *error);

// ---- States ----

// A context's states start empty, or as zeros if they have no axis. A run that succeeds changes
// them; one that fails, or is timed, does not. So an engine with states always waits for its runs,
// and cannot be captured. Trimming and releasing the device leave the states where they are.

// Makes them as they started.
THIMBLE_API thimble_status thimble_context_reset_states(thimble_context *context,
                                                        thimble_error *error);
// The rows that the longest of them holds: of a key-value cache, the tokens so far.
THIMBLE_API int64_t thimble_context_state_length(const thimble_context *context);
// Keeps only their first `length` rows. All must be appended to, and equally long.
THIMBLE_API thimble_status thimble_context_rewind_states(thimble_context *context, int64_t length,
                                                         thimble_error *error);
// Gives a state's shape, and copies it to the host, dense and in its stored type, unless `data` is
// NULL.
THIMBLE_API thimble_status thimble_context_read_state(const thimble_context *context, int index,
                                                      void *data, size_t capacity,
                                                      thimble_shape *shape, thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
