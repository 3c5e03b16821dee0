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
    RunLanes lanes;
    AsyncQueue queue;
};

#endif
