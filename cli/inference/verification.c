#include "inference/verification.h"

#include "arguments/port_types.h"
#include "base/element.h"
#include "output/log.h"

#include <stdio.h>
#include <stdlib.h>

// Several times the error of a deep network, and far below that of a wrong layer.
static const double FP32_TOLERANCE = 1e-4;
static const double FP16_TOLERANCE = 2e-2;
// The reference is not quantised, or rounds a tie the other way and then drifts by whole steps.
static const double INT8_TOLERANCE = 0.15;

static double tolerance_for(const Verification *verification, thimble_type type) {
    if (verification->options->tolerance > 0) {
        return verification->options->tolerance;
    }
    const thimble_engine_info *info = verification->inference.info;
    bool is_byte = type == THIMBLE_INT8 || type == THIMBLE_UINT8;
    if (!type_is_float(type) && !(is_byte && info->has_int8_weights)) {
        return 0;
    }
    if (info->has_int8_weights) {
        return INT8_TOLERANCE;
    }
    bool is_halved = info->precision == THIMBLE_PRECISION_FP16;
    return is_halved || thimble_type_size(type) == 2 ? FP16_TOLERANCE : FP32_TOLERANCE;
}

// An engine lacks the inputs that were pinned when it was built; their files are for the model.
static thimble_status point_at_engine(Verification *verification, thimble_error *error) {
    const Options *options = verification->options;
    Options *run = &verification->run_options;
    run->files = (const char **)&options->engine_path;
    run->is_model = false;
    run->inputs = (Bindings){calloc((size_t)options->inputs.count + 1, sizeof(Binding))};
    if (!run->inputs.items) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_engine *plan = NULL;
    TRY(load_plan(options->engine_path, &plan, error));
    for (int i = 0; i < options->inputs.count; i++) {
        const Binding *file = &options->inputs.items[i];
        int index = 0;
        if (thimble_engine_find_input(plan, file->name, &index, NULL) == THIMBLE_OK) {
            run->inputs.items[run->inputs.count++] = *file;
        }
    }
    thimble_engine_destroy(plan);
    return THIMBLE_OK;
}

static thimble_status share_input(Verification *verification, const thimble_port *port,
                                  thimble_tensor *tensor, thimble_error *error) {
    const Options *options = verification->options;
    const Inference *inference = &verification->inference;
    int index = 0;
    if (thimble_engine_find_input(inference->engine, port->name, &index, NULL) == THIMBLE_OK) {
        *tensor = host_tensor_view(&inference->inputs[index]);
        // The engine's profiles are not rebuilt: it is traced at these shapes.
        return options->engine_path ? thimble_builder_set_shape(verification->model.builder,
                                                                port->name, &tensor->shape, error)
                                    : THIMBLE_OK;
    }
    if (find_binding(&options->pins, port->name)) {
        return THIMBLE_OK;
    }
    const char *file = find_input_file(options, port->name);
    if (!file) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine lacks the model's input \"%s\"; if it was pinned, give the same "
                    "value with --input %s=FILE",
                    port->name, port->name);
    }
    return model_pin(&verification->model, port->name, file, error);
}

static thimble_status open_model(Verification *verification, thimble_error *error) {
    const thimble_engine_info *info = verification->inference.info;
    const Budget none = {0, info->device, UNKNOWN_FIXED_COST};
    TRY(model_open(&verification->model, verification->options, &none, error));
    if (verification->options->engine_path) {
        TRY(adopt_port_types(verification->inference.engine, verification->model.builder, error));
    }
    int count = 0;
    const thimble_port *ports = thimble_builder_inputs(verification->model.builder, &count);
    verification->inputs = calloc((size_t)count + 1, sizeof *verification->inputs);
    verification->outputs = calloc((size_t)info->output_count + 1, sizeof *verification->outputs);
    if (!verification->inputs || !verification->outputs) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    for (int i = 0; i < count; i++) {
        TRY(share_input(verification, &ports[i], &verification->inputs[i], error));
    }
    return THIMBLE_OK;
}

static void check_output(void *user, const thimble_layer *layer) {
    Verification *verification = user;
    const Inference *inference = &verification->inference;
    verification->model_output_count++;
    int index = 0;
    thimble_tensor actual;
    if (thimble_engine_find_output(inference->engine, layer->name, &index, NULL) == THIMBLE_OK &&
        thimble_context_get_output(inference->context, index, &actual, NULL) == THIMBLE_OK) {
        verification->outputs[index] =
            (CheckedOutput){true, measure_difference(&actual, &layer->reference),
                            tolerance_for(verification, actual.type)};
    }
}

static thimble_status check_outputs(Verification *verification, thimble_error *error) {
    const Options *options = verification->options;
    int count = verification->inference.info->output_count;
    TRY(thimble_builder_interpret(verification->model.builder, verification->inputs, check_output,
                                  verification, error));
    bool is_same_model = verification->model_output_count == count;
    verification->matches = true;
    for (int i = 0; i < count; i++) {
        const CheckedOutput *output = &verification->outputs[i];
        is_same_model &= output->is_in_model;
        verification->matches &= is_within(&output->difference, output->tolerance);
    }
    if (!is_same_model) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine and %s have different outputs; give the model that it was built "
                    "from",
                    options->files[0]);
    }
    return THIMBLE_OK;
}

static void check_layer(void *user, const thimble_layer *layer) {
    Verification *verification = user;
    Departure *departure = &verification->departure;
    Difference difference = measure_difference(&layer->actual, &layer->reference);
    log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "%s: %s, error %.1e, reaches %.3g%s", layer->name,
                thimble_type_name(layer->stored_type), difference.error, difference.largest,
                difference.wrong_specials > 0 ? ", with wrong NaNs or infinities" : "");
    if (departure->is_found ||
        is_within(&difference, tolerance_for(verification, layer->reference.type))) {
        return;
    }
    departure->is_found = true;
    departure->difference = difference;
    departure->overflows =
        layer->stored_type == THIMBLE_FLOAT16 && difference.largest > FLOAT16_MAX;
    snprintf(departure->tensor, sizeof departure->tensor, "%s", layer->name);
    snprintf(departure->node, sizeof departure->node, "%s",
             layer->node_count > 0 ? layer->nodes[layer->node_count - 1] : layer->name);
}

static void find_departure(Verification *verification) {
    thimble_build_options options = model_build_options(&verification->model);
    options.tune = false;
    options.progress = (thimble_progress){0};
    options.precision = verification->inference.info->precision;
    options.weights_int8 |=
        verification->options->engine_path && verification->inference.info->has_int8_weights;
    verification->trace_problem.status =
        thimble_builder_trace(verification->model.builder, &options, verification->inputs,
                              check_layer, verification, &verification->trace_problem);
}

thimble_status verification_run(Verification *verification, const Options *options,
                                thimble_error *error) {
    *verification = (Verification){.options = options, .run_options = *options};
    if (options->engine_path) {
        TRY(point_at_engine(verification, error));
    }
    TRY(inference_run_once(&verification->inference, &verification->run_options, error));
    TRY(open_model(verification, error));
    TRY(check_outputs(verification, error));
    if (!verification->matches) {
        find_departure(verification);
    }
    return THIMBLE_OK;
}

void verification_close(Verification *verification) {
    model_close(&verification->model);
    inference_close(&verification->inference);
    if (verification->options->engine_path) {
        free(verification->run_options.inputs.items);
    }
    free(verification->inputs);
    free(verification->outputs);
}
