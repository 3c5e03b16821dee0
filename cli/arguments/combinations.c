#include "arguments/combinations.h"

#include "arguments/help.h"
#include "arguments/wrong.h"
#include "base/text.h"
#include "machine/shipped.h"

#include <string.h>

static bool has_flag(const bool *is_given, const char *name) {
    return is_given[find_flag(name) - FLAGS];
}

// NULL if none was given.
static const char *first_build_flag(const bool *is_given) {
    for (int i = 0; i < FLAG_COUNT; i++) {
        if (is_given[i] && FLAGS[i].group == GROUP_BUILD) {
            return FLAGS[i].name;
        }
    }
    return NULL;
}

static thimble_status check_operands(const Options *options, thimble_error *error) {
    const char *name = command_name(options->command);
    const char *operands = command_operands(options->command);
    if (options->command == COMMAND_NONE) {
        return WRONG(error, "no command was given");
    }
    if (options->command == COMMAND_PATH &&
        (options->file_count == 0 || !find_shipped_library(options->files[0]))) {
        return WRONG(error, "name a library: thimble %s %s", name, operands);
    }
    int most = options->command == COMMAND_DOCTOR ? 0 : 1;
    if (options->file_count < most) {
        return WRONG(error, "no file was given: thimble %s %s", name, operands);
    }
    if (options->file_count > most && options->command != COMMAND_INSPECT) {
        return WRONG(error, "\"%s\" is one argument too many: thimble %s %s", options->files[most],
                     name, operands);
    }
    return THIMBLE_OK;
}

static thimble_status check_results(const Options *options, thimble_error *error) {
    if (options->html_path && (options->json || options->file_count > 1)) {
        return WRONG(error, "--html describes one engine, and does not go with --json");
    }
    if (options->command == COMMAND_BUILD && !options->engine_path) {
        return WRONG(error, "say where to write the engine, with -o ENGINE");
    }
    bool uses_outputs = options->output_directory || options->top || options->output_pictures.count;
    if (options->command == COMMAND_RUN && !uses_outputs) {
        return WRONG(error, "say what to do with the outputs: --output-dir DIR, --output-picture "
                            "NAME=FILE or --top N");
    }
    return THIMBLE_OK;
}

static thimble_status check_build_options(const Options *options, const bool *is_given,
                                          thimble_error *error) {
    const thimble_build_options *build = &options->build;
    if ((build->architecture_count || build->cuda_version) && build->device == THIMBLE_DEVICE_CPU) {
        return WRONG(error, "%s builds for a GPU, so it cannot go with --device cpu",
                     build->architecture_count > 0 ? "--arch" : "--cuda-version");
    }
    if (has_flag(is_given, "--calibration-method") &&
        (build->precision != THIMBLE_PRECISION_INT8 || !options->sample_directory)) {
        return WRONG(error, "--calibration-method needs --precision int8 and --calibrate DIR");
    }
    if (build->budget != 0 && options->process_budget != 0) {
        return WRONG(error, "--process-budget works out the --budget, so give only one of them");
    }
    if (options->fixed_cost != THIMBLE_UNKNOWN && options->process_budget == 0) {
        return WRONG(error, "--fixed-cost is subtracted from a --process-budget, so give that too");
    }
    for (int i = 0; i < options->pins.count; i++) {
        const char *name = options->pins.items[i].name;
        if (find_binding(&options->inputs, name)) {
            return WRONG(error, "\"%s\" has both --pin and --input; keep one", name);
        }
    }
    return THIMBLE_OK;
}

static thimble_status check_engine_options(const Options *options, const char *flag,
                                           thimble_error *error) {
    if (options->input_formats.count > 0) {
        flag = "--input-format";
    }
    for (int i = 0; options->command == COMMAND_RUN && i < options->shapes.count; i++) {
        // It still serves to give a shape to raw data or to a picture.
        const InputArgument *input = find_binding(&options->inputs, options->shapes.items[i].name);
        if (!input || has_extension(input->path, ".npy") || has_extension(input->path, ".npz") ||
            has_extension(input->path, ".pb")) {
            flag = "--shape";
        }
    }
    // A file that is missing is the more useful thing to report, which loading will do.
    if (flag && path_exists(options->files[0])) {
        return WRONG(error,
                     "%s is a build option, and %s is not an ONNX model; leave the option out, "
                     "or give the .onnx file",
                     flag, options->files[0]);
    }
    return THIMBLE_OK;
}

// A file that is missing is the more useful thing to report, so it may be a picture too.
static bool may_bind_picture(const Bindings *files) {
    for (int i = 0; i < files->count; i++) {
        if (!path_exists(files->items[i].path) || is_picture_file(files->items[i].path)) {
            return true;
        }
    }
    return false;
}

static bool pitches_have_files(const Options *options) {
    bool have_files = true;
    for (int i = 0; i < options->pitches.count; i++) {
        have_files &= find_binding(&options->inputs, options->pitches.items[i].name) != NULL;
    }
    return have_files;
}

// Whoever gives --mean expects normalised inputs, so to ignore it would give wrong results.
static thimble_status check_picture_options(const Options *options, const bool *is_given,
                                            thimble_error *error) {
    bool reads = options->sample_directory || may_bind_picture(&options->inputs) ||
                 may_bind_picture(&options->pins);
    bool normalises = reads || options->input_formats.count > 0;
    bool writes = options->output_pictures.count > 0;
    const char *no_input = "no input is a picture, or has an --input-format";
    const struct {
        const char *flag;
        bool has_effect;
        const char *reason;
    } uses[] = {
        {"--fit", reads, "no input is a picture"},
        {"--pitch", pitches_have_files(options), "no --input has that name"},
        {"--white", normalises, no_input},
        {"--mean", normalises, no_input},
        {"--std", normalises, no_input},
        {"--bgr", normalises || writes, no_input},
        {"--output-range", writes, "there is no --output-picture"},
    };
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (has_flag(is_given, uses[i].flag) && !uses[i].has_effect) {
            return WRONG(error, "%s would have no effect, since %s", uses[i].flag, uses[i].reason);
        }
    }
    return THIMBLE_OK;
}

thimble_status check_combinations(const Options *options, const bool *is_given,
                                  thimble_error *error) {
    TRY(check_operands(options, error));
    TRY(check_results(options, error));
    TRY(check_build_options(options, is_given, error));
    const char *build_flag = first_build_flag(is_given);
    if (options->command == COMMAND_VERIFY && options->engine_path && build_flag) {
        return WRONG(error, "%s is a build option, so it cannot go with --engine", build_flag);
    }
    if (options->file_count > 0 && !options->is_model) {
        TRY(check_engine_options(options, build_flag, error));
    }
    return check_picture_options(options, is_given, error);
}
