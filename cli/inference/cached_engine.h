// Finds or builds the engine for a model that is given to `run`, `bench` or `verify`.
#ifndef THIMBLE_CLI_INFERENCE_CACHED_ENGINE_H
#define THIMBLE_CLI_INFERENCE_CACHED_ENGINE_H

#include "inference/budget.h"

typedef struct CachedEngine {
    thimble_cached_engine file;
    Budget budget;
    double build_ms;
} CachedEngine;

// Builds in a child process, so that nothing of the builder or NVRTC stays in memory for the run.
// Inputs whose values the builder needs are pinned from --input, and are missing from the engine.
thimble_status cached_engine_get(const Options *options, CachedEngine *engine,
                                 thimble_error *error);
// For an entry that loading has found damaged. It builds in this process, since a child could not
// use the driver that has started here.
thimble_status cached_engine_repair(const Options *options, CachedEngine *engine,
                                    thimble_error *error);

#endif
