// Builds a session's engines, one for each group, within one budget.
#ifndef THIMBLE_ONNXRUNTIME_ENGINES_H
#define THIMBLE_ONNXRUNTIME_ENGINES_H

#include "settings.h"

typedef struct Engines {
    const ProviderSettings *settings;
    thimble_device device; // that of the first engine, once there is one
    thimble_arena *arena;  // the groups run in turn, so they share it
    thimble_pool *pool;    // for gpu_mem_limit, or NULL
    int64_t spent;         // of the budget
} Engines;

// Makes a runner for each graph, or none.
thimble_status engines_compile(Engines *engines, const OrtGraph **graphs, const OrtNode **fused,
                               size_t count, OrtNodeComputeInfo **runners, thimble_error *error);

#endif
