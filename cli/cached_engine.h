// Finds or builds the engine for a model that is given to `run` or `bench`.
#ifndef THIMBLE_CLI_CACHED_ENGINE_H
#define THIMBLE_CLI_CACHED_ENGINE_H

#include "cache.h"
#include "options.h"

typedef struct CachedEngine {
    Path path;
    Path temporary_folder; // "" unless the cache could not, or should not, be used
    bool was_cached;
    double build_ms;
} CachedEngine;

// Builds in a child process, so that nothing of the builder or NVRTC stays in memory for the run.
// Inputs whose values the builder needs are pinned from --input, and are missing from the engine.
thimble_status cached_engine_get(const Options *options, CachedEngine *engine,
                                 thimble_error *error);
// Removes a temporary engine, which stays usable if it is loaded. A zeroed struct is fine.
void cached_engine_release(CachedEngine *engine);

#endif
