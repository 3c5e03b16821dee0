// Thimble's builder: compile an ONNX model into an engine file.
#ifndef THIMBLE_BUILDER_H
#define THIMBLE_BUILDER_H

#include <thimble/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// Holds one model and the choices made about its inputs. Belongs to one thread at a time.
typedef struct thimble_builder thimble_builder;

typedef struct thimble_builder_options {
    thimble_logger logger;
    int plugin_count;
    const struct thimble_plugin *plugins; // operators of your own; see plugin.h
    THIMBLE_ROOM_TO_GROW;
} thimble_builder_options;

// Reads the model's structure. Its weights stay in the file until an engine is written.
THIMBLE_API thimble_status thimble_builder_create(const char *model_path,
                                                  const thimble_builder_options *options,
                                                  thimble_builder **builder, thimble_error *error);
// The same for a model in memory. `bytes` outlives the builder.
THIMBLE_API thimble_status thimble_builder_create_from_bytes(const void *bytes, size_t size,
                                                             const thimble_builder_options *options,
                                                             thimble_builder **builder,
                                                             thimble_error *error);
THIMBLE_API void thimble_builder_destroy(thimble_builder *builder);

// The inputs that every run must have. A rank that it leaves open is THIMBLE_UNKNOWN. An
// input that has a format or another type is described as the engine will take it.
THIMBLE_API const thimble_port *thimble_builder_inputs(const thimble_builder *builder, int *count);
// Those that a run may leave out: the optional ones, and those with a default. They follow the
// others in one array, and take the same choices. Samples and the interpreter leave them out unless
// pinned.
THIMBLE_API const thimble_port *thimble_builder_optional_inputs(const thimble_builder *builder,
                                                                int *count);
// That whole array.
THIMBLE_API const thimble_port *thimble_builder_all_inputs(const thimble_builder *builder,
                                                           int *count);

typedef enum thimble_pixel_layout {
    THIMBLE_PIXELS_NHWC, // uint8 N x H x W x C
    THIMBLE_PIXELS_NV12, // uint8 N x 3H/2 x W: H rows of luma, then H/2 rows of U and V in turn
    THIMBLE_PIXELS_I420  // the same shape: the luma, then U and then V, each H/2 rows of W/2
} thimble_pixel_layout;

// The name of such an input's second axis starts with one of these, in the builder and in the
// engine.
#define THIMBLE_NV12_AXIS "nv12 rows of "
#define THIMBLE_I420_AXIS "i420 rows of "

// How YUV becomes RGB. Without FULL, luma runs from 16 to 235 and chroma from 16 to 240.
typedef enum thimble_color_space {
    THIMBLE_COLOR_BT601,
    THIMBLE_COLOR_BT601_FULL,
    THIMBLE_COLOR_BT709,
    THIMBLE_COLOR_BT709_FULL
} thimble_color_space;

#define THIMBLE_MAX_CHANNELS 4

// The model's channel c gets (level - mean[c]) * scale[c], where a level runs from 0 to 255.
typedef struct thimble_input_format {
    thimble_pixel_layout layout;
    thimble_color_space color_space;
    bool swaps_red_and_blue; // the first and third channels change places; YUV then gives BGR
    float mean[THIMBLE_MAX_CHANNELS];
    float scale[THIMBLE_MAX_CHANNELS]; // 0 means 1
    THIMBLE_ROOM_TO_GROW;
} thimble_input_format;

// Makes the engine take a camera's bytes for an input that the model declares as floating point,
// NCHW or NHWC. Call it before giving that input a shape, a profile or a value: those, and all
// samples and data, are then of the bytes.
THIMBLE_API thimble_status thimble_builder_set_input_format(thimble_builder *builder,
                                                            const char *input,
                                                            const thimble_input_format *format,
                                                            thimble_error *error);

// Makes the engine take an input in another type, and convert it: a float as any other float, and
// int64 as int32. Samples and a pinned value are then of that type.
THIMBLE_API thimble_status thimble_builder_set_input_type(thimble_builder *builder,
                                                          const char *input, thimble_type type,
                                                          thimble_error *error);
