// The flags that Thimble acts on.
#include "switches.h"

#include "arguments/wrong.h"
#include "base/text.h"
#include "base/values.h"
#include "console.h"
#include "items.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(Settings, name)

enum {
    LARGEST_NUMBER = 1000000000,
    MAX_PROFILES = 1024,
    HIGHEST_LEVEL = 5
};

// ---- Values ----

static void *field_of(const Switch *flag, Settings *settings) {
    return (char *)settings + flag->target;
}

static thimble_status read_real(const char *text, double most, double *number,
                                thimble_error *error) {
    char *end = NULL;
    *number = strtod(text, &end);
    if (end == text || *end || !(*number >= 0 && *number <= most)) {
        return WRONG(error, "\"%s\" is not a number from 0 to %.0f", text, most);
    }
    return THIMBLE_OK;
}

static thimble_status read_integer(const char *text, int least, int most, int *number,
                                   thimble_error *error) {
    char *end = NULL;
    long long wide = strtoll(text, &end, 10);
    if (end == text || *end || wide < least || wide > most) {
        return WRONG(error, "\"%s\" is not a whole number from %d to %d", text, least, most);
    }
    *number = (int)wide;
    return THIMBLE_OK;
}

// The choices are the flag's `value_name`, as in "none|prefer|obey".
static thimble_status read_choice(const Switch *flag, const char *text, int *index,
                                  thimble_error *error) {
    char choices[128];
    snprintf(choices, sizeof choices, "%s", flag->value_name);
    char *rest = choices;
    for (*index = 0; rest; (*index)++) {
        if (equal_ignoring_case(cut_at(&rest, '|'), text)) {
            return THIMBLE_OK;
        }
    }
    return WRONG(error, "\"%s\" is not one of %s", text, flag->value_name);
}

// A bare number is MiB.
static thimble_status read_pool_size(const char *text, int64_t *bytes, thimble_error *error) {
    char with_unit[64];
    bool is_bare = text[strspn(text, "0123456789.")] == '\0';
    snprintf(with_unit, sizeof with_unit, "%s%s", text, is_bare ? "MiB" : "");
    if (!size_parse(with_unit, bytes)) {
        return WRONG(error, "\"%s\" is not a size such as 512, 512MiB or 2G", text);
    }
    return THIMBLE_OK;
}

// ---- Parsers that serve several flags ----

static thimble_status set(const Switch *flag, Settings *settings, char *value,
                          thimble_error *error) {
    (void)value;
    (void)error;
    *(bool *)field_of(flag, settings) = true;
    return THIMBLE_OK;
}

static thimble_status clear(const Switch *flag, Settings *settings, char *value,
                            thimble_error *error) {
    (void)value;
    (void)error;
    *(bool *)field_of(flag, settings) = false;
    return THIMBLE_OK;
}

static thimble_status path(const Switch *flag, Settings *settings, char *value,
                           thimble_error *error) {
    (void)error;
    *(const char **)field_of(flag, settings) = value;
    return THIMBLE_OK;
}

static thimble_status natural(const Switch *flag, Settings *settings, char *value,
                              thimble_error *error) {
    return read_integer(value, 0, LARGEST_NUMBER, field_of(flag, settings), error);
}

static thimble_status positive(const Switch *flag, Settings *settings, char *value,
                               thimble_error *error) {
    return read_integer(value, 1, LARGEST_NUMBER, field_of(flag, settings), error);
}

static thimble_status real(const Switch *flag, Settings *settings, char *value,
                           thimble_error *error) {
    return read_real(value, LARGEST_NUMBER, field_of(flag, settings), error);
}

static thimble_status list(const Switch *flag, Settings *settings, char *value,
                           thimble_error *error) {
    return items_parse(settings, (ItemRole)flag->target, value, error);
}

// ---- Building ----

