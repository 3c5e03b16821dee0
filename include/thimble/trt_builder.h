// What TensorRT's builder, its configuration and its calibrators mean in Thimble.
#ifndef THIMBLE_TRT_BUILDER_H
#define THIMBLE_TRT_BUILDER_H

#include <thimble/trt_network.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- The configuration ----

// Bit numbers, which are those of TensorRT 10's BuilderFlag. The last two are only in 8.x.
typedef enum thimble_trt_flag {
    THIMBLE_TRT_FP16,
    THIMBLE_TRT_INT8,
    THIMBLE_TRT_DEBUG,
    THIMBLE_TRT_GPU_FALLBACK,
    THIMBLE_TRT_REFIT,
    THIMBLE_TRT_DISABLE_TIMING_CACHE,
    THIMBLE_TRT_TF32,
    THIMBLE_TRT_SPARSE_WEIGHTS,
    THIMBLE_TRT_SAFETY_SCOPE,
    THIMBLE_TRT_OBEY_PRECISION_CONSTRAINTS,
    THIMBLE_TRT_PREFER_PRECISION_CONSTRAINTS,
    THIMBLE_TRT_DIRECT_IO,
    THIMBLE_TRT_REJECT_EMPTY_ALGORITHMS,
    THIMBLE_TRT_VERSION_COMPATIBLE,
    THIMBLE_TRT_EXCLUDE_LEAN_RUNTIME,
    THIMBLE_TRT_FP8,
    THIMBLE_TRT_ERROR_ON_TIMING_CACHE_MISS,
    THIMBLE_TRT_BF16,
    THIMBLE_TRT_DISABLE_COMPILATION_CACHE,
    THIMBLE_TRT_STRIP_PLAN,
    THIMBLE_TRT_REFIT_IDENTICAL,
    THIMBLE_TRT_WEIGHT_STREAMING,
    THIMBLE_TRT_INT4,
    THIMBLE_TRT_REFIT_INDIVIDUAL,
    THIMBLE_TRT_STRICT_TYPES = 30,
    THIMBLE_TRT_ENABLE_TACTIC_HEURISTIC
} thimble_trt_flag;

typedef struct thimble_trt_profile {
    int entry_count;
    const thimble_profile_entry *entries;
    int value_count;
    const thimble_profile_entry *values; // of shape tensors, with a "dimension" for each element
} thimble_trt_profile;

// An IInt8Calibrator.
typedef struct thimble_trt_calibrator {
    int algorithm; // the value of a CalibrationAlgoType
    // Gives the address of each input's next batch, on the device or the host, or returns false
    // after the last. As in TensorRT, a batch is float32 unless its input is int32, int64 or bool.
    bool (*get_batch)(void *user, int count, const char **names, const size_t *sizes,
                      void **addresses);
    size_t (*read_cache)(void *user, const void **bytes); // 0 if there is none
    void (*write_cache)(void *user, const void *bytes, size_t size);
    void *user;
    int batch_size; // only of an implicit batch
} thimble_trt_calibrator;

// An IProgressMonitor. Each of the builder's stages is a phase without a parent.
typedef struct thimble_trt_monitor {
    void (*start_phase)(void *user, const char *phase, int step_count);
    bool (*complete_step)(void *user, const char *phase, int step); // false ends the build
    void (*finish_phase)(void *user, const char *phase);
    void *user;
} thimble_trt_monitor;

// An IBuilderConfig. Its enumerations have TensorRT's values.
typedef struct thimble_trt_config {
    thimble_logger logger;
    thimble_device device; // with THIMBLE_DEVICE_AUTO, a machine without a GPU gets a warning
    int gpu;

    uint64_t flags;
    uint64_t workspace; // 0 means no limit
    int optimization_level;
    int hardware_compatibility_level;
    int default_device_type;
    int engine_capability;
    bool has_algorithm_selector;
    bool is_strongly_typed;  // the network is
    bool has_dynamic_ranges; // the network has
    int max_batch_size;      // only of an implicit batch

    int profile_count;
    const thimble_trt_profile *profiles;
    const thimble_trt_profile *calibration_profile; // NULL means the first of those
    const thimble_trt_calibrator *calibrator;
    const thimble_trt_monitor *monitor;
    // From thimble_trt_merge_timings, or NULL. A build that adds to it gives all of it to the sink.
    const void *timings;
    size_t timings_size;
    thimble_trt_sink new_timings;

    // Not in TensorRT; as in thimble_build_options.
    int64_t budget;
    int keep_fp32_count;
    const char *const *keep_fp32;
    const char *bounds; // "NAME=MAX,...", as for thimble_builder_set_bound; may be NULL or empty
    THIMBLE_ROOM_TO_GROW;
} thimble_trt_config;

