#include "inference/inference.h"

#include "arguments/shapes.h"
#include "base/element.h"
#include "base/system.h"
#include "inference/model.h"
#include "inference/protection.h"
#include "machine/host.h"
#include "output/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static thimble_status open_engine(Inference *inference, const thimble_engine_options *loading,
                                  thimble_error *error) {
    const thimble_cached_engine *built = &inference->built.file;
    TRY(built->is_open
            ? thimble_engine_load_descriptor(built->descriptor, loading, &inference->engine, error)
            : thimble_engine_load(inference->options->files[0], loading, &inference->engine,
                                  error));
    inference->info = thimble_engine_get_info(inference->engine);
    return THIMBLE_OK;
}

static thimble_status check_names(const thimble_engine_info *info, const Bindings *bindings,
                                  thimble_error *error) {
    for (int i = 0; i < bindings->count; i++) {
        int index = 0;
        TRY(find_port(info->inputs, info->input_count + info->optional_input_count,
                      bindings->items[i].name, &index, error));
    }
    return THIMBLE_OK;
}

static thimble_status require_all_inputs(const Inference *inference, thimble_error *error) {
    thimble_status status = THIMBLE_OK;
    for (int i = 0; i < inference->info->input_count; i++) {
        const thimble_port *port = &inference->info->inputs[i];
        if (find_input_file(inference->options, port->name)) {
            continue;
        }
        if (status == THIMBLE_OK) {
            status = FAIL(error, THIMBLE_ERROR_ARGUMENT, "the model needs more inputs; add");
        }
        error_append(error, "\n  --input %s=FILE  (%s %s)", port->name,
                     thimble_type_name(port->type), port_shape_text(port).text);
    }
    return status;
}

// In the context, if there is one yet and its kernels read there.
static InputHome home_of_input(const Inference *inference, int index) {
    bool is_in_place =
        inference->info->device == THIMBLE_DEVICE_CPU || inference->info->shares_buffers;
    return (InputHome){is_in_place ? inference->context : NULL, index};
}

static thimble_status read_given_inputs(Inference *inference, thimble_error *error) {
    const Options *options = inference->options;
    for (int i = 0; i < inference->input_count; i++) {
        const thimble_port *port = &inference->info->inputs[i];
        bool is_optional = i >= inference->info->input_count;
        const char *file =
            (is_optional ? find_optional_file : find_input_file)(options, port->name);
        const InputArgument *shape = find_binding(&options->shapes, port->name);
        if (file) {
            TensorRequest request =
                bound_file_request(options, file, port, inference->info->input_count);
            request.home = home_of_input(inference, i);
            TRY(tensor_file_read(&request, &inference->inputs[i], error));
            inference->shapes[i] = inference->inputs[i].shape;
        } else {
            bool is_made_up = shape && (!is_optional || options->command == COMMAND_BENCH);
            inference->shapes[i] = is_made_up ? shape->shape : (thimble_shape){THIMBLE_UNKNOWN};
        }
    }
    return THIMBLE_OK;
}

static thimble_status make_up_other_inputs(Inference *inference, thimble_error *error) {
    for (int i = 0; i < inference->input_count; i++) {
        HostTensor *input = &inference->inputs[i];
        if (!input->data && inference->shapes[i].rank != THIMBLE_UNKNOWN) {
            const InputHome home = home_of_input(inference, i);
            TRY(host_tensor_allocate_in(input, home, inference->info->inputs[i].type,
                                        &inference->shapes[i], error));
            const thimble_shape_range *values =
                i < inference->info->input_count ? stated_values(inference->info, 0, i) : NULL;
            if (values) {
                host_tensor_fill_with(input, &values->opt);
            } else {
                host_tensor_fill_randomly(input);
            }
        }
    }
    return THIMBLE_OK;
}

