#include "inference/protection.h"

#include "builder/api/guard_build.h"
#include "output/output_folder.h"

#include <thimble/graph.h>

static thimble_status check_bindings(const Guard *guard, const Bindings *files,
                                     thimble_error *error) {
    for (int i = 0; i < files->count; i++) {
        TRY(guard_check_input(guard, files->items[i].path, "an input", error));
    }
    return THIMBLE_OK;
}

thimble_status guard_command(Guard *guard, const Options *options, const thimble_port *outputs,
                             int output_count, thimble_error *error) {
    bool builds = options->command == COMMAND_BUILD;
    TRY(guard_add_result(guard, builds ? options->engine_path : NULL, "the engine", error));
    TRY(guard_add_result(guard, options->html_path, "the page", error));
    for (int i = 0; i < options->output_pictures.count; i++) {
        TRY(guard_add_result(guard, options->output_pictures.items[i].path, "an output", error));
    }
    if (options->output_directory) {
        TRY(guard_output_folder(guard, options->output_directory, outputs, output_count, error));
    } else {
        TRY(guard_check_writable(guard, error)); // which a picture in a new folder is not yet
    }
    TRY(guard_add_caches(guard, &options->build, options->sample_directory != NULL, error));

    for (int i = 0; i < options->file_count; i++) {
        TRY(guard_check_input(guard, options->files[i],
                              options->is_model ? "the model" : "the engine", error));
    }
    TRY(guard_check_input(guard, builds ? NULL : options->engine_path, "the engine", error));
    TRY(guard_check_input(guard, options->input_archive, "the inputs", error));
    TRY(check_bindings(guard, &options->inputs, error));
    TRY(check_bindings(guard, &options->pins, error));
    return plugins_check_guard(&options->plugins, guard, error);
}

thimble_status check_command_files(const Options *options, const thimble_port *outputs,
                                   int output_count, thimble_error *error) {
    Guard guard = {0};
    thimble_status status = guard_command(&guard, options, outputs, output_count, error);
    guard_release(&guard);
    return status;
}

thimble_status guard_check_weights(const Guard *guard, const thimble_builder *builder,
                                   thimble_error *error) {
    int count = 0;
    const char *const *paths = thimble_graph_external_files(thimble_builder_graph(builder), &count);
    for (int i = 0; i < count; i++) {
        TRY(guard_check_input(guard, paths[i], "the model's weights", error));
    }
    return THIMBLE_OK;
}
