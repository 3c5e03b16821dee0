#include "model.h"

#include "log.h"
#include "shapes.h"
#include "sizes.h"

#include <string.h>

TensorRequest bound_file_request(const Options *options, const Binding *file,
                                 const thimble_port *port) {
    const Binding *shape = find_binding(&options->shapes, port->name);
    return (TensorRequest){
        .path = file->path,
        .port = port,
        .shape = shape ? &shape->shape : NULL,
        .picture = &options->picture,
    };
}

static thimble_status read_bound_file(const Options *options, const Binding *file,
                                      const thimble_port *port, HostTensor *tensor,
                                      thimble_error *error) {
    const TensorRequest request = bound_file_request(options, file, port);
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
    const thimble_port *ports = thimble_builder_inputs(model->builder, &count);
    TRY(find_port(ports, count, name, &index, error));
    *port = &ports[index];
    return THIMBLE_OK;
}

static thimble_status set_shape(Model *model, const char *name, const thimble_shape *shape,
                                thimble_error *error) {
    cache_key_add_text(&model->key, "shape");
    cache_key_add_text(&model->key, name);
    cache_key_add_shape(&model->key, shape);
    return thimble_builder_set_shape(model->builder, name, shape, error);
}

static thimble_status add_profile(Model *model, const Profile *profile, thimble_error *error) {
    cache_key_add_text(&model->key, "profile");
    for (int i = 0; i < profile->entry_count; i++) {
        const thimble_profile_entry *entry = &profile->entries[i];
        cache_key_add_text(&model->key, entry->input);
        cache_key_add_shape(&model->key, &entry->range.min);
        cache_key_add_shape(&model->key, &entry->range.opt);
        cache_key_add_shape(&model->key, &entry->range.max);
    }
    return thimble_builder_add_profile(model->builder, profile->entries, profile->entry_count,
                                       error);
}

thimble_status model_pin(Model *model, const Binding *file, thimble_error *error) {
    const thimble_port *port = NULL;
    HostTensor value;
    TRY(find_input(model, file->name, &port, error));
    TRY(read_bound_file(model->options, file, port, &value, error));
    cache_key_add_text(&model->key, "pin");
    cache_key_add_text(&model->key, file->name);
    cache_key_add_shape(&model->key, &value.shape);
    cache_key_add(&model->key, value.data, value.elements * thimble_type_size(value.type));

    thimble_tensor view = host_tensor_view(&value);
    thimble_status status = thimble_builder_pin(model->builder, file->name, &view, error);
    host_tensor_release(&value);
    model->samples.pinned_count++;
    return status;
}

// An engine needs every rank, so an input whose rank the model leaves open takes its file's shape.
static thimble_status settle_rank(Model *model, const Binding *file, thimble_error *error) {
    const Options *options = model->options;
    const thimble_port *port = NULL;
    TRY(find_input(model, file->name, &port, error));
    if (port->shape.rank != THIMBLE_UNKNOWN || find_binding(&options->shapes, file->name) ||
        has_profile(options, file->name)) {
        return THIMBLE_OK;
    }
    HostTensor tensor;
    TRY(read_bound_file(options, file, port, &tensor, error));
    thimble_shape shape = tensor.shape;
    host_tensor_release(&tensor);
    return set_shape(model, file->name, &shape, error);
}

static thimble_status describe_inputs(Model *model, thimble_error *error) {
    const Options *options = model->options;
    for (int i = 0; i < options->shapes.count; i++) {
        const Binding *shape = &options->shapes.items[i];
        // Beside a profile, --shape picks the shape to run at; beside a pin, that of its file.
        bool picks_run = options->command != COMMAND_BUILD && has_profile(options, shape->name);
        if (!picks_run && !find_binding(&options->pins, shape->name)) {
            TRY(set_shape(model, shape->name, &shape->shape, error));
        }
    }
    for (int i = 0; i < options->profile_count; i++) {
        TRY(add_profile(model, &options->profiles[i], error));
    }
    for (int i = 0; i < options->inputs.count; i++) {
        TRY(settle_rank(model, &options->inputs.items[i], error));
    }
    for (int i = 0; i < options->pins.count; i++) {
        TRY(model_pin(model, &options->pins.items[i], error));
    }
    return THIMBLE_OK;
}

thimble_status model_open(Model *model, const Options *options, const Budget *budget,
                          thimble_error *error) {
    const char *path = options->files[0];
    // The key comes first: if the file changes while it is read, the engine is never found again.
    *model = (Model){.options = options,
                     .device = budget->device,
                     .budget = *budget,
                     .key = cache_key_for_model(path)};
    cache_key_add_number(&model->key, options->precision);
    cache_key_add(&model->key, options->architectures, sizeof options->architectures);
    cache_key_add_number(&model->key, options->tune);
    cache_key_add_number(&model->key, options->portable);
    if (options->timing_cache) {
        cache_key_add_file(&model->key, options->timing_cache);
    }
    for (int i = 0; i < options->fp32_pattern_count; i++) {
        cache_key_add_text(&model->key, options->fp32_patterns[i]);
    }
    if (budget->engine != 0) {
        cache_key_add_number(&model->key, budget->engine);
        cache_key_add_number(&model->key, options->process_budget);
        cache_key_add_number(&model->key, options->no_streaming);
        cache_key_add_number(&model->key, options->threads);
    }
    for (int i = 0; i < options->plugins.path_count; i++) {
        cache_key_add_file(&model->key, options->plugins.paths[i]);
    }

    const thimble_builder_options builder_options = {
        .logger = LOGGER,
        .plugin_count = options->plugins.count,
        .plugins = options->plugins.items,
    };
    TRY(thimble_builder_create(path, &builder_options, &model->builder, error));
    if (options->sample_directory) {
        TRY(sample_folder_open(&model->samples, options, model->builder, error));
        sample_folder_add_to_key(&model->samples, &model->key);
    }
    return describe_inputs(model, error);
}

void model_close(Model *model) {
    sample_folder_close(&model->samples);
    thimble_builder_destroy(model->builder);
}

thimble_build_options model_build_options(const Model *model, Path *kernel_folder) {
    const Options *options = model->options;
    bool caching = !options->no_cache && model->device != THIMBLE_DEVICE_CPU &&
                   cache_open_folder("kernels", kernel_folder);
    return (thimble_build_options){
        .device = model->device,
        .gpu = options->gpu,
        .architecture_count = options->architecture_count,
        .architectures = options->architectures,
        .precision = options->precision,
        .cache_directory = caching ? kernel_folder->text : NULL,
        .tune = options->tune,
        .timing_cache = options->timing_cache,
        .portable = options->portable,
        .budget = model->budget.engine,
        .process_budget = options->process_budget,
        .no_streaming = options->no_streaming,
        .threads = options->threads,
        .keep_fp32_count = options->fp32_pattern_count,
        .keep_fp32 = options->fp32_patterns,
        .samples = options->sample_directory ? &model->samples.samples : NULL,
    };
}

thimble_status model_build(Model *model, const char *engine_path, thimble_error *error) {
    const Options *options = model->options;
    Path kernels;
    const thimble_build_options build_options = model_build_options(model, &kernels);
    thimble_status status =
        thimble_builder_build(model->builder, &build_options, engine_path, error);
    if (status == THIMBLE_ERROR_OVER_CAP && options->process_budget != 0) {
        error_append(error, ". The budget is the process's %s, less a fixed cost of %s",
                     size_text(options->process_budget).text,
                     size_text(model->budget.fixed.allowed).text);
    }
    return status;
}