// Likewise, a float output as any other float. What is too large for it becomes infinite. An
// output's own type is inferred, so it is the next check or build that refuses any other change.
THIMBLE_API thimble_status thimble_builder_set_output_type(thimble_builder *builder,
                                                           const char *output, thimble_type type,
                                                           thimble_error *error);

// Fixes an input's dynamic axes.
THIMBLE_API thimble_status thimble_builder_set_shape(thimble_builder *builder, const char *input,
                                                     const thimble_shape *shape,
                                                     thimble_error *error);

// Takes away an axis's name, so that it may differ from the others of that name. Some exporters
// give unrelated axes one name.
THIMBLE_API thimble_status thimble_builder_untie_axis(thimble_builder *builder, const char *input,
                                                      int axis, thimble_error *error);

typedef struct thimble_profile_entry {
    const char *input;
    thimble_shape_range range;
} thimble_profile_entry;

// Adds an optimization profile. A run uses the first profile that holds its shapes.
//
// An input of a fixed shape has no range of shapes. Any other range for it is that of its values,
// with a "dimension" for each element, as for TensorRT's shape tensors. The sizes that come from
// those then have bounds, and a run fails if a value is outside the range over all profiles.
THIMBLE_API thimble_status thimble_builder_add_profile(thimble_builder *builder,
                                                       const thimble_profile_entry *entries,
                                                       int entry_count, thimble_error *error);

// States the most that a size which comes from data may be, so that memory is planned for that. A
// run that passes it fails. thimble_engine_info names the sizes that need one. A name without its
// ending, such as "[1]" or "#2", covers all that have one.
THIMBLE_API thimble_status thimble_builder_set_bound(thimble_builder *builder, const char *size,
                                                     int64_t max, thimble_error *error);
// The same, but a model that has no such size passes over it. It is for a caller who has one list
// of bounds for several models.
THIMBLE_API thimble_status thimble_builder_offer_bound(thimble_builder *builder, const char *size,
                                                       int64_t max, thimble_error *error);

// Turns an input into a constant, so that the engine no longer has it. The data is copied.
THIMBLE_API thimble_status thimble_builder_pin(thimble_builder *builder, const char *input,
                                               const thimble_tensor *value, thimble_error *error);

// Once this is called, the engine has only the outputs that it has named, and computes only those.
THIMBLE_API thimble_status thimble_builder_keep_output(thimble_builder *builder, const char *output,
                                                       thimble_error *error);

typedef struct thimble_state_pair {
    const char *input;
    const char *output; // which the next run takes as that input
} thimble_state_pair;

typedef struct thimble_state_options {
    int pair_count;
    const thimble_state_pair *pairs; // beside each "past" input and its "present" output
    int64_t context;                 // the capacity of an axis that grows; 0 means 2048
    // The engine takes token ids and "sampling", and gives "next_token" and the last "logits".
    bool generates;
    int piece; // the most tokens in one run of such an engine; 0 means 128, or 512 on a GPU
    THIMBLE_ROOM_TO_GROW;
} thimble_state_options;

// Makes the engine's contexts keep pairs of inputs and outputs as states, so that the engine has
// neither. docs/generation.md has the rules. The options are copied.
THIMBLE_API thimble_status thimble_builder_set_states(thimble_builder *builder,
                                                      const thimble_state_options *options,
                                                      thimble_error *error);

// Imports the model with the choices so far, and compiles nothing. Gives the outputs that an engine
// would have, which last as long as the builder. `outputs` and `output_count` may be NULL.
THIMBLE_API thimble_status thimble_builder_check(thimble_builder *builder,
                                                 const thimble_port **outputs, int *output_count,
                                                 thimble_error *error);

// Reads an architecture, such as "sm_87", or a board's name, such as "orin-nano". Of an
// architecture, `multiprocessors` is 0. On failure the message lists the names.
THIMBLE_API thimble_status thimble_gpu_from_name(const char *name, int *architecture,
                                                 int *multiprocessors, thimble_error *error);

// As a budget: the smallest that the builder can reach.
#define THIMBLE_BUDGET_MIN (-1)

