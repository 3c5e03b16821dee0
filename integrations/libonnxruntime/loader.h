// Gets a session's engine through the cache. One engine serves nearly every model. One whose ranks
// or axes come from its inputs has an engine for the inputs of each run.
#ifndef THIMBLE_LIBONNXRUNTIME_LOADER_H
#define THIMBLE_LIBONNXRUNTIME_LOADER_H

#include "model.h"
#include "ports.h"
#include "session_options.h"
#include "value.h"

#include <thimble/settings.h>

// What an engine was built for.
typedef struct InputAssumption {
    const thimble_port *port;
    OrtValue *pin;       // or else
    thimble_shape shape; // whose rank is THIMBLE_UNKNOWN if the input was left out
} InputAssumption;

// Zero it at first.
typedef struct EngineLoader {
    thimble_logger logger;
    thimble_settings *given;
    thimble_settings *for_any_model; // those without the profiles and bounds
    thimble_build_options build;
    thimble_pool *pool;
    const ModelPorts *ports;
    SessionModel model; // closed once the one engine is there
    bool waits_for_inputs;
    bool needs_shapes;
    int assumption_count; // one for each input, once a run has brought them
    InputAssumption *assumptions;
} EngineLoader;

OrtStatus *loader_configure(EngineLoader *loader, const OrtSessionOptions *options, int threads,
                            thimble_logger logger);
void loader_release(EngineLoader *loader);

// Gives NULL if the model has to wait for its inputs.
OrtStatus *loader_load(EngineLoader *loader, thimble_progress progress, thimble_engine **engine);
// As the last one, but for the axes that are untied now.
OrtStatus *loader_reload(EngineLoader *loader, thimble_progress progress, thimble_engine **engine);
OrtStatus *loader_load_for(EngineLoader *loader, const RunFeed *feed, thimble_progress progress,
                           thimble_engine **engine);
// Whether the last engine from loader_load_for serves this feed too.
OrtStatus *loader_fits(const EngineLoader *loader, const RunFeed *feed, bool *fits);

#endif
