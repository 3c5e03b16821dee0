#include "arguments/flags.h"

#include "arguments/input_formats.h"
#include "arguments/wrong.h"
#include "base/text.h"
#include "base/values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1024
};

static bool parse_number(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite((float)*value);
}

// Cuts "NAME=VALUE" in two and returns the value, or NULL. In a name, "\=" stands for "=".
static char *cut_name(char *text) {
    char *kept = text;
    for (char *next = text; *next; next++) {
        if (next[0] == '\\' && next[1] == '=') {
            next++;
        } else if (*next == '=') {
            *kept = '\0';
            return kept > text && next[1] ? next + 1 : NULL;
        }
        *kept++ = *next;
    }
    return NULL;
}

static thimble_status add_binding(Bindings *bindings, InputArgument binding, thimble_error *error) {
    if (find_binding(bindings, binding.name)) {
        return WRONG(error, "\"%s\" is given twice", binding.name);
    }
    bindings->items[bindings->count++] = binding;
    return THIMBLE_OK;
}

static thimble_status add_file(Bindings *bindings, char *value, thimble_error *error) {
    const char *path = cut_name(value);
    if (!path) {
        return WRONG(error, "write the input's name and its file, as in x=picture.npy");
    }
    return add_binding(bindings, (InputArgument){.name = value, .path = path}, error);
}

static thimble_status parse_input(Options *options, char *value, thimble_error *error) {
    if (strchr(value, '=') || !has_extension(value, ".npz")) {
        return add_file(&options->inputs, value, error);
    }
    if (options->input_archive) {
        return WRONG(error, "one archive is for all inputs; give any other as NAME=FILE");
    }
    options->input_archive = value;
    return THIMBLE_OK;
}

static thimble_status parse_pin(Options *options, char *value, thimble_error *error) {
    return add_file(&options->pins, value, error);
}

static thimble_status parse_output_picture(Options *options, char *value, thimble_error *error) {
    const char *path = cut_name(value);
    if (!path || !has_extension(path, ".png")) {
        return WRONG(error, "write the output's name and a PNG file, as in mask=mask.png");
    }
    return add_binding(&options->output_pictures, (InputArgument){.name = value, .path = path},
                       error);
}

static thimble_status parse_output_range(Options *options, char *value, thimble_error *error) {
    ValueRange *range = &options->picture.output_range;
    *range = (ValueRange){0};
    options->picture.stretches_output = strcmp(value, "auto") == 0;
    if (options->picture.stretches_output) {
        return THIMBLE_OK;
    }
    const char *black = cut_at(&value, ':');
    if (!value || !parse_number(black, &range->black) || !parse_number(value, &range->white) ||
        range->black == range->white) {
        return WRONG(error, "give the values of black and of white, as in -1:1, or auto");
    }
    return THIMBLE_OK;
}

static thimble_status parse_pitch(Options *options, char *value, thimble_error *error) {
    const char *name = NULL;
    thimble_shape_range range;
    const thimble_shape *sizes = &range.opt;
    if (thimble_named_shape_from_text(&value, '=', false, &name, &range, NULL) != THIMBLE_OK ||
        value || sizes->rank < 1 || sizes->rank > 2 || sizes->dims[0] > INT32_MAX ||
        sizes->dims[sizes->rank - 1] > INT32_MAX) {
        return WRONG(error, "write NAME=BYTES or NAME=BYTESxROWS, as in x=2048x1088");
    }
    return add_binding(&options->pitches, (InputArgument){.name = name, .shape = *sizes}, error);
}

static thimble_status parse_input_format(Options *options, char *value, thimble_error *error) {
    InputArgument binding = {.name = value};
    const char *format = cut_name(value);
    TRY(input_format_parse(format ? format : "", &binding.format, error));
    return add_binding(&options->input_formats, binding, error);
}

// These are not among the settings, since they also give the shapes of files and of runs.
static thimble_status parse_shape(Options *options, char *value, thimble_error *error) {
    const char *name = NULL;
    thimble_shape_range range;
    TRY(thimble_named_shape_from_text(&value, '=', false, &name, &range, error));
    if (value) {
        return WRONG(error, "give one shape, as in x=1x3x224x224, and repeat the flag for more");
    }
    return add_binding(&options->shapes, (InputArgument){.name = name, .shape = range.opt}, error);
}

static thimble_status parse_weights(Options *options, char *value, thimble_error *error) {
    bool is_int4 = strcmp(value, "int4") == 0;
    if (!is_int4 && strcmp(value, "int8") != 0) {
        return WRONG(error, "choose int8 or int4; otherwise --precision decides");
    }
    return thimble_settings_set(options->settings, is_int4 ? "weights_int4" : "weights_int8",
                                "true", error);
}

