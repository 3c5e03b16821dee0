// The contexts of a session's engine. Runs that overlap each take their own.
#ifndef THIMBLE_LIBONNXRUNTIME_LANES_H
#define THIMBLE_LIBONNXRUNTIME_LANES_H

#include "loader.h"

// The state of one of the engine's inputs or outputs in a run.
typedef struct LaneInput {
    const OrtValue *value;
    OrtValue *staged;    // a copy where the engine can read it
    thimble_plane plane; // for data that is not aligned
} LaneInput;

typedef struct LaneOutput {
    const OrtMemoryInfo *memory; // NULL if it is not asked for
    OrtValue *given;             // to be written to
    bool may_replace;            // `given`, if that has another shape
    OrtValue *made;
    OrtStatus *failure; // of making that
} LaneOutput;

typedef struct RunLane {
    struct RunLane *next;
    const thimble_engine_info *info;
    int gpu; // THIMBLE_UNKNOWN for a CPU engine
    thimble_context *context;
    LaneInput *inputs; // with the optional ones
    LaneOutput *outputs;
} RunLane;

typedef struct RunLanes {
    Monitor monitor;
    EngineLoader loader;
    thimble_engine *engine;
    RunLane *idle;
    int count;
    int limit;
    bool is_closed; // while the engine is replaced
} RunLanes;

void lanes_init(RunLanes *lanes);
// Once the loader has been tried.
OrtStatus *lanes_open(RunLanes *lanes);
void lanes_release(RunLanes *lanes);

// Waits for a lane, and builds the engine if this feed needs another.
OrtStatus *lanes_take(RunLanes *lanes, const RunFeed *feed, thimble_progress progress,
                      RunLane **lane);
void lanes_give_back(RunLanes *lanes, RunLane *lane);
// Waits for all runs, and gets an engine in which the axes that differ in this feed may differ.
OrtStatus *lanes_untie(RunLanes *lanes, const RunFeed *feed, thimble_progress progress);

#endif