static thimble_status check_inputs(Inference *inference, thimble_error *error) {
    const Options *options = inference->options;
    const thimble_engine_info *info = inference->info;
    int count = info->input_count + info->optional_input_count;
    inference->inputs = calloc((size_t)count + 1, sizeof *inference->inputs);
    inference->shapes = calloc((size_t)count + 1, sizeof *inference->shapes);
    if (!inference->inputs || !inference->shapes) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    inference->input_count = count;
    // A model's names and files were checked when it was built, and its engine lacks the pinned
    // ones.
    if (!options->is_model) {
        TRY(check_names(info, &options->inputs, error));
        TRY(check_names(info, &options->shapes, error));
        TRY(check_command_files(options, info->outputs, info->output_count, error));
        explain_overwritten_engine(options->files[0], "thimble: error: ");
    }
    return options->command == COMMAND_RUN ? require_all_inputs(inference, error) : THIMBLE_OK;
}

static thimble_status read_inputs(Inference *inference, thimble_error *error) {
    const Options *options = inference->options;
    const thimble_engine_info *info = inference->info;
    TRY(read_given_inputs(inference, error));
    complete_shapes(info, PROFILE_OPT, inference->shapes);
    TRY(require_known_shapes(info, inference->shapes, error));

    inference->usage =
        (thimble_usage){.input_shapes = inference->shapes,
                        .optional_input_shapes = inference->shapes + info->input_count,
                        .threads = options->threads};
    TRY(thimble_engine_predict(inference->engine, &inference->usage, &inference->predicted, NULL,
                               error));
    return make_up_other_inputs(inference, error);
}

static thimble_status load(Inference *inference, thimble_error *error) {
    const Options *options = inference->options;
    const thimble_engine_options engine_options = {
        .gpu = options->build.gpu,
        .logger = gauge_logger(&inference->gauge),
        .plugin_count = options->plugins.count,
        .plugins = options->plugins.items,
        .exclusive_gpu = true,
    };
    TRY(open_engine(inference, &engine_options, error));
    // Made-up inputs may overflow where real ones do not, and `verify` explains an overflow itself.
    bool ignores_overflow = options->command == COMMAND_VERIFY ||
                            (options->command == COMMAND_BENCH && options->inputs.count == 0);
    const thimble_context_options context_options = {.threads = options->threads,
                                                     .ignores_overflow = ignores_overflow};
    return thimble_context_create(inference->engine, &context_options, &inference->context, error);
}

// 0 is an index into any table. Returns whether there were any.
static bool zero_made_up_integers(Inference *inference) {
    bool has_any = false;
    for (int i = 0; i < inference->input_count; i++) {
        HostTensor *input = &inference->inputs[i];
        if (input->is_made_up && !type_is_float(input->type) && input->elements > 0) {
            memset(input->data, 0, input->elements * thimble_type_size(input->type));
            has_any = true;
        }
    }
    return has_any;
}

// The reference that `verify` compares with draws as the seed 0 does.
static thimble_status run_from_seed(const Inference *inference, thimble_error *error) {
    const Options *options = inference->options;
    if (options->has_seed || options->command != COMMAND_RUN) {
        TRY(thimble_context_set_seed(inference->context, options->seed, error));
    }
    return thimble_context_run(inference->context, NULL, error);
}

static thimble_status run(Inference *inference, thimble_error *error) {
    for (int i = 0; i < inference->input_count; i++) {
        thimble_tensor input = host_tensor_view(&inference->inputs[i]);
        if (!inference->inputs[i].is_in_context && inference->shapes[i].rank != THIMBLE_UNKNOWN) {
            TRY(thimble_context_set_input(inference->context, i, &input, error));
        }
    }
    thimble_status status = run_from_seed(inference, error);
    if (status == THIMBLE_ERROR_INDEX && zero_made_up_integers(inference)) {
        return run_from_seed(inference, error);
    }
    return status;
}

// A clock that stops while the gauge is being read.
static double working_milliseconds(const Inference *inference) {
    return monotonic_milliseconds() - inference->gauge.spent_ms;
}