// Says which flags have no effect, each once in a process. Call it before a build.
THIMBLE_API void thimble_trt_give_notices(const thimble_trt_config *config);
// The options that a configuration stands for, without its profiles, calibrator, monitor and
// timings. They point into it and into `cache_directory`. Fails for what cannot be honoured.
THIMBLE_API thimble_status thimble_trt_build_options(const thimble_trt_config *config,
                                                     char cache_directory[THIMBLE_PATH_CAPACITY],
                                                     thimble_build_options *options,
                                                     thimble_error *error);

// ---- Timing caches ----

// Whether the start of a file is that of one of Thimble's timing caches, and not of TensorRT's.
THIMBLE_API bool thimble_trt_is_timing_cache(const void *bytes, size_t size);
// Gives the sink a timing cache with the timings of both. Either may be empty, and one that is not
// Thimble's counts as empty, with a warning.
THIMBLE_API thimble_status thimble_trt_merge_timings(const void *first, size_t first_size,
                                                     const void *second, size_t second_size,
                                                     const thimble_logger *logger,
                                                     const thimble_trt_sink *sink,
                                                     thimble_error *error);

// ---- Building ----

// Gives the sink the engine's bytes, which come from the cache if they are whole there.
THIMBLE_API thimble_status thimble_trt_build(thimble_trt_network *network,
                                             const thimble_trt_config *config,
                                             const thimble_trt_sink *sink, thimble_error *error);
// Loads the engine instead, and never has all its bytes in memory. `allocator` may be NULL.
THIMBLE_API thimble_status thimble_trt_build_engine(thimble_trt_network *network,
                                                    const thimble_trt_config *config,
                                                    const thimble_trt_allocator *allocator,
                                                    thimble_trt_engine **engine,
                                                    thimble_error *error);

// ---- Refitting ----

// An IRefitter. An engine that is built to be refitted keeps its network and its configuration, and
// is built again from those.
typedef struct thimble_trt_refitter thimble_trt_refitter;

// The engine outlives it.
THIMBLE_API thimble_status thimble_trt_refitter_create(thimble_trt_engine *engine,
                                                       const thimble_logger *logger,
                                                       thimble_trt_refitter **refitter,
                                                       thimble_error *error);
THIMBLE_API void thimble_trt_refitter_destroy(thimble_trt_refitter *refitter);

typedef struct thimble_trt_weights {
    const char *layer;
    int role;                 // the value of a WeightsRole
    const char *name;         // "" if they have none
    thimble_trt_array values; // with no data while they are those of an ONNX model
} thimble_trt_weights;

// The result lasts as long as the refitter.
THIMBLE_API const thimble_trt_weights *
thimble_trt_refitter_weights(const thimble_trt_refitter *refitter, int *count);
// Copies new values, from the host or the device, for a layer's weights of this role; or with a
// role of THIMBLE_UNKNOWN for the weights of this name.
THIMBLE_API thimble_status thimble_trt_refitter_set(thimble_trt_refitter *refitter,
                                                    const char *name, int role,
                                                    const thimble_trt_array *values,
                                                    thimble_error *error);
// Takes all the weights of another ONNX model, which has the nodes and the initializers of the one
// that was parsed. The arguments are as for thimble_trt_network_parse.
THIMBLE_API thimble_status thimble_trt_refitter_parse(thimble_trt_refitter *refitter,
                                                      const void *bytes, size_t size,
                                                      const char *path, thimble_error *error);
// As thimble_trt_engine_reload.
THIMBLE_API thimble_status thimble_trt_refitter_refit(thimble_trt_refitter *refitter,
                                                      thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
