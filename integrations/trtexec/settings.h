// The command line, parsed. docs/migrating.md says what each flag does here.
#ifndef THIMBLE_TRTEXEC_SETTINGS_H
#define THIMBLE_TRTEXEC_SETTINGS_H

#include "inference/plugins.h"

#include <thimble/trt_builder.h>

enum {
    MAX_PERCENTILES = 16
};

// The shapes come first, and those of a profile before that of a run.
typedef enum ItemRole {
    ROLE_MIN_SHAPE,
    ROLE_OPT_SHAPE,
    ROLE_MAX_SHAPE,
    ROLE_RUN_SHAPE,
    ROLE_INPUT_FILE,
    ROLE_LAYER_TYPE,
    ROLE_BOUND,
    ROLE_INPUT_FORMAT,
    ROLE_OUTPUT_FORMAT
} ItemRole;

// One item of a list such as --optShapes=a:1x3,b:2.
typedef struct Item {
    ItemRole role;
    int profile;      // of a MIN, OPT or MAX shape; otherwise 0
    const char *name; // may hold a *; NULL for a format
    const char *value;
    thimble_shape shape;
    thimble_type type; // of a format; 0 if it names none
} Item;

typedef enum Constraints {
    CONSTRAINTS_NONE,
    CONSTRAINTS_PREFER,
    CONSTRAINTS_OBEY
} Constraints;

typedef struct Settings {
    Item *items;
    int item_count;
    Plugins plugins;
    bool help;
    bool verbose;
    bool wants_cpu;
    int gpu;

    const char *model_path;
    const char *save_path;
    const char *load_path;
    int current_profile; // while parsing
    int profile_count;
    uint64_t flags; // as in thimble_trt_config, but for INT8
    bool allows_int8;
    const char *calibration_cache;
    Constraints constraints;
    int64_t scratch_limit;
    int64_t budget;
    int optimization_level;
    const char *timing_cache;
    bool portable;

    bool skips_inference;
    int run_profile;
    int streams;
    int iterations;
    double warm_up_ms;
    double duration_seconds; // negative for no end
    double sleep_ms;
    double idle_ms;
    bool uses_threads;
    bool spins;
    bool skips_transfers;
    bool exposes_transfers;

    int average_runs;
    double percentiles[MAX_PERCENTILES];
    int percentile_count;
    bool details_layers;
    bool dumps_output;
    bool dumps_profile;
    bool dumps_layers;
    bool dumps_profiles;
    const char *times_path;
    const char *output_path;
    const char *profile_path;
    const char *layers_path;
    Guard guard; // has the files that the program is to write
} Settings;

// The result points into `arguments`, which it changes. Release it even after a failure.
thimble_status settings_parse(Settings *settings, int count, char **arguments,
                              thimble_error *error);
void settings_release(Settings *settings);

static inline bool has_flag(const Settings *settings, thimble_trt_flag flag) {
    return (settings->flags >> flag & 1) != 0;
}

#endif