thimble_status inference_run_once(Inference *inference, const Options *options,
                                  thimble_error *error) {
    *inference = (Inference){.options = options};
    if (options->is_model) {
        TRY(cached_engine_get(options, &inference->built, error));
    }

    TRY(open_engine(inference, &(thimble_engine_options){.plan_only = true}, error));
    TRY(check_inputs(inference, error));
    TRY(check_process_budget(inference->engine, options, error));
    // A GPU is slow to start, so its inputs are read, and perhaps refused, first. Where kernels
    // read the host's memory, they go straight into the context's buffers.
    bool is_on_gpu = inference->info->device == THIMBLE_DEVICE_CUDA;
    bool copies_inputs = is_on_gpu && !inference->info->shares_buffers;
    if (copies_inputs) {
        TRY(read_inputs(inference, error));
    }
    bool reads_device = is_on_gpu && (options->command == COMMAND_BENCH || options->verbose);
    thimble_engine_destroy(inference->engine);
    inference->engine = NULL;

    gauge_start(&inference->gauge, reads_device ? options->build.gpu : GAUGE_HOST_ONLY);
    double start = working_milliseconds(inference);
    thimble_status status = load(inference, error);
    if (status == THIMBLE_ERROR_ENGINE && inference->built.file.was_cached) {
        TRY(cached_engine_repair(options, &inference->built, error));
        start = working_milliseconds(inference);
        status = load(inference, error);
    }
    TRY(status);
    inference->load_ms = working_milliseconds(inference) - start;
    thimble_cached_engine_release(&inference->built.file, false);
    if (!copies_inputs) {
        TRY(read_inputs(inference, error));
    }

    start = working_milliseconds(inference);
    TRY(run(inference, error));
    inference->first_run_ms = working_milliseconds(inference) - start;
    gauge_note(&inference->gauge, "ran once");
    return THIMBLE_OK;
}

void inference_close(Inference *inference) {
    thimble_context_destroy(inference->context);
    thimble_engine_destroy(inference->engine);
    gauge_stop(&inference->gauge);
    thimble_cached_engine_release(&inference->built.file, false);
    for (int i = 0; i < inference->input_count; i++) {
        host_tensor_release(&inference->inputs[i]);
    }
    free(inference->inputs);
    free(inference->shapes);
}

static int64_t allocated_bytes(const Inference *inference) {
    thimble_memory_use use = thimble_engine_memory_use(inference->engine);
    return use.total_peak + use.mapped;
}

void print_inference_memory(const Inference *inference) {
    const Gauge *gauge = &inference->gauge;
    printf("  memory  %s predicted, %s allocated\n", size_text(inference->predicted.total).text,
           size_text(allocated_bytes(inference)).text);
    if (gauge->host_peak != THIMBLE_UNKNOWN) {
        printf("  process %s on the host at its peak\n", size_text(gauge->host_peak).text);
    }
    if (gauge->device != THIMBLE_UNKNOWN) {
        printf("          %s on the GPU, %s at its peak%s\n", size_text(gauge->device).text,
               size_text(gauge->device_peak).text,
               gauge->is_whole_device ? " (the growth of the whole GPU's use)" : "");
    }
}

void json_inference(Json *json, const Inference *inference) {
    const Gauge *gauge = &inference->gauge;
    json_engine_kind(json, inference->info);
    json_input_shapes(json, inference->info, inference->shapes);
    if (inference->options->is_model) {
        json_number(json, "build_ms", inference->built.build_ms);
        json_bool(json, "cached", inference->built.file.was_cached);
    } else {
        json_null(json, "build_ms");
        json_null(json, "cached");
    }
    json_number(json, "load_ms", inference->load_ms);
    json_number(json, "first_run_ms", inference->first_run_ms);

    const char *scope = gauge->is_whole_device ? "device" : "process";
    json_open_object(json, "memory");
    json_count(json, "predicted", inference->predicted.total);
    json_count(json, "allocated", allocated_bytes(inference));
    json_count(json, "process_host_peak", gauge->host_peak);
    json_count(json, "process_device", gauge->device);
    json_count(json, "process_device_peak", gauge->device_peak);
    json_string(json, "process_device_scope", gauge->device == THIMBLE_UNKNOWN ? NULL : scope);
    json_close_object(json);
}
