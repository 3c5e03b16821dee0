// What `run`, `bench` and `verify` share: get an engine, read its inputs, load it and run it once.
#ifndef THIMBLE_CLI_INFERENCE_INFERENCE_H
#define THIMBLE_CLI_INFERENCE_INFERENCE_H

#include "inference/cached_engine.h"
#include "machine/gauge.h"
#include "output/json.h"

typedef struct Inference {
    const Options *options;
    CachedEngine built; // if a model was given
    thimble_engine *engine;
    const thimble_engine_info *info;
    thimble_context *context;
    int input_count; // with the optional ones, whose shape has no rank unless they are given
    HostTensor *inputs;
    thimble_shape *shapes;
    thimble_usage usage;
    thimble_memory predicted;
    Gauge gauge;
    double load_ms;
    double first_run_ms;
} Inference;

// All but `run` make up the inputs that they were not given. Close it even after a failure.
thimble_status inference_run_once(Inference *inference, const Options *options,
                                  thimble_error *error);
void inference_close(Inference *inference);

// Both report the gauge's last reading.
void print_inference_memory(const Inference *inference);
// The engine's kind, `shapes`, `build_ms`, `cached`, `load_ms`, `first_run_ms` and `memory`.
void json_inference(Json *json, const Inference *inference);

#endif