static thimble_status set_path(const char **path, const char *value, thimble_error *error) {
    *path = value;
    return *value ? THIMBLE_OK : WRONG(error, "the path is empty");
}

static thimble_status parse_engine_path(Options *options, char *value, thimble_error *error) {
    return set_path(&options->engine_path, value, error);
}

static thimble_status parse_output_directory(Options *options, char *value, thimble_error *error) {
    return set_path(&options->output_directory, value, error);
}

static thimble_status parse_plugin(Options *options, char *value, thimble_error *error) {
    const char *path = NULL;
    TRY(set_path(&path, value, error));
    return plugins_add_path(&options->plugins, path, error);
}

static thimble_status set_count(int *count, const char *value, int most, thimble_error *error) {
    if (!count_parse(value, 1, most, count)) {
        return WRONG(error, "give a whole number from 1 to %d", most);
    }
    return THIMBLE_OK;
}

static thimble_status parse_threads(Options *options, char *value, thimble_error *error) {
    return set_count(&options->threads, value, MAX_THREADS, error);
}

static thimble_status parse_seed(Options *options, char *value, thimble_error *error) {
    errno = 0;
    options->seed = strtoull(value, NULL, 10);
    options->has_seed = true;
    if (errno != 0 || !value[0] || value[strspn(value, "0123456789")]) {
        return WRONG(error, "give a whole number from 0 to %" PRIu64, UINT64_MAX);
    }
    return THIMBLE_OK;
}

static thimble_status parse_top(Options *options, char *value, thimble_error *error) {
    return set_count(&options->top, value, MAX_TOP, error);
}

static thimble_status set_positive(double *number, const char *value, thimble_error *error) {
    if (!parse_number(value, number) || *number <= 0) {
        return WRONG(error, "give a number above 0");
    }
    return THIMBLE_OK;
}

static thimble_status parse_duration(Options *options, char *value, thimble_error *error) {
    return set_positive(&options->duration_seconds, value, error);
}

static thimble_status parse_white(Options *options, char *value, thimble_error *error) {
    return set_positive(&options->picture.white, value, error);
}

static thimble_status parse_fit(Options *options, char *value, thimble_error *error) {
    if (strcmp(value, "stretch") == 0) {
        options->picture.fit = FIT_STRETCH;
    } else if (strcmp(value, "crop") == 0) {
        options->picture.fit = FIT_CROP;
    } else if (strcmp(value, "pad") == 0) {
        options->picture.fit = FIT_PAD;
    } else {
        return WRONG(error, "choose stretch, crop or pad");
    }
    return THIMBLE_OK;
}

static thimble_status set_channels(ChannelValues *channels, char *value, thimble_error *error) {
    bool valid = true;
    channels->count = 0;
    while (value && valid && channels->count < COLOUR_CHANNELS) {
        valid = parse_number(cut_at(&value, ','), &channels->values[channels->count++]);
    }
    if (!valid || value || channels->count == 2) {
        return WRONG(error, "give one number, or three as in 0.485,0.456,0.406");
    }
    return THIMBLE_OK;
}

static thimble_status parse_mean(Options *options, char *value, thimble_error *error) {
    return set_channels(&options->picture.mean, value, error);
}

static thimble_status parse_deviation(Options *options, char *value, thimble_error *error) {
    ChannelValues *deviation = &options->picture.deviation;
    TRY(set_channels(deviation, value, error));
    for (int i = 0; i < deviation->count; i++) {
        if (deviation->values[i] == 0) {
            return WRONG(error, "pixels are divided by it, so it cannot be 0");
        }
    }
    return THIMBLE_OK;
}

static thimble_status parse_process_budget(Options *options, char *value, thimble_error *error) {
    if (!size_parse(value, &options->process_budget) || options->process_budget == 0) {
        return WRONG(error, "give a size such as 400MiB, 1.5GiB or 500MB");
    }
    return THIMBLE_OK;
}

static thimble_status parse_fixed_cost(Options *options, char *value, thimble_error *error) {
    if (!size_parse(value, &options->fixed_cost)) {
        return WRONG(error, "give a size such as 330MiB, as `thimble doctor` prints it");
    }
    return THIMBLE_OK;
}

static thimble_status parse_html_path(Options *options, char *value, thimble_error *error) {
    return set_path(&options->html_path, value, error);
}

static thimble_status parse_sample_directory(Options *options, char *value, thimble_error *error) {
    return set_path(&options->sample_directory, value, error);
}

static thimble_status parse_tolerance(Options *options, char *value, thimble_error *error) {
    if (!parse_number(value, &options->tolerance) || options->tolerance <= 0) {
        return WRONG(error, "give a number above 0, such as 1e-3");
    }
    return THIMBLE_OK;
}

