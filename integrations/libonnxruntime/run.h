// One run of a session, from the caller's values to the caller's values.
#ifndef THIMBLE_LIBONNXRUNTIME_RUN_H
#define THIMBLE_LIBONNXRUNTIME_RUN_H

#include "loader.h"

typedef struct OutputWish {
    OrtMemoryInfo memory;
    bool may_replace; // the value that is there, if it has another shape
} OutputWish;

typedef struct RunRequest {
    const OrtRunOptions *options;
    RunFeed feed;
    const char *const *output_names;
    size_t output_count;
    // A value that is there is written to, and NULL gets a new one. A failure changes no pointer.
    OrtValue **outputs;
    const OutputWish *wishes; // NULL means that new values are on the host
} RunRequest;

OrtStatus *session_run(OrtSession *session, const RunRequest *request);

#endif
