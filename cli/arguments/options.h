// The command line, parsed. Whatever fails here is wrong usage.
#ifndef THIMBLE_CLI_ARGUMENTS_OPTIONS_H
#define THIMBLE_CLI_ARGUMENTS_OPTIONS_H

#include "files/picture.h"
#include "inference/plugins.h"

#include <thimble/settings.h>

enum {
    MAX_TOP = 1000
};

// Bits, so that a flag can name the commands that take it.
typedef enum Command {
    COMMAND_NONE = 0,
    COMMAND_BUILD = 1,
    COMMAND_RUN = 2,
    COMMAND_INSPECT = 4,
    COMMAND_BENCH = 8,
    COMMAND_VERIFY = 16,
    COMMAND_DOCTOR = 32,
    COMMAND_PATH = 64
} Command;

// NAME=FILE, NAME=DIMS or NAME=FORMAT.
typedef struct InputArgument {
    const char *name;
    const char *path;
    thimble_shape shape;
    thimble_input_format format;
} InputArgument;

typedef struct Bindings {
    InputArgument *items;
    int count;
} Bindings;

typedef struct Options {
    Command command;
    const char **files;
    int file_count;
    bool is_model; // the first file is ONNX, not an engine

    bool help;
    bool version;
    bool verbose;
    bool json;

    const char *engine_path; // to write, or to verify
    thimble_settings *settings;
    thimble_build_options build; // of the settings, once all are read
    Bindings shapes;
    Bindings pins;
    Bindings input_formats;
    Bindings pitches;
    int64_t process_budget;
    int64_t fixed_cost; // or THIMBLE_UNKNOWN
    const char *sample_directory;

    Plugins plugins;
    Bindings inputs;
    const char *input_archive; // an .npz file for the other inputs
    PictureOptions picture;
    const char *output_directory;
    Bindings output_pictures;
    const char *html_path;
    int top;
    int threads;
    bool has_seed;
    uint64_t seed;
    bool layers;
    double duration_seconds;
    double tolerance; // 0 for the default
} Options;

// Returns false if out of memory. Release the options even then.
bool options_init(Options *options, int argument_count);
// The result points into `arguments`, which it changes.
thimble_status options_parse(Options *options, int count, char **arguments, thimble_error *error);
void options_release(Options *options);

// NULL if there is none of that name.
const InputArgument *find_binding(const Bindings *bindings, const char *name);
// From --input, or NULL.
const char *find_input_file(const Options *options, const char *input);
bool has_profile(const Options *options, const char *input);

#endif
