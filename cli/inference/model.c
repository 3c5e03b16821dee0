#include "inference/model.h"

#include "arguments/input_formats.h"
#include "arguments/shapes.h"
#include "base/values.h"
#include "inference/protection.h"
#include "output/log.h"
#include "output/progress.h"

#include <string.h>
#include <thimble/graph.h>

TensorRequest bound_file_request(const Options *options, const char *path, const thimble_port *port,
                                 int input_count) {
    const InputArgument *shape = find_binding(&options->shapes, port->name);
    const InputArgument *pitch = find_binding(&options->pitches, port->name);
    return (TensorRequest){
        .path = path,
        .port = port,
        .shape = shape ? &shape->shape : NULL,
        .pitch = pitch ? &pitch->shape : NULL,
        .picture = &options->picture,
        .engine_normalises = find_binding(&options->input_formats, port->name) != NULL,
        .is_shared = path == options->input_archive && input_count > 1,
    };
}

const char *find_optional_file(const Options *options, const char *input) {
    const char *file = find_input_file(options, input);
    return file && file == options->input_archive && !npz_has_array(file, input) ? NULL : file;
}

static thimble_status read_bound_file(const Model *model, const char *path,
                                      const thimble_port *port, HostTensor *tensor,
                                      thimble_error *error) {
    int count = 0;
    thimble_builder_inputs(model->builder, &count);
    const TensorRequest request = bound_file_request(model->options, path, port, count);
    return tensor_file_read(&request, tensor, error);
}

thimble_status load_plan(const char *path, thimble_engine **engine, thimble_error *error) {
    const thimble_engine_options options = {.plan_only = true};
    return thimble_engine_load(path, &options, engine, error);
}

static thimble_status find_input(const Model *model, const char *name, const thimble_port **port,
                                 thimble_error *error) {
    int count = 0;
    int index = 0;
    const thimble_port *ports = thimble_builder_all_inputs(model->builder, &count);
    TRY(find_port(ports, count, name, &index, error));
    *port = &ports[index];
    return THIMBLE_OK;
}

thimble_status model_pin(Model *model, const char *input, const char *path, thimble_error *error) {
    const thimble_port *port = NULL;
    HostTensor value;
    TRY(find_input(model, input, &port, error));
    TRY(read_bound_file(model, path, port, &value, error));
    thimble_tensor view = host_tensor_view(&value);
    thimble_status status = thimble_builder_pin(model->builder, input, &view, error);
    host_tensor_release(&value);
    model->samples.pinned_count++;
    return status;
}

static bool shape_is_chosen(const Options *options, const char *input) {
    return find_binding(&options->shapes, input) || has_profile(options, input);
}

static thimble_status take_shape_of(Model *model, const char *path, const thimble_port *port,
                                    thimble_error *error) {
    HostTensor tensor;
    TRY(read_bound_file(model, path, port, &tensor, error));
    thimble_shape shape = tensor.shape;
    host_tensor_release(&tensor);
    return thimble_builder_set_shape(model->builder, port->name, &shape, error);
}

thimble_status model_take_shapes(Model *model, bool only_open_ranks, thimble_error *error) {
    const Options *options = model->options;
    int count = 0;
    int required = 0;
    const thimble_port *ports = thimble_builder_all_inputs(model->builder, &count);
    thimble_builder_inputs(model->builder, &required);
    for (int i = 0; i < count; i++) {
        const char *path =
            (i < required ? find_input_file : find_optional_file)(options, ports[i].name);
        bool is_wanted = !only_open_ranks || ports[i].shape.rank == THIMBLE_UNKNOWN;
        if (path && is_wanted && !shape_is_chosen(options, ports[i].name)) {
            TRY(take_shape_of(model, path, &ports[i], error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status describe_inputs(Model *model, thimble_error *error) {
    const Options *options = model->options;
    for (int i = 0; i < options->shapes.count; i++) {
        const InputArgument *shape = &options->shapes.items[i];
        // Beside a profile, --shape picks the shape to run at; beside a pin, that of its file.
        bool picks_run = options->command != COMMAND_BUILD && has_profile(options, shape->name);
        if (!picks_run && !find_binding(&options->pins, shape->name)) {
            TRY(thimble_builder_set_shape(model->builder, shape->name, &shape->shape, error));
        }
    }
    for (int i = 0; i < options->inputs.count; i++) {
        const thimble_port *port = NULL;
        TRY(find_input(model, options->inputs.items[i].name, &port, error));
    }
    TRY(model_take_shapes(model, true, error)); // an engine needs every rank
    for (int i = 0; i < options->pins.count; i++) {
        TRY(model_pin(model, options->pins.items[i].name, options->pins.items[i].path, error));
    }
    return THIMBLE_OK;
}

static thimble_status check_files_and_open_samples(Model *model, Guard *guard,
                                                   thimble_error *error) {
    const Options *options = model->options;
    int count = 0;
    const thimble_port *outputs =
        thimble_graph_outputs(thimble_builder_graph(model->builder), &count);
    TRY(guard_command(guard, options, outputs, count, error));
    TRY(guard_check_weights(guard, model->builder, error));
    return options->sample_directory
               ? sample_folder_open(&model->samples, options, model->builder, guard, error)
               : THIMBLE_OK;
}

thimble_status model_open(Model *model, const Options *options, const Budget *budget,
                          thimble_error *error) {
    const char *path = options->files[0];
    *model = (Model){.options = options, .budget = *budget};
    const thimble_builder_options builder_options = {
        .logger = LOGGER,
        .plugin_count = options->plugins.count,
        .plugins = options->plugins.items,
    };
    TRY(thimble_builder_create(path, &builder_options, &model->builder, error));
    TRY(apply_input_formats(options, model->builder, error));
    TRY(thimble_settings_apply(options->settings, model->builder, error));
    Guard guard = {0};
    thimble_status status = check_files_and_open_samples(model, &guard, error);
    guard_release(&guard);
    TRY(status);
    return describe_inputs(model, error);
}

void model_close(Model *model) {
    sample_folder_close(&model->samples);
    thimble_builder_destroy(model->builder);
}

thimble_build_options model_build_options(const Model *model) {
    const Options *options = model->options;
    thimble_build_options build = options->build;
    build.device = model->budget.device;
    build.budget = model->budget.engine;
    build.process_budget = options->process_budget;
    build.threads = options->threads;
    build.samples = options->sample_directory ? &model->samples.samples : NULL;
    build.progress = options->verbose ? (thimble_progress){0} : terminal_progress();
    return build;
}

static thimble_status finish_build(const Model *model, thimble_status status,
                                   thimble_error *error) {
    progress_clear();
    const char *input = thimble_builder_input_to_pin(model->builder);
    if (input) {
        error_append(error, ", as in --pin %s=FILE", input);
    }
    if (status == THIMBLE_ERROR_OVER_CAP && model->options->process_budget != 0) {
        error_append(error, ". The budget is the process's %s, less a fixed cost of %s",
                     size_text(model->options->process_budget).text,
                     size_text(model->budget.fixed.allowed).text);
    }
    return status;
}

thimble_status model_build(Model *model, const char *engine_path, thimble_error *error) {
    const thimble_build_options options = model_build_options(model);
    return finish_build(model, thimble_builder_build(model->builder, &options, engine_path, error),
                        error);
}

thimble_status model_build_cached(Model *model, thimble_cached_engine *engine,
                                  thimble_error *error) {
    thimble_build_options options = model_build_options(model);
    options.trusts_cache = model->trusts_cache;
    return finish_build(model, thimble_builder_open_cached(model->builder, &options, engine, error),
                        error);
}