static thimble_status builder_flag(const Switch *flag, Settings *settings, char *value,
                                   thimble_error *error) {
    (void)value;
    (void)error;
    settings->allows_int8 |= strcmp(flag->name, "--best") == 0;
    settings->flags |= UINT64_C(1) << flag->target;
    return THIMBLE_OK;
}

static thimble_status profile(const Switch *flag, Settings *settings, char *value,
                              thimble_error *error) {
    (void)flag;
    TRY(read_integer(value, 0, MAX_PROFILES - 1, &settings->current_profile, error));
    if (settings->current_profile >= settings->profile_count) {
        settings->profile_count = settings->current_profile + 1;
    }
    return THIMBLE_OK;
}

static thimble_status workspace(const Switch *flag, Settings *settings, char *value,
                                thimble_error *error) {
    (void)flag;
    return read_pool_size(value, &settings->scratch_limit, error);
}

static thimble_status pools(const Switch *flag, Settings *settings, char *value,
                            thimble_error *error) {
    while (value) {
        char *size = cut_at(&value, ',');
        const char *pool = cut_at(&size, ':');
        int64_t bytes = 0;
        if (size && strcmp(pool, "workspace") == 0) {
            TRY(workspace(flag, settings, size, error));
        } else if (size && (starts_with(pool, "dla") || starts_with(pool, "tactic"))) {
            TRY(read_pool_size(size, &bytes, error));
            say_warning("%s=%s has no effect: Thimble has no such pool", flag->name, pool);
        } else {
            return WRONG(error, "expected workspace:SIZE, and found \"%s\"", pool);
        }
    }
    return THIMBLE_OK;
}

static thimble_status budget(const Switch *flag, Settings *settings, char *value,
                             thimble_error *error) {
    (void)flag;
    if (!budget_parse(value, &settings->budget)) {
        return WRONG(error, "\"%s\" is not a size such as 64MiB, or min", value);
    }
    return THIMBLE_OK;
}

static thimble_status streaming_budget(const Switch *flag, Settings *settings, char *value,
                                       thimble_error *error) {
    (void)settings;
    if (strcmp(value, "-2") != 0 && strcmp(value, "-1") != 0 && strcmp(value, "100%") != 0) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "streaming is planned when the engine is built; build it with --budget=SIZE");
    }
    say_warning("%s has no effect: weights are streamed where --budget needs it", flag->name);
    return THIMBLE_OK;
}

static thimble_status constraints(const Switch *flag, Settings *settings, char *value,
                                  thimble_error *error) {
    int choice = CONSTRAINTS_PREFER;
    if (value) {
        TRY(read_choice(flag, value, &choice, error));
    }
    settings->constraints = (Constraints)choice;
    return THIMBLE_OK;
}

static thimble_status level(const Switch *flag, Settings *settings, char *value,
                            thimble_error *error) {
    (void)flag;
    return read_integer(value, 0, HIGHEST_LEVEL, &settings->optimization_level, error);
}

static thimble_status compatibility(const Switch *flag, Settings *settings, char *value,
                                    thimble_error *error) {
    int choice = 0;
    TRY(read_choice(flag, value, &choice, error));
    settings->portable = equal_ignoring_case(value, "ampere+");
    return THIMBLE_OK;
}

// ---- Running and reporting ----

static thimble_status device(const Switch *flag, Settings *settings, char *value,
                             thimble_error *error) {
    settings->wants_cpu = strcmp(value, "cpu") == 0;
    return settings->wants_cpu ? THIMBLE_OK : natural(flag, settings, value, error);
}

static thimble_status plugin(const Switch *flag, Settings *settings, char *value,
                             thimble_error *error) {
    (void)flag;
    return plugins_add_path(&settings->plugins, value, error);
}

static thimble_status duration(const Switch *flag, Settings *settings, char *value,
                               thimble_error *error) {
    settings->duration_seconds = -1;
    return strcmp(value, "-1") == 0 ? THIMBLE_OK : real(flag, settings, value, error);
}

