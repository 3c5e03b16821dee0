#ifndef THIMBLE_LIBONNXRUNTIME_SESSION_H
#define THIMBLE_LIBONNXRUNTIME_SESSION_H

#include "async.h"
#include "lanes.h"

struct OrtSession {
    ClientLog log;
    ModelPorts ports;
    OrtModelMetadata *metadata;
    OrtMemoryInfo memory; // where its engine works
    void *stream;         // the caller's, or NULL
    void *model_bytes;    // a copy, only for a model that waits for its inputs
    RunLanes lanes;
    AsyncQueue queue;
};

#endif
