// A loaded engine, as contexts and back ends see it.
#ifndef THIMBLE_RUNTIME_ENGINE_H
#define THIMBLE_RUNTIME_ENGINE_H

#include "base/system.h"
#include "format/engine_file.h"
#include "runtime/backend.h"
#include "runtime/cuda/gpu.h"
#include "runtime/memory/geometry.h"

// The few things that change after loading.
typedef struct EngineState {
    Account account;

    Monitor lock; // guards the fields up to the next lock
    bool is_resident;
    int visitors; // calls that are using the device memory of the engine or of a context
    thimble_context *contexts;
    Block weights;
    Block code;
    const uint8_t *weights_address;
    int64_t file_time; // when the file was last modified, as of when it was last found whole

    // Predicting works in memory set aside for it, so that it cannot raise the peak it predicts.
    Monitor prediction_lock;
    Geometry prediction;
} EngineState;

typedef struct EnginePlugin EnginePlugin;
typedef struct PluginInstance PluginInstance;

typedef struct PluginInstances {
    PluginInstance *items;
    int count;
} PluginInstances;

struct thimble_engine {
    char name[256]; // for messages
    Source source;  // stays open while runs read it, and for CUDA to take device memory back
    EngineHeader header;
    Plan plan;
    uint64_t *repeat_masks;
    thimble_engine_info info;
    thimble_logger logger;
    bool plan_only;

    const Backend *backend;
    Gpu gpu;
    uint32_t target;
    const PlanProgram *programs; // the target's, by profile
    uint32_t max_buffers;        // of any of these programs
    bool uses_ptx;
    int multiprocessors;
    bool suits_managed_memory; // as the Jetsons up to Orin do, rather than pinned memory
    uint64_t code_bytes;
    int plugin_count;
    EnginePlugin *plugins;
    PluginInstances plugin_originals; // that the contexts clone

    EngineState *state;
    Block own_block;    // holds this struct, the state, the plan and the info
    Block target_block; // holds the tables of plugins, and the memory for predictions
    Block backend_block;
};

static inline bool engine_streams(const thimble_engine *engine) {
    return engine->header.sections[SECTION_STREAM].size > 0;
}

// ---- engine_watch.c ----

// Whether runs read weights that are mapped from a file, or streamed from it.
bool engine_runs_from_file(const thimble_engine *engine);
// Fails if those weights are no longer the ones that were loaded.
thimble_status engine_check_file(const thimble_engine *engine, thimble_error *error);

// ---- engine_info.c ----

typedef struct InfoArrays {
    thimble_port *inputs;
    thimble_port *outputs;
    thimble_state *states;
    thimble_shape_range
        *ranges; // with optional inputs, those of the others; and then their values'
    int *architectures;
    int *oldest_drivers;
} InfoArrays;

// Needs only the plan's counts.
InfoArrays info_carve(const Plan *plan, Carver *carver);
thimble_engine_info info_from_plan(const Plan *plan, const InfoArrays *arrays);

// ---- residency.c ----

// Asks the pool, before a CUDA context is started for an engine that would not fit.
thimble_status engine_check_room(const thimble_engine *engine, thimble_error *error);
// The rest need the CUDA context current.
thimble_status engine_load_weights_and_code(const thimble_engine *engine, thimble_error *error);
void engine_unload_weights_and_code(const thimble_engine *engine);

typedef enum Residency {
    RESIDENCY_AS_IT_IS,
    RESIDENCY_RESTORED, // takes released device memory back
    RESIDENCY_REQUIRED  // fails if it was released
} Residency;

// Between these two, thimble_engine_release_device keeps out.
thimble_status engine_enter(const thimble_engine *engine, Residency residency,
                            thimble_error *error);
void engine_leave(const thimble_engine *engine);

// Logs what a step changed in the engine's memory since `before`.
void engine_log_step(const thimble_engine *engine, const char *step, thimble_memory_use before);

#endif