enum {
    RUNNING = COMMAND_RUN | COMMAND_BENCH | COMMAND_VERIFY,
    BUILDING = COMMAND_BUILD | RUNNING,
    KEEPING = BUILDING & ~COMMAND_VERIFY, // the reference has all the model's inputs and outputs
    ANY = BUILDING | COMMAND_INSPECT | COMMAND_DOCTOR | COMMAND_PATH
};

const Flag FLAGS[] = {
    {"--output", "ENGINE", GROUP_COMMAND, COMMAND_BUILD, "where to write the engine",
     parse_engine_path, .short_name = "-o"},
    {"--engine", "ENGINE", GROUP_COMMAND, COMMAND_VERIFY, "check this one, and not a fresh build",
     parse_engine_path},
    {"--tolerance", "ERROR", GROUP_COMMAND, COMMAND_VERIFY,
     "the most relative error (default: 1e-4; more in FP16 and INT8)", parse_tolerance},
    {"--input", "NAME=FILE", GROUP_COMMAND, RUNNING,
     "an array or a picture; repeatable. FILE.npz alone gives all", parse_input},
    {"--output-dir", "DIR", GROUP_COMMAND, COMMAND_RUN, "write each output to DIR/<name>.npy",
     parse_output_directory},
    {"--output-picture", "NAME=FILE", GROUP_COMMAND, COMMAND_RUN,
     "write an output as a PNG; repeatable", parse_output_picture},
    {"--top", "N", GROUP_COMMAND, COMMAND_RUN, "print the N largest values of each output",
     parse_top},
    {"--seed", "N", GROUP_COMMAND, COMMAND_RUN, "make the model's random numbers repeatable",
     parse_seed},
    {"--shape", "NAME=DIMS", GROUP_COMMAND, BUILDING | COMMAND_INSPECT,
     "fix an input's dynamic axes, as in x=1x3x256x256; repeatable", parse_shape, "shapes"},
    {"--threads", "N", GROUP_COMMAND, BUILDING | COMMAND_INSPECT,
     "threads of a CPU engine, which a budget leaves room for", parse_threads, "threads"},
    {"--html", "FILE", GROUP_COMMAND, COMMAND_INSPECT, "write a page with a picture of the memory",
     parse_html_path},
    {"--plugin", "LIB", GROUP_COMMAND, BUILDING, "load a library of operators; repeatable",
     parse_plugin, "plugins"},
    {"--layers", NULL, GROUP_COMMAND, COMMAND_BENCH, "time each step too",
     .switch_offset = offsetof(Options, layers)},
    {"--duration", "SECONDS", GROUP_COMMAND, COMMAND_BENCH, "the least time to run (default: 1)",
     parse_duration},

    {"--device", "DEVICE", GROUP_BUILD, BUILDING,
     "cpu, cuda[:N], or auto (default): a usable GPU, else the CPU", .option = "device"},
    {"--arch", "GPU[,GPU]", GROUP_BUILD, BUILDING,
     "as in sm_87 or orin-nano; needs no GPU, implies cuda", .option = "arch"},
    {"--cuda-version", "11.4", GROUP_BUILD, BUILDING,
     "the target's driver, when that is not this machine's", .option = "cuda_version"},
    {"--precision", "TYPE", GROUP_BUILD, BUILDING,
     "fp32, fp16, bf16 or int8 (default: the model's own)", .option = "precision"},
    {"--weights", "int8|int4", GROUP_BUILD, BUILDING, "quantise weights; needs no calibration",
     parse_weights, "weights_int8", .mention = "--weights int8"},
    {"--io-type", "NAME=TYPE", GROUP_BUILD, BUILDING,
     "an input's or output's type, as in x=float16; repeatable", .option = "io_types"},
    {"--keep-fp32", "PATTERN", GROUP_BUILD, BUILDING,
     "keep these nodes out of FP16 and INT8; repeatable", .option = "keep_fp32"},
    {"--calibrate", "DIR", GROUP_BUILD, BUILDING,
     "sample inputs, for INT8's scales and FP16's range", parse_sample_directory, "samples",
     .mention = "--calibrate DIR"},
    {"--calibration-method", "NAME", GROUP_BUILD, BUILDING,
     "percentile (default), minmax or entropy", .option = "calibration_method"},
    {"--calibration-cache", "FILE", GROUP_BUILD, BUILDING,
     "INT8's scales: written with --calibrate, or else read", .option = "calibration_cache",
     .mention = "--calibration-cache FILE"},
    {"--profile", "NAME=MIN:OPT:MAX", GROUP_BUILD, BUILDING,
     "allowed shapes, with commas between inputs; repeatable", .option = "profiles"},
    {"--bound", "NAME=MAX", GROUP_BUILD, BUILDING,
     "the most that a size from data may be; repeatable", .option = "bounds"},
    {"--pin", "NAME=FILE", GROUP_BUILD, BUILDING, "treat an input as a constant; repeatable",
     parse_pin, "pins"},
    {"--keep-output", "NAME", GROUP_BUILD, KEEPING, "compute only these outputs; repeatable",
     .option = "outputs"},
    {"--state", "auto|INPUT=OUTPUT", GROUP_BUILD, KEEPING,
     "keep an output as the next run's input; repeatable", .option = "state"},
    {"--context", "N", GROUP_BUILD, KEEPING, "the capacity of a state that grows (default: 2048)",
     .option = "context"},
    {"--generate", NULL, GROUP_BUILD, KEEPING, "keep the cache, and pick the next token",
     .option = "generate"},
    {"--piece", "N", GROUP_BUILD, KEEPING, "the most tokens in one such run (128; GPU: 512)",
     .option = "piece"},
    {"--budget", "SIZE|min", GROUP_BUILD, BUILDING,
     "the most that memory.total may be, as in 40MiB", .option = "budget"},
    {"--process-budget", "SIZE", GROUP_BUILD, BUILDING,
     "the same for the whole process, with the driver", parse_process_budget},
    {"--fixed-cost", "SIZE", GROUP_BUILD, BUILDING,
     "the target's, from `thimble doctor` (default: measured here)", parse_fixed_cost},
    {"--no-stream", NULL, GROUP_BUILD, BUILDING, "keep every weight resident, whatever the budget",
     .option = "no_streaming"},
    {"--tune", NULL, GROUP_BUILD, BUILDING, "time candidate kernels on this GPU", .option = "tune"},
    {"--timing-cache", "FILE", GROUP_BUILD, BUILDING, "use these timings; with --tune, add to them",
     .option = "timing_cache"},
    {"--portable", NULL, GROUP_BUILD, BUILDING, "use nothing that later GPUs lack",
     .option = "portable"},
    {"--no-cache", NULL, GROUP_BUILD, BUILDING, "neither use nor keep cached kernels and engines",
     .option = "cache", .turns_off = true},

    {"--fit", "stretch|crop|pad", GROUP_PICTURE, BUILDING,
     "how a picture takes the input's size (default: stretch)", parse_fit},
    {"--white", "VALUE", GROUP_PICTURE, BUILDING,
     "a white pixel's value (default: 1, or 255 for integers)", parse_white},
    {"--mean", "A[,B,C]", GROUP_PICTURE, BUILDING, "subtract this from each channel", parse_mean},
    {"--std", "A[,B,C]", GROUP_PICTURE, BUILDING, "then divide each channel by this",
     parse_deviation},
    {"--bgr", NULL, GROUP_PICTURE, BUILDING, "order the channels blue, green, red",
     .switch_offset = offsetof(Options, picture.blue_first)},
    {"--input-format", "NAME=FORMAT", GROUP_PICTURE, BUILDING,
     "nhwc, nv12, i420: the engine takes bytes, and does the above", parse_input_format,
     "input_formats"},
    {"--pitch", "NAME=BYTES[xROWS]", GROUP_PICTURE, COMMAND_RUN | COMMAND_BENCH | COMMAND_VERIFY,
     "a raw frame's padded rows, and its first plane's", parse_pitch},
    {"--output-range", "LOW:HIGH", GROUP_PICTURE, COMMAND_RUN,
     "black and white in an output picture, or auto (default: 0:1)", parse_output_range},

    {"--json", NULL, GROUP_GENERAL, ANY, "print one JSON object and nothing else",
     .switch_offset = offsetof(Options, json)},
    {"--verbose", NULL, GROUP_GENERAL, ANY, "log each step to standard error",
     .switch_offset = offsetof(Options, verbose), .short_name = "-v"},
    {"--help", NULL, GROUP_GENERAL, ANY, "print this help",
     .switch_offset = offsetof(Options, help), .short_name = "-h"},
    {"--version", NULL, GROUP_GENERAL, ANY, "print the version",
     .switch_offset = offsetof(Options, version)},
};

const int FLAG_COUNT = (int)COUNT_OF(FLAGS);
_Static_assert(COUNT_OF(FLAGS) <= MAX_FLAGS, "raise MAX_FLAGS");

static bool spells(const char *word, const char *name) {
    return name && starts_with(word, name) && strcspn(word, "=") == strlen(name);
}

const Flag *find_flag(const char *word) {
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (spells(word, flag->name) || spells(word, flag->short_name)) {
            return flag;
        }
    }
    return NULL;
}