static thimble_status percentiles(const Switch *flag, Settings *settings, char *value,
                                  thimble_error *error) {
    (void)flag;
    for (settings->percentile_count = 0; value; settings->percentile_count++) {
        if (settings->percentile_count == MAX_PERCENTILES) {
            return WRONG(error, "at most %d may be given", MAX_PERCENTILES);
        }
        double *percentile = &settings->percentiles[settings->percentile_count];
        TRY(read_real(cut_at(&value, ','), 100, percentile, error));
    }
    return THIMBLE_OK;
}

static thimble_status verbosity(const Switch *flag, Settings *settings, char *value,
                                thimble_error *error) {
    int choice = 0;
    TRY(read_choice(flag, value, &choice, error));
    settings->details_layers =
        equal_ignoring_case(value, "detailed") || equal_ignoring_case(value, "verbose");
    return THIMBLE_OK;
}

const Switch SWITCHES[] = {
    {"--onnx", "FILE", path, FIELD(model_path), "the model to build"},
    {"--saveEngine", "FILE", path, FIELD(save_path), "where to keep the engine"},
    {"--loadEngine", "FILE", path, FIELD(load_path), "a Thimble engine to run"},
    {"--minShapes", "NAME:DIMS,...", list, ROLE_MIN_SHAPE, "a profile's smallest shapes"},
    {"--optShapes", "NAME:DIMS,...", list, ROLE_OPT_SHAPE, "those to choose kernels for"},
    {"--maxShapes", "NAME:DIMS,...", list, ROLE_MAX_SHAPE, "its largest shapes"},
    {"--profile", "N", profile, 0, "the profile that the next shapes belong to"},
    {"--fp16", NULL, builder_flag, THIMBLE_TRT_FP16, "store weights and activations in FP16"},
    {"--int8", NULL, set, FIELD(allows_int8), "store them in 8 bits, with the scales of --calib"},
    {"--best", NULL, builder_flag, THIMBLE_TRT_FP16, "both"},
    {"--bf16", NULL, builder_flag, THIMBLE_TRT_BF16, "or in BF16, which has FP32's range"},
    {"--calib", "FILE", path, FIELD(calibration_cache), "a calibration cache to read"},
    {"--precisionConstraints", "none|prefer|obey", constraints, 0, "whether the next two apply"},
    {"--layerPrecisions", "NAME:TYPE,...", list, ROLE_LAYER_TYPE, "nodes to keep in fp32"},
    {"--layerOutputTypes", "NAME:TYPE,...", list, ROLE_LAYER_TYPE, "the same"},
    {"--strictTypes", NULL, constraints, 0, "the same as --precisionConstraints=prefer"},
    {"--inputIOFormats", "TYPE:chw,...", list, ROLE_INPUT_FORMAT,
     "the inputs' types, as in fp16:chw"},
    {"--outputIOFormats", "TYPE:chw,...", list, ROLE_OUTPUT_FORMAT, "the outputs' types"},
    {"--budget", "SIZE|min", budget, 0, "cap all of the engine's memory; only in Thimble"},
    {"--bound", "NAME=MAX,...", list, ROLE_BOUND, "bound sizes from data; only in Thimble"},
    {"--workspace", "MiB", workspace, 0, "limit the kernels' scratch; 0 means no limit"},
    {"--memPoolSize", "workspace:SIZE", pools, 0, "the same"},
    {"--allowWeightStreaming", NULL, builder_flag, THIMBLE_TRT_WEIGHT_STREAMING,
     "no effect; use --budget"},
    {"--weightStreamingBudget", "-2|-1|100%", streaming_budget, 0, "no effect; use --budget"},
    {"--builderOptimizationLevel", "N", level, 0, "4 and 5 time candidate kernels on the GPU"},
    {"--timingCacheFile", "FILE", path, FIELD(timing_cache), "time them, and keep the timings"},
    {"--noBuilderCache", NULL, builder_flag, THIMBLE_TRT_DISABLE_COMPILATION_CACHE,
     "do not use the cache of compiled kernels"},
    {"--hardwareCompatibilityLevel", "none|ampere+|sameComputeCapability", compatibility, 0,
     "with ampere+, the engine also runs on later GPUs"},
    {"--staticPlugins", "FILE", plugin, 0, "a library of plugins, compiled against Thimble"},
    {"--dynamicPlugins", "FILE", plugin, 0, "the same"},
    {"--plugins", "FILE", plugin, 0, "the same"},
    {"--device", "N|cpu", device, FIELD(gpu), "default: GPU 0, or the CPU if there is no GPU"},

    {"--skipInference", NULL, set, FIELD(skips_inference), "stop once the engine has loaded"},
    {"--buildOnly", NULL, set, FIELD(skips_inference), "the same"},
    {"--shapes", "NAME:DIMS,...", list, ROLE_RUN_SHAPE, "the shapes to run at"},
    {"--useProfile", "N", natural, FIELD(run_profile), "the profile to run; default 0"},
    {"--loadInputs", "NAME:FILE,...", list, ROLE_INPUT_FILE, "raw data; default: random"},
    {"--warmUp", "MS", real, FIELD(warm_up_ms), "time that is not counted; default 200"},
    {"--duration", "SECONDS", duration, FIELD(duration_seconds),
     "the least time to run; default 3, and -1 for no end"},
    {"--iterations", "N", natural, FIELD(iterations), "the least number of runs; default 10"},
    {"--sleepTime", "MS", real, FIELD(sleep_ms), "wait before the first run"},
    {"--idleTime", "MS", real, FIELD(idle_ms), "wait between runs"},
    {"--infStreams", "N", positive, FIELD(streams), "run this many contexts at once"},
    {"--streams", "N", positive, FIELD(streams), "the same"},
    {"--threads", NULL, set, FIELD(uses_threads), "drive each from a thread of its own"},
    {"--noDataTransfers", NULL, set, FIELD(skips_transfers), "leave out copies to and from a GPU"},
    {"--includeDataTransfers", NULL, clear, FIELD(skips_transfers), "make them; the default"},
    {"--exposeDMA", NULL, set, FIELD(exposes_transfers), "do not overlap them with kernels"},
    {"--useSpinWait", NULL, set, FIELD(spins), "wait for the GPU by spinning"},
    {"--noSpinWait", NULL, clear, FIELD(spins), "wait by sleeping; the default"},

    {"--avgRuns", "N", positive, FIELD(average_runs), "runs in each printed average; default 10"},
    {"--percentile", "P,...", percentiles, 0, "default 90,95,99"},
    {"--exportTimes", "FILE", path, FIELD(times_path), "write the times of each run as JSON"},
    {"--dumpOutput", NULL, set, FIELD(dumps_output), "print the outputs"},
    {"--exportOutput", "FILE", path, FIELD(output_path), "write them as JSON"},
    {"--dumpProfile", NULL, set, FIELD(dumps_profile), "print the time of each layer"},
    {"--exportProfile", "FILE", path, FIELD(profile_path), "write it as JSON"},
    {"--dumpLayerInfo", NULL, set, FIELD(dumps_layers), "print the layers"},
    {"--exportLayerInfo", "FILE", path, FIELD(layers_path), "write them as JSON"},
    {"--profilingVerbosity", "layer_names_only|detailed|none", verbosity, 0,
     "detailed adds each layer's kernel and nodes"},
    {"--nvtxMode", "default|verbose|none", verbosity, 0, "the same"},
    {"--dumpOptimizationProfile", NULL, set, FIELD(dumps_profiles), "print the profiles"},
    {"--verbose", NULL, set, FIELD(verbose), "log each step"},
    {"--help", NULL, set, FIELD(help), "print this; also -h"},
    {0},
};