// How an INT8 build chooses the magnitude at which a tensor is clipped.
typedef enum thimble_calibration_method {
    THIMBLE_CALIBRATION_PERCENTILE, // all but one value in 100,000 fit
    THIMBLE_CALIBRATION_MINMAX,     // all fit
    THIMBLE_CALIBRATION_ENTROPY     // the distribution changes least, as TensorRT measures it
} thimble_calibration_method;

// Typical inputs. An INT8 build learns its scales from them, and an FP16 build which tensors need
// FP32's range.
typedef struct thimble_samples {
    int count;
    // Gives one input of one sample, in host memory that lasts until that input is next read or the
    // build ends. `input` indexes thimble_builder_inputs; pinned ones are not asked for.
    thimble_status (*read)(void *user, int sample, int input, thimble_tensor *tensor,
                           thimble_error *error);
    void *user;
} thimble_samples;

// Hears how far a build is, on the calling thread. A stage may come more than once, and later
// releases may add stages. Returning false ends the build with THIMBLE_ERROR_CANCELLED.
typedef struct thimble_progress {
    bool (*report)(void *user, const char *stage, int64_t done, int64_t total);
    void *user;
} thimble_progress;

typedef struct thimble_build_options {
    // The target.
    thimble_device device;
    int gpu;                    // the CUDA device to build for, when no architecture is given
    int architecture_count;     // above 0: build for these GPUs, with none present
    const int *architectures;   // 87 for sm_87
    const int *multiprocessors; // of each of those; NULL or 0 means a typical GPU's
    // Of their driver, as 11040 for 11.4. 0 means this GPU's, or any that is new enough.
    int cuda_version;
    bool portable; // use nothing that later GPUs lack, such as sm_90's wgmma or shared memory

    // Precision.
    thimble_precision precision;
    bool weights_int8; // with any precision; it needs no calibration
    bool weights_int4; // likewise, for matmuls and tables; other weights get 8 bits
    int keep_fp32_count;
    const char *const *keep_fp32;   // nodes to leave in FP32: names, or patterns such as "*norm*"
    const thimble_samples *samples; // NULL means no calibration
    // For INT8, unless the model is quantised. The cache is a file in TensorRT's format, or NULL.
    // With `samples` it is written, and without them it is read.
    thimble_calibration_method calibration_method;
    const char *calibration_cache;

    // Memory. A limit of 0 means none, and one that cannot be met fails with
    // THIMBLE_ERROR_OVER_CAP.
    int64_t budget; // on thimble_memory.total, at any allowed shape and with the default usage
    int64_t process_budget; // only recorded: what the caller derived `budget` from, or 0
    int64_t scratch_limit;  // on the scratch of one step, for each thread on the CPU
    bool no_streaming;      // keep every weight resident, whatever the budget
    int threads;            // how many a CPU engine's budget should leave room for; 0 means 2

    // The build itself.
    bool tune;                // time candidate kernels on the GPU, unless the timing cache has them
    const char *timing_cache; // a file of earlier timings, to which `tune` adds; may be NULL
    const char *cache_directory; // see thimble_default_cache_directory; NULL or "" means none
    thimble_progress progress;
    // thimble_builder_open_cached reads only an entry's plan. It is for a caller who then loads the
    // engine, which checks the rest, and who on THIMBLE_ERROR_ENGINE asks again without this.
    bool trusts_cache;
    // Nor does it build: if the cache has no such engine, it succeeds and leaves `is_open` false.
    bool only_finds;
    uint64_t future[15];
} thimble_build_options;

// Writes the engine. On failure, whatever was at `engine_path` is left as it was; on success, its
// permissions are kept. No build replaces an ONNX model, or a file that it reads.
THIMBLE_API thimble_status thimble_builder_build(thimble_builder *builder,
                                                 const thimble_build_options *options,
                                                 const char *engine_path, thimble_error *error);

// After THIMBLE_ERROR_NEEDS_PIN, the input to pin before building again; otherwise NULL.
THIMBLE_API const char *thimble_builder_input_to_pin(const thimble_builder *builder);
// The name of the node at which the last check or build failed. NULL if it succeeded, or if no one
// node was the cause. A node without a name goes by that of its first output.
THIMBLE_API const char *thimble_builder_failed_node(const thimble_builder *builder);

