// What the caller has asked of a session. src/compat/onnxruntime says what that means.
#ifndef THIMBLE_LIBONNXRUNTIME_SESSION_OPTIONS_H
#define THIMBLE_LIBONNXRUNTIME_SESSION_OPTIONS_H

#include "environment.h"
#include "pairs.h"

#include <stdatomic.h>

struct OrtSessionOptions {
    const char *provider; // the first that was appended, which runs the whole model; or NULL
    OrtKeyValuePairs provider_options;
    OrtKeyValuePairs entries;
    OrtKeyValuePairs axis_sizes;
    void *stream;
    ClientLog log;
    int threads;
    bool uses_global_threads;
    bool wants_profile;
    bool wants_optimized_model;
    bool overrides_denotation;
    atomic_bool cancels_load;
    // These are only given back.
    bool has_no_memory_pattern;
    ExecutionMode execution_mode;
};

// Says which of them have no effect that the caller will look for.
void note_idle_options(const OrtSessionOptions *options, const thimble_logger *logger);

#endif
