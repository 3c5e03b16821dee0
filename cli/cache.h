// The folder that keeps compiled kernels, and the engines that `run` and `bench` build.
#ifndef THIMBLE_CLI_CACHE_H
#define THIMBLE_CLI_CACHE_H

#include "base/file.h"

// A hash of everything that an engine depends on.
typedef struct CacheKey {
    uint64_t hash;
} CacheKey;

// Starts with the model, its external data, this program and Thimble's environment variables.
CacheKey cache_key_for_model(const char *model_path);
void cache_key_add(CacheKey *key, const void *bytes, size_t size);
void cache_key_add_text(CacheKey *key, const char *text);
void cache_key_add_number(CacheKey *key, int64_t number);
// Changes whenever the file does.
void cache_key_add_file(CacheKey *key, const char *path);
void cache_key_add_shape(CacheKey *key, const thimble_shape *shape);

typedef struct Path {
    char text[PATH_CAPACITY];
} Path;

// Makes a part of the cache. If it cannot be written to, this warns and returns false.
bool cache_open_folder(const char *part, Path *folder);
Path cache_engine_path(const Path *folder, const char *model_path, CacheKey key);
// Marks an engine as just used, and removes the least recently used others above the size limit.
void cache_keep(const Path *folder, const Path *engine);

#endif
