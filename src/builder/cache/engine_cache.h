// Finds an engine in the cache, or has it built there.
#ifndef THIMBLE_BUILDER_CACHE_ENGINE_CACHE_H
#define THIMBLE_BUILDER_CACHE_ENGINE_CACHE_H

#include "builder/onnx/import.h"
#include "builder/ports/inputs.h"
#include "builder/targets/cuda/tuning/tuner.h"

typedef struct CacheRequest {
    const OnnxModel *model;
    const InputChoices *choices;
    const thimble_build_options *options;
    BuildEngine *build;
    void *user;
    const thimble_engine_options *loading;
    thimble_engine **loaded; // NULL if only the file is wanted
} CacheRequest;

// Leaves `engine` open. Release it after a failure too.
void find_or_build(Work *work, const CacheRequest *request, thimble_cached_engine *engine);
void cached_engine_close(thimble_cached_engine *engine);

#endif
