// A digest of everything that an engine depends on.
#ifndef THIMBLE_BUILDER_CACHE_ENGINE_KEY_H
#define THIMBLE_BUILDER_CACHE_ENGINE_KEY_H

#include "builder/cache/engine_cache.h"
#include "builder/support/sha256.h"

// `gpu` is this machine's, if the engine is for that; or else zeroed.
Digest engine_key(Work *work, const CacheRequest *request, const thimble_gpu_info *gpu);

#endif