// ---- The cache ----

#define THIMBLE_PATH_CAPACITY 4096

// $THIMBLE_CACHE, or else the folder "thimble" in $XDG_CACHE_HOME, ~/.cache or %LOCALAPPDATA%.
// Returns false if none of these is set.
THIMBLE_API bool thimble_default_cache_directory(char path[THIMBLE_PATH_CAPACITY]);

// Loads the engine for this content of the model, these choices and this GPU from the options'
// cache, and first builds it there if it is absent or damaged. Processes may share a cache, and any
// may evict an entry at any time. The engine does not need the builder.
THIMBLE_API thimble_status thimble_builder_load(thimble_builder *builder,
                                                const thimble_build_options *options,
                                                const thimble_engine_options *loading,
                                                thimble_engine **engine, thimble_error *error);

typedef struct thimble_cached_engine {
    char path[THIMBLE_PATH_CAPACITY]; // in the cache, the name may be gone at any time
    bool was_cached;
    bool is_temporary; // there was no cache, or it could not be written to
    int64_t size;
    int descriptor; // for thimble_engine_load_descriptor, if `is_open`
    bool is_open;
    uint64_t future[14];
} thimble_cached_engine;

// Finds or builds in the same way, for whoever wants the engine's file. All of that has been
// checked, and it is open, so that it stays whatever happens to the cache.
THIMBLE_API thimble_status thimble_builder_open_cached(thimble_builder *builder,
                                                       const thimble_build_options *options,
                                                       thimble_cached_engine *engine,
                                                       thimble_error *error);
// Copies an open engine to `bytes`, which has room for its size.
THIMBLE_API thimble_status thimble_cached_engine_read(const thimble_cached_engine *engine,
                                                      void *bytes, thimble_error *error);
// Gives only the path. Load the engine soon, since it may be evicted.
THIMBLE_API thimble_status thimble_builder_build_cached(thimble_builder *builder,
                                                        const thimble_build_options *options,
                                                        thimble_cached_engine *engine,
                                                        thimble_error *error);
// Closes the file, and removes it if it is temporary or `is_damaged`. A loaded engine stays usable.
THIMBLE_API void thimble_cached_engine_release(thimble_cached_engine *engine, bool is_damaged);

// ---- Checking results ----

// A result on the host, which lasts for one call of the visitor.
typedef struct thimble_layer {
    const char *name;         // of the tensor
    thimble_tensor reference; // as the interpreter computes it
    // The rest is only for thimble_builder_trace.
    thimble_tensor actual; // as the engine computes it, in the type of `reference`
    thimble_type stored_type;
    int node_count;
    const char *const *nodes; // the model's nodes that the step computes
} thimble_layer;

typedef void (*thimble_layer_visitor)(void *user, const thimble_layer *layer);

// Computes the model with the reference interpreter, which is plain and slow, and visits each
// output. `inputs` has a host tensor for each of thimble_builder_inputs; pinned ones are not read.
THIMBLE_API thimble_status thimble_builder_interpret(thimble_builder *builder,
                                                     const thimble_tensor *inputs,
                                                     thimble_layer_visitor visit, void *user,
                                                     thimble_error *error);
// The same with every float32 tensor rounded to `bits` significant bits, from 2 to 21, on a grid
// that `seed` shifts. How far the outputs then move is how much the model magnifies rounding.
THIMBLE_API thimble_status thimble_builder_interpret_rounded(thimble_builder *builder,
                                                             const thimble_tensor *inputs, int bits,
                                                             int seed, thimble_layer_visitor visit,
                                                             void *user, thimble_error *error);
// Builds and runs a temporary engine that gives out every tensor it stores, and visits each in
// running order, beside the interpreter's value for it. A budget is ignored.
THIMBLE_API thimble_status thimble_builder_trace(thimble_builder *builder,
                                                 const thimble_build_options *options,
                                                 const thimble_tensor *inputs,
                                                 thimble_layer_visitor visit, void *user,
                                                 thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
