// A model and what the command line says about it, ready to be built.
#ifndef THIMBLE_CLI_INFERENCE_MODEL_H
#define THIMBLE_CLI_INFERENCE_MODEL_H

#include "inference/budget.h"
#include "inference/samples.h"

typedef struct Model {
    const Options *options;
    thimble_builder *builder;
    Budget budget;
    SampleFolder samples; // for --calibrate
    bool trusts_cache;
} Model;

// Applies the formats, types, shapes, profiles and pins. Close the model even after a failure.
thimble_status model_open(Model *model, const Options *options, const Budget *budget,
                          thimble_error *error);
void model_close(Model *model);

// Fixes inputs at the shapes of their --input files, unless they have a --shape or a --profile.
thimble_status model_take_shapes(Model *model, bool only_open_ranks, thimble_error *error);
thimble_status model_pin(Model *model, const char *input, const char *path, thimble_error *error);
// The result points into the model.
thimble_build_options model_build_options(const Model *model);
thimble_status model_build(Model *model, const char *engine_path, thimble_error *error);
thimble_status model_build_cached(Model *model, thimble_cached_engine *engine,
                                  thimble_error *error);

// For the file that is bound to `port`, in the shape that --shape gives it, if any.
TensorRequest bound_file_request(const Options *options, const char *path, const thimble_port *port,
                                 int input_count);
// As find_input_file, for an input that may be left out: the archive counts only if it has one.
const char *find_optional_file(const Options *options, const char *input);

// Loads an engine's description, but not its weights.
thimble_status load_plan(const char *path, thimble_engine **engine, thimble_error *error);

#endif
